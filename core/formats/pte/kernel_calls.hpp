// Replays the calls of ExecuTorch's kernels through Ferrule's operators.
#pragma once

#include <map>
#include <string>

#include "core/formats/pte/method_values.hpp"

namespace ferrule::core::pte {

class KernelCalls {
 public:
  explicit KernelCalls(MethodValues& values) : values_(&values) {}

  /// The kernel is named as "aten.add.out". Throws the reason if it is not supported.
  void replay(const std::string& kernel, const Indices& arguments);

 private:
  bool replay_on_numbers(const std::string& kernel, const Indices& arguments);
  Argument calculate(std::string_view function, const std::vector<Argument>& operands);
  void stack_row(const Indices& arguments);
  ValueIds call_operator(const std::string& kernel, const Indices& given, const Indices& results);
  Traced slice_from_data(const std::string& kernel, const std::vector<Argument>& arguments);

  MethodValues* values_;
  /// For a number from data: the one that it differs from by a constant, and that constant.
  std::map<ValueId, std::pair<ValueId, int64_t>> shifts_;
  std::map<Index, ValueIds> rows_;  ///< that a loop has made so far
};

}  // namespace ferrule::core::pte
