#pragma once

#include <optional>
#include <span>
#include <vector>

#include "host/backends/backend_set.hpp"
#include "host/inspect/error_bounds.hpp"

namespace ferrule::host {

/// The reference backend's outputs for a small graph, and how far another backend's may be from them, element by
/// element.
class Oracle {
 public:
  enum class Fit : uint8_t {
    kClose,
    kExcused,  ///< Its terms overflow, or the backend loses a NaN as it declares.
    kOff,
  };

  /// `depth` is the number of operators whose errors add up.
  Oracle(const core::Graph& graph, std::span<const core::Tensor> inputs, int depth, const PluginInfo& subject,
         BackendSet& reference);

  const std::vector<core::Tensor>& expected() const { return expected_; }
  /// Of one element of an output, which is in C order.
  Fit fit_of(size_t output, const core::Tensor& actual, int64_t index) const;

 private:
  double tolerance_of(size_t output, int64_t index, double right) const;

  std::vector<core::Tensor> expected_;
  std::vector<std::optional<core::Tensor>> bounds_;  ///< for each output; see append_error_bounds
  DType precision_ = DType::kFloat32;
  bool has_whole_sums_ = false;  ///< Only whole numbers are added and multiplied, in float32.
  int depth_;
  bool must_match_nan_;
  int64_t integer_steps_ = 0;
};

/// The index along each dim of the element at this place in C order.
core::Shape position_of(int64_t index, core::Shape shape);

}  // namespace ferrule::host
