#include "core/generic/sizes.hpp"

#include <algorithm>

#include "core/data/check.hpp"

namespace ferrule::core {

double Sizes::number(SizeId id) {
  std::optional<double>& value = values_[static_cast<size_t>(id)];
  if (!value) value = (*generic_)[id].at(symbols_);
  return *value;
}

Ints Sizes::integers(const SizeIds& ids) {
  Ints list(ids.size());
  std::ranges::transform(ids, list.begin(), [&](SizeId id) { return nearest_integer(number(id)); });
  return list;
}

void Sizes::fill(Argument& argument, const SizeIds& items) {
  if (std::holds_alternative<Ints>(argument)) {
    argument = integers(items);
  } else if (auto* list = std::get_if<Floats>(&argument)) {
    for (const SizeId item : items) list->push_back(number(item));
  } else if (std::holds_alternative<bool>(argument)) {
    argument = number(items[0]) != 0;
  } else {
    argument =
        std::holds_alternative<double>(argument) ? Argument(number(items[0])) : nearest_integer(number(items[0]));
  }
}

TensorType Sizes::type_of(ValueId tensor) {
  const GenericTensor& record = (*generic_)[tensor];
  check(record.problem.empty(), "{}", record.problem);
  TensorType type{record.dtype, integers(record.shape)};
  check_shape(type.shape);
  return type;
}

void Sizes::learn_from(ValueId tensor, const Shape& actual) {
  const SizeIds& recorded = (*generic_)[tensor].shape;
  for (size_t dim = 0; recorded.size() == actual.size() && dim < actual.size(); ++dim) {
    const std::optional<uint32_t> symbol = (*generic_)[recorded[dim]].as_symbol();
    if (symbol && !symbols_[*symbol]) symbols_[*symbol] = static_cast<double>(actual[dim]);
  }
}

bool Sizes::shares_storage(Sharing sharing, ValueId base, ValueId result) {
  const auto strides_of = [&](ValueId tensor) { return integers((*generic_)[tensor].strides); };
  if (sharing == Sharing::kIfViewable) {
    return is_contiguous(type_of(base).shape, strides_of(base)) ||
           !is_contiguous(type_of(result).shape, strides_of(result));
  }
  if (sharing == Sharing::kIfSameLayout)
    return type_of(base) == type_of(result) && strides_of(base) == strides_of(result);
  return sharing == Sharing::kAlways;
}

}  // namespace ferrule::core
