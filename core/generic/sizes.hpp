#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// A generic graph's sizes at one set of symbols, each evaluated when it is first needed.
class Sizes {
 public:
  Sizes(const GenericGraph& generic, Symbols symbols)
      : generic_(&generic), symbols_(std::move(symbols)), values_(generic.sizes.size()) {}

  double number(SizeId id);
  Ints integers(const SizeIds& ids);
  /// The argument keeps its kind.
  void fill(Argument& argument, const SizeIds& items);
  /// Throws the tensor's problem, if it has one.
  TensorType type_of(ValueId tensor);

  /// Where the record has a symbol without a value for a dim, that symbol stands for the dim's actual size.
  void learn_from(ValueId tensor, const Shape& actual);
  /// PyTorch decides this by strides, so the recorded ones tell what it did.
  bool shares_storage(Sharing sharing, ValueId base, ValueId result);

 private:
  const GenericGraph* generic_;
  Symbols symbols_;
  std::vector<std::optional<double>> values_;
};

}  // namespace ferrule::core
