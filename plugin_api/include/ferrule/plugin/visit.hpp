#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "ferrule/dim_order.hpp"
#include "ferrule/plugin.h"
#include "ferrule/plugin/executable.hpp"
#include "ferrule/plugin/host.hpp"
#include "ferrule/plugin/node.hpp"

namespace ferrule::plugin {

/// Collects one partition of a graph backend.
class PayloadBuilder {
 public:
  virtual ~PayloadBuilder() = default;
  virtual std::vector<std::byte> finish() = 0;
};

/// One offer of a node: see FerruleVisit. A visitor that returns has taken the node; `require` declines it.
class Visit {
 public:
  Visit(const FerruleVisit* visit, Host host) : visit_(visit), host_(host) {}

  Host host() const { return host_; }

  /// If true, the visitor should return before it does costly work, such as packing weights.
  bool is_dry_run() const { return visit_->builder == nullptr && visit_->executable == nullptr; }

  /// Takes an input in the given order and returns its index in the Call.
  size_t take(Value input, const DimOrder& order) {
    set_order(input, order);
    return index_of(input);
  }
  size_t take(Value input) { return take(input, contiguous_order(input.rank())); }

  /// Where the Call will hold an input.
  size_t index_of(Value input) const {
    const int32_t index = visit_->input_index(visit_, input.abi());
    if (index < 0) throw Error(concatenate(input.name(), " is not an input of the visited nodes"));
    return static_cast<size_t>(index);
  }

  void give(Value output, const DimOrder& order) { set_order(output, order); }
  void allow_reuse(Value output, Value input) { visit_->allow_reuse(visit_, output.abi(), input.abi()); }
  void declare_view(Value output, Value input) { visit_->declare_view(visit_, output.abi(), input.abi()); }
  /// For a step on a device: the Call holds this input or output in host memory. See FerruleVisit.keep_on_host.
  void keep_on_host(Value value) { visit_->keep_on_host(visit_, value.abi()); }
  void estimate(double cycles) { visit_->estimate(visit_, cycles); }

  std::vector<Node> users(Value value) const {
    std::vector<Node> found;
    while (const FerruleNode* user = visit_->user(visit_, value.abi(), static_cast<uint32_t>(found.size()))) {
      found.emplace_back(user);
    }
    return found;
  }

  bool is_model_output(Value value) const { return visit_->is_model_output(visit_, value.abi()) != 0; }

  /// The node that reads the value, if nothing else needs the value.
  std::optional<Node> sole_user(Value value) const {
    const FerruleNode* first = visit_->user(visit_, value.abi(), 0);
    if (first == nullptr || visit_->user(visit_, value.abi(), 1) != nullptr || is_model_output(value)) return {};
    return Node(first);
  }

  [[nodiscard]] bool claim(const Node& node) { return visit_->claim(visit_, node.abi()) != 0; }

  /// Step backends: supplies the step, once, as the visitor's last act. Does nothing in a dry run.
  void run(Executable executable) {
    if (visit_->executable != nullptr) std::move(executable).publish(*visit_->executable);
  }
  void run(Kernel kernel, size_t scratch_size = 0) { run(Executable::of(std::move(kernel), scratch_size)); }

  /// Graph backends, outside a dry run: what `Backend::begin_partition` made.
  template <class Builder>
  Builder& builder() const {
    return static_cast<Builder&>(*static_cast<PayloadBuilder*>(visit_->builder));
  }

  const FerruleVisit* abi() const { return visit_; }

 private:
  void set_order(Value value, const DimOrder& order) {
    if (order.size() != value.rank()) throw Error(concatenate("the order for ", value.name(), " has the wrong rank"));
    visit_->set_order(visit_, value.abi(), order.data());
  }

  const FerruleVisit* visit_;
  Host host_;
};

}  // namespace ferrule::plugin
