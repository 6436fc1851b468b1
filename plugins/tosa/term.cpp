#include "term.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::tosa {
namespace {

Ints with_size(Ints shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

/// The same elements in another shape, if the view is dense or the shape only adds and drops dims of size 1.
std::optional<kernels::TensorView> reshaped(const kernels::TensorView& view, const Ints& shape) {
  kernels::TensorView result =
      kernels::TensorView::dense(view.dtype, shape, contiguous_order(shape.size())).at(view.data);
  result.offset = view.offset;
  if (view.is_in_c_order()) return result;
  for (int64_t dim = 0, from = 0; dim < result.rank; ++dim) {
    if (shape[dim] == 1) continue;
    while (view.shape[from] == 1) ++from;
    if (view.shape[from] != shape[dim]) return {};
    result.strides[dim] = view.strides[from++];
  }
  return result;
}

}  // namespace

Term Term::apply(Op op, std::vector<TensorId> rest, Attributes attributes, Type result) const {
  if (builder_->spec().moves_as_floats(op, type()))
    return cast(Type::FP32).apply(op, std::move(rest), std::move(attributes)).cast(type());
  rest.insert(rest.begin(), id_);
  return {*builder_, builder_->add(op, std::move(rest), std::move(attributes), result)};
}

Term Term::constant(Type type, Ints new_shape, const std::vector<double>& numbers) const {
  return {*builder_, builder_->add_constant(type, std::move(new_shape), numbers)};
}

Term Term::list(Type type, const std::vector<double>& numbers) const {
  return constant(type, {std::ssize(numbers)}, numbers);
}

Term Term::sizes(const Ints& numbers) const { return list(Type::SHAPE, {numbers.begin(), numbers.end()}); }

Term Term::number(double value) const { return constant(type(), Ints(shape().size(), 1), {value}); }

Term Term::cast(Type result) const { return result == type() ? *this : apply(Op::CAST, {}, {}, result); }

Term Term::clamp(double low, double high) const { return apply(Op::CLAMP, {}, {.low = low, .high = high}); }

Term Term::reshape(const Ints& new_shape) const {
  if (new_shape == shape()) return *this;
  if (const kernels::TensorView* view = builder_->weight_view(id_)) {
    if (const auto result = reshaped(*view, new_shape)) return {*builder_, builder_->add_weight(*result)};
  }
  return apply(Op::RESHAPE, {sizes(new_shape)});
}

Term Term::around(int64_t dim) const {
  const std::span all = shape();
  return reshape({element_count(all.first(dim)), size(dim), element_count(all.subspan(dim + 1))});
}

Term Term::transpose(const Ints& dims) const {
  const DimOrder order(dims.begin(), dims.end());
  if (const kernels::TensorView* view = builder_->weight_view(id_))
    return {*builder_, builder_->add_weight(view->permuted(dims))};
  if (same_layout(shape(), contiguous_order(order.size()), order)) return reshape(shape_in_order(shape(), order));
  return apply(Op::TRANSPOSE, {}, {.dims = dims});
}

Term Term::slice(int64_t dim, int64_t start, int64_t count, int64_t step) const {
  if (count == size(dim)) return *this;
  if (const kernels::TensorView* view = builder_->weight_view(id_))
    return {*builder_, builder_->add_weight(view->sliced(dim, start, count, step))};
  if (step == 1 || count == 1)
    return apply(Op::SLICE,
                 {sizes(with_size(Ints(shape().size()), dim, start)), sizes(with_size(shape(), dim, count))});
  // SLICE has no step, so each step becomes a row, of which the first element stays.
  const int64_t length = std::min(count * step, size(dim) - start);
  const Term rows = slice(dim, start, length).around(dim).pad(1, 0, count * step - length, 0);
  return rows.reshape({rows.size(0) * count, step, rows.size(2)})
      .slice(1, 0, 1)
      .reshape(with_size(shape(), dim, count));
}

Term Term::pad(const Ints& padding, double value) const {
  if (std::ranges::count(padding, 0) == std::ssize(padding)) return *this;
  return apply(Op::PAD, {sizes(padding), list(type(), {value})});
}

Term Term::pad(int64_t dim, int64_t before, int64_t after, double value) const {
  return pad(with_size(with_size(Ints(2 * shape().size()), 2 * dim, before), 2 * dim + 1, after), value);
}

Term Term::tile(const Ints& counts) const {
  return element_count(counts) == 1 ? *this : apply(Op::TILE, {sizes(counts)});
}

Term Term::pick(int64_t dim, const Ints& positions) const {
  constexpr size_t kMostSlices = 8;
  const int64_t count = std::ssize(positions);
  const auto is_not_descent = [](int64_t left, int64_t right) { return right != left - 1; };
  const bool is_u55 = builder_->spec().has("u55");
  if (count > 1 && !is_u55 && std::ranges::adjacent_find(positions, is_not_descent) == positions.end())
    return slice(dim, positions.back(), count).apply(Op::REVERSE, {}, {.axis = dim});

  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t position : positions) {
    if (runs.empty() || runs.back().first + runs.back().second != position) runs.emplace_back(position, 0);
    ++runs.back().second;
  }
  if (runs.size() > (is_u55 ? kLongestList : kMostSlices))
    return gather(dim, constant(Type::INT32, {1, count}, {positions.begin(), positions.end()}));
  std::vector<Term> parts;
  parts.reserve(runs.size());
  for (const auto& [start, length] : runs) parts.push_back(slice(dim, start, length));
  return concatenate(parts, dim);
}

Term Term::gather(int64_t dim, Term positions) const {
  const Ints result = with_size(shape(), dim, positions.size(1));
  // With the dim in front, one row of indices serves, and no operator but GATHER touches them.
  const Term rows = cast(type() == Type::BOOL ? Type::INT8 : type()).around(dim).transpose({1, 0, 2});
  const Term picked = rows.reshape({1, rows.size(0), rows.size(1) * rows.size(2)}).apply(Op::GATHER, {positions});
  return picked.reshape({positions.size(1), rows.size(1), rows.size(2)})
      .transpose({1, 0, 2})
      .reshape(result)
      .cast(type());
}

Term operator+(Term left, Term right) { return left.apply(Op::ADD, {right}); }
Term operator-(Term left, Term right) { return left.apply(Op::SUB, {right}); }
Term operator*(Term left, Term right) { return left.apply(Op::MUL, {right, left.list(Type::INT8, {0})}); }

Term truncate(Term x) {
  return x.apply(Op::GREATER, {x.number(0)}).apply(Op::SELECT, {x.apply(Op::FLOOR), x.apply(Op::CEIL)});
}

Term concatenate(std::vector<Term> parts, int64_t dim) {
  while (parts.size() > 1) {
    std::vector<Term> joined;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto end = first + std::min<int64_t>(kLongestList, parts.end() - first);
      joined.push_back(end - first == 1 ? *first : first->apply(Op::CONCAT, {first + 1, end}, {.axis = dim}));
      first = end;
    }
    parts = std::move(joined);
  }
  return parts.front();
}

}  // namespace ferrule::tosa
