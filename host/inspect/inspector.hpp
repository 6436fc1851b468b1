// Judges each task of a run by what the reference backend makes of the very same inputs. So an error is found where it
// is made, and not in every node after it.
#pragma once

#include <optional>

#include "host/inspect/excerpt.hpp"
#include "host/inspect/oracle.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::host {

/// Nodes of the lowering, of which the last is to blame, and the inputs that they had.
struct Finding {
  Departure::Cause cause = Departure::Cause::kWrongResult;
  std::string backend;
  core::NodeRange nodes;
  Values inputs;
  Difference difference;
};

class Inspector : public Runner::Watcher {
 public:
  /// `backends` is for running nodes on their own. With `minimum_snr`, that decides in place of the tolerances.
  Inspector(const Plan& plan, BackendSet& backends, std::optional<double> minimum_snr);

  void before(Runner& runner, const Task& task) override;
  void after(Runner& runner, const Task& task) override;

  /// The first. Nothing is judged after it.
  const std::optional<Finding>& departure() const { return departure_; }
  /// What best explains wrong outputs if no node departs: the first that was excused, or else the noisiest.
  const std::optional<Finding>& suspect() const { return suspect_; }
  size_t checked_nodes() const { return checked_nodes_; }
  size_t unchecked_nodes() const { return unchecked_nodes_; }

 private:
  struct Verdict {
    Oracle::Fit fit = Oracle::Fit::kClose;
    Difference difference;  ///< of the worst output
  };

  std::optional<Values> run_alone(const Excerpt& excerpt, const Backend& backend, const Values& inputs);
  Verdict judge(core::NodeRange nodes, const Backend& backend, const Values& inputs, const Values& outputs);
  Finding finding_of(Departure::Cause cause, core::NodeRange nodes, const Backend& backend, const Values& values,
                     Difference difference) const;
  void inspect_step(core::NodeRange step, const Backend& backend, const Values& inputs, const Values& outputs);
  void inspect_partition(const Task& task, std::span<const core::NodeRange> steps, const Values& outputs);
  std::optional<Difference> mismatch_of(const Values& together, const Values& alone, const Backend& backend) const;

  const Plan& plan_;
  const core::Graph& graph_;
  core::Uses uses_;
  BackendSet& backends_;
  std::optional<double> minimum_snr_;
  Values inputs_;  ///< of the task that is running
  std::optional<Finding> departure_;
  std::optional<Finding> suspect_;
  size_t checked_nodes_ = 0;
  size_t unchecked_nodes_ = 0;
};

/// A custom operator has no reference.
bool has_reference(const core::Graph& graph, core::NodeRange nodes);

}  // namespace ferrule::host
