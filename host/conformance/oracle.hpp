#pragma once

#include <span>
#include <vector>

#include "host/backend_set.hpp"
#include "host/conformance/case_maker.hpp"

namespace ferrule::conformance {

/// The reference backend's answers for one set of a case's inputs, and how far the subject may be from them.
class Answers {
 public:
  Answers(const Case& test, std::span<const core::Tensor> inputs, const PluginInfo& subject,
          host::BackendSet& reference);

  /// Throws a Fault of this kind for the first element that is too far off. `unwritten` is what outputs held before.
  void check(std::span<const core::Tensor> actual, const char* kind, std::string_view when, std::byte unwritten) const;

 private:
  std::vector<core::Tensor> expected_;
  double largest_on_the_way_ = 0;  ///< in a multi-node case
  DType precision_;
  int depth_;
  bool must_match_nan_;
  int64_t integer_steps_ = 0;
};

}  // namespace ferrule::conformance
