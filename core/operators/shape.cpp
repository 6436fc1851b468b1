// Views, and rearrangements that are made of them. A call that would change nothing adds no node.
#include <algorithm>
#include <numeric>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Results reorder(Call& call) {
  const Ints& dims = call.get<Ints>("order");
  const DimOrder order(dims.begin(), dims.end());
  check(std::ranges::equal(order, dims) && is_dim_order(order, call.self().shape().size()),
        "{} is not an order of {} dims", dims, call.self().rank());
  const Traced result = call.keep(call.self().type());
  call.builder().graph()[result].order = order;
  return result;
}

Results view(Call& call) {
  const Traced self = call.self();
  Shape& shape = call.get<Ints>("size");
  const int64_t count = element_count(self.shape());
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    check_shape(shape);
    *open = count / std::max<int64_t>(element_count(shape), 1);
  }
  check_shape(shape);
  check(element_count(shape) == count, "cannot view {} as {}", self.shape(), shape);
  return shape == self.shape() ? self : call.keep({self.dtype(), shape});
}

Results view_as(Call& call) { return call.self().view(call.tensor("other").shape()); }

Results flatten(Call& call) {
  const Traced self = call.self();
  const int64_t first = call.dim("start_dim", self.rank());
  const int64_t end = std::min(call.dim("end_dim", self.rank()) + 1, self.rank());
  check(first <= end, "start_dim must not come after end_dim");
  return replace_dims(self, first, end, {element_count({self.shape().begin() + first, self.shape().begin() + end})});
}

Results unflatten(Call& call) {
  const int64_t dim = call.dim("dim", call.self().rank());
  return replace_dims(call.self(), dim, dim + 1, call.get<Ints>("sizes"));
}

Results unsqueeze(Call& call) {
  const int64_t dim = call.dim("dim", call.self().rank() + 1);
  return replace_dims(call.self(), dim, dim, {1});
}

Results squeeze(Call& call) {
  const Traced self = call.self();
  Shape shape;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    const auto is_named = [&](int64_t named) { return wrap_dim(named, self.rank()) == dim; };
    if (self.size(dim) != 1 || std::ranges::none_of(call.get_or("dim", Ints{dim}), is_named))
      shape.push_back(self.size(dim));
  }
  return self.view(shape);
}

Results permute(Call& call) {
  const Traced self = call.self();
  Ints& dims = call.get<Ints>("dims");
  for (int64_t& dim : dims) dim = wrap_dim(dim, self.rank());
  check(is_dim_order(DimOrder(dims.begin(), dims.end()), self.shape().size()), "{} does not permute {} dims", dims,
        self.rank());
  Shape shape;
  for (const int64_t dim : dims) shape.push_back(self.size(dim));
  return std::ranges::is_sorted(dims) ? self : call.keep({self.dtype(), shape});
}

Results transpose(Call& call) {
  const Traced self = call.self();
  Ints dims(self.shape().size());
  std::iota(dims.begin(), dims.end(), 0);
  if (self.rank() > 0) std::swap(dims[call.dim("dim0", self.rank())], dims[call.dim("dim1", self.rank())]);
  return self.permute(dims);
}

Results transpose_matrix(Call& call) { return call.self().transpose(0, -1); }

Results expand(Call& call) {
  const Traced self = call.self();
  Shape& shape = call.get<Ints>("size");
  for (int64_t dim = -std::min<int64_t>(self.rank(), std::ssize(shape)); dim < 0; ++dim) {
    if (shape.end()[dim] == -1) shape.end()[dim] = self.size(dim);
  }
  check(broadcast_shapes(self.shape(), shape) == shape, "cannot expand {} to {}", self.shape(), shape);
  check_shape(shape);
  call["implicit"] = false;
  if (element_count(shape) == element_count(self.shape())) return self.view(shape);
  return call.keep({self.dtype(), shape});
}

Results expand_as(Call& call) { return call.self().expand(call.tensor("other").shape()); }

/// Makes 0 <= start <= end <= size, and returns the shape of the slice.
Shape bound_slice(Call& call) {
  const Traced self = call.self();
  const int64_t dim = call.dim("dim", self.rank());
  const int64_t size = self.size(dim);
  const auto bounded = [&](int64_t at, int64_t low) { return std::clamp(at < 0 ? at + size : at, low, size); };
  const int64_t start = bounded(call.get_or<int64_t>("start", 0), 0);
  const int64_t end = bounded(call.get_or("end", size), start);
  check(call.get<int64_t>("step") > 0, "step must be positive");
  const int64_t step = std::min(call.get<int64_t>("step"), std::max<int64_t>(size, 1));
  call["start"] = start;
  call["end"] = end;
  call["step"] = step;
  Shape shape = self.shape();
  shape[dim] = (end - start + step - 1) / step;
  return shape;
}

Results slice(Call& call) {
  const Shape shape = bound_slice(call);
  return shape == call.self().shape() ? call.self() : call.keep({call.self().dtype(), shape});
}

Results slice_scatter(Call& call) {
  const Traced self = call.self();
  const Shape shape = bound_slice(call);
  const Traced source = call.tensor("src").to(self.dtype());
  check(source.shape() == shape, "cannot write {} to a slice of {}", source.shape(), shape);
  call["src"] = source;
  return shape == self.shape() ? source : call.keep(self.type());
}

int64_t position_along_dim(Call& call, std::string_view name, int64_t length) {
  const int64_t size = call.self().size(call.get<int64_t>("dim"));
  const auto given = convert<int64_t>(call.number(name));
  const int64_t position = given < 0 ? given + size : given;
  check(position >= 0 && length >= 0 && length <= size - position, "{} {} is out of range for a size of {}", name,
        given, size);
  return position;
}

/// `count` positions from the argument on, which is a number from a tensor's contents.
Traced traced_positions(Call& call, std::string_view name, int64_t count) {
  return wrap_negative(call.tensor(name), call.self().size(call.get<int64_t>("dim"))) + arange(call.builder(), count);
}

Traced part_along_dim(Call& call, std::string_view name, int64_t length) {
  const int64_t dim = call.get<int64_t>("dim");
  if (std::holds_alternative<ValueId>(call[name]))
    return take_along(call.self(), dim, traced_positions(call, name, length));
  const int64_t start = position_along_dim(call, name, length);
  return call.self().slice(dim, start, start + length);
}

Results narrow(Call& call) { return part_along_dim(call, "start", call.get<int64_t>("length")); }

Results select_index(Call& call) { return part_along_dim(call, "index", 1).squeeze(call.get<int64_t>("dim")); }

Results narrow_scatter(Call& call) {
  const int64_t dim = call.get<int64_t>("dim");
  const Traced source = call.tensor("src");
  if (std::holds_alternative<ValueId>(call["start"]))
    return call.self().call("aten.index_copy.default",
                            {dim, traced_positions(call, "start", source.size(dim)), source});
  const int64_t start = position_along_dim(call, "start", source.size(dim));
  return call.self().call("aten.slice_scatter.default", {source, dim, start, start + source.size(dim)});
}

Results select_scatter(Call& call) {
  const Traced source = call.tensor("src").unsqueeze(call.get<int64_t>("dim"));
  return call.self().call("ferrule.narrow_scatter.default", {source, call["dim"], call["index"]});
}

Results repeat(Call& call) {
  const Ints& repeats = call.get<Ints>("repeats");
  check_shape(repeats);
  check(std::ssize(repeats) >= call.self().rank(), "needs a count for each dim");
  Traced result = replace_dims(call.self(), 0, 0, Shape(repeats.size() - call.self().shape().size(), 1));
  for (int64_t dim = 0; dim < result.rank(); ++dim) {
    if (repeats[dim] == 1) continue;
    Shape shape = result.shape();
    shape.insert(shape.begin() + dim, repeats[dim]);
    result = result.unsqueeze(dim).expand(shape).call("aten.flatten.using_ints", {dim, dim + 1});
  }
  return result;
}

Results tile(Call& call) {
  const Ints& repeats = call.get<Ints>("dims");
  const Ints ones(std::max<int64_t>(call.self().rank() - std::ssize(repeats), 0), 1);
  return call.self().call("aten.repeat.default", {joined(ones, repeats)});
}

Results repeat_each(Call& call) {
  const Traced self = call.has("dim") ? with_a_dim(call.self()) : flat(call.self());
  const int64_t dim = wrap_dim(call.get_or<int64_t>("dim", 0), self.rank());
  Shape shape = self.shape();
  shape.insert(shape.begin() + dim + 1, call.get<int64_t>("repeats"));
  return self.unsqueeze(dim + 1).expand(shape).call("aten.flatten.using_ints", {dim, dim + 1});
}

/// Splits the last three dims as given, permutes those parts, and merges them into `merged`.
Traced shuffled(Traced self, const Shape& parts, const Ints& order, const Shape& merged) {
  const Shape outer = sizes_of(self, 0, self.rank() - 3);
  return self.view(joined({element_count(outer)}, parts)).permute(order).view(joined(outer, merged));
}

int64_t factor_of(Call& call) {
  const int64_t factor = std::get<int64_t>(call.arguments()[1]);
  check(factor > 0 && factor <= INT16_MAX, "the factor {} is out of range", factor);
  return factor;
}

Results pixel_shuffle(Call& call) {
  const Traced self = call.self();
  const int64_t factor = factor_of(call);
  const int64_t channels = self.size(-3) / factor / factor;
  return shuffled(self, {channels, factor, factor, self.size(-2), self.size(-1)}, {0, 1, 4, 2, 5, 3},
                  {channels, self.size(-2) * factor, self.size(-1) * factor});
}

Results pixel_unshuffle(Call& call) {
  const Traced self = call.self();
  const int64_t factor = factor_of(call);
  const int64_t height = self.size(-2) / factor;
  const int64_t width = self.size(-1) / factor;
  return shuffled(self, {self.size(-3), height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                  {self.size(-3) * factor * factor, height, width});
}

Results channel_shuffle(Call& call) {
  const Traced self = call.self();
  return replace_dims(self, 1, 2, {factor_of(call), self.size(1) / factor_of(call)}).transpose(1, 2).view(self.shape());
}

Results move_dims(Call& call) {
  const Traced self = call.self();
  const Ints& from = call.get<Ints>("source");
  const Ints& to = call.get<Ints>("destination");
  check(from.size() == to.size(), "needs a destination for each source");
  if (self.rank() == 0) return self;
  Ints order(self.shape().size(), -1);
  for (size_t index = 0; index < from.size(); ++index)
    order[wrap_dim(to[index], self.rank())] = wrap_dim(from[index], self.rank());
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    if (std::ranges::count(order, dim) == 0) *std::ranges::min_element(order) = dim;
  }
  return self.permute(order);
}

Results swap_axes(Call& call) { return call.self().transpose(call.get<int64_t>("axis0"), call.get<int64_t>("axis1")); }

Results reverse_dims(Call& call) {
  Ints order(call.self().shape().size());
  std::iota(order.rbegin(), order.rend(), 0);
  return call.self().permute(order);
}

Results transpose_last_dims(Call& call) { return call.self().transpose(call.self().rank() > 1 ? -2 : -1, -1); }

Results ravel(Call& call) { return flat(call.self()); }

Results resize(Call& call) {
  const Shape& shape = call.get<Ints>("size");
  check_shape(shape);
  check(element_count(shape) <= element_count(call.self().shape()), "would grow, and so hold undefined elements");
  check(is_contiguous(call.self().shape(), call.get<Ints>("self_stride")), "is supported only on a contiguous tensor");
  return flat(call.self()).slice(0, 0, element_count(shape)).view(shape);
}

template <int Rank>
Results at_least(Call& call) {
  Traced x = call.self();
  while (x.rank() < Rank) x = x.unsqueeze(x.rank() == 2 ? 2 : 0);
  return x;
}

template <Name Target>
Results for_each_tensor(Call& call) {
  ValueIds tensors = call.get<ValueIds>("tensors");
  for (ValueId& tensor : tensors) tensor = call.builder()[tensor].call(Target.text);
  return tensors;
}

Results broadcast_tensors(Call& call) {
  ValueIds tensors = call.get<ValueIds>("tensors");
  Shape shape;
  for (const ValueId tensor : tensors) shape = broadcast_shapes(shape, call.builder()[tensor].shape());
  for (ValueId& tensor : tensors) tensor = call.builder()[tensor].expand(shape);
  return tensors;
}

Results meshgrid(Call& call) {
  auto& tensors = call.get<ValueIds>("tensors");
  const bool swaps = call.get<std::string>("indexing") == "xy" && tensors.size() > 1;
  for (int64_t index = 0; index < std::ssize(tensors); ++index)
    tensors[index] = along(call.builder()[tensors[index]], swaps && index < 2 ? 1 - index : index, std::ssize(tensors));
  return broadcast_tensors(call);
}

}  // namespace

std::vector<Row> shape_operators() {
  constexpr const char* kPair = "Tensor self, Tensor other";
  constexpr const char* kGrid = "Tensor[] tensors, str indexing='ij'";
  constexpr const char* kMove = "Tensor self, int[] source, int[] destination";
  constexpr const char* kSqueeze = "Tensor self, int[]? dim=None";
  return {
      {kPrimitive, "ferrule.reorder.default", "Tensor self, int[] order", reorder, kPicksElements},
      {kSpelling, "aten.alias.default", "Tensor self", identity, kAliases},
      {kSpelling, "aten.detach.default", "Tensor self", identity, kAliases},
      {kSpelling, "aten.clone.default", "Tensor self", identity},
      {kSpelling, "aten.lift_fresh_copy.default", "Tensor self", identity},
      {kSpelling, "aten.contiguous.default", "Tensor self", identity, kAliasesIfUnchanged},

      {kPrimitive, "aten.view.default", "Tensor self, int[] size", view, kView},
      {kSpelling, "aten._unsafe_view.default", "Tensor self, int[] size", same_as<"aten.view.default">, kAliases},
      {kSpelling, "aten.reshape.default", "Tensor self, int[] shape", same_as<"aten.view.default">, kAliasesIfViewable},
      {kSpelling, "aten.view_as.default", kPair, view_as, kAliases},
      {kSpelling, "aten.reshape_as.default", kPair, view_as, kAliasesIfViewable},
      {kSpelling, "aten.flatten.using_ints", "Tensor self, int start_dim=0, int end_dim=-1", flatten,
       kAliasesIfViewable},
      {kSpelling, "aten.unflatten.int", "Tensor self, int dim, int[] sizes", unflatten, kAliases},
      {kSpelling, "aten.unsqueeze.default", "Tensor self, int dim", unsqueeze, kAliases},
      {kSpelling, "aten.squeeze.default", kSqueeze, squeeze, kAliases},
      {kSpelling, "aten.squeeze.dim", kSqueeze, squeeze, kAliases},
      {kSpelling, "aten.squeeze.dims", kSqueeze, squeeze, kAliases},

      {kPrimitive, "aten.permute.default", "Tensor self, int[] dims", permute, kView},
      {kSpelling, "aten.transpose.int", "Tensor self, int dim0, int dim1", transpose, kAliases},
      {kSpelling, "aten.t.default", "Tensor self", transpose_matrix, kAliases},
      {kSpelling, "aten.pixel_shuffle.default", "Tensor self, int upscale_factor", pixel_shuffle},

      {kPrimitive, "aten.expand.default", "Tensor self, int[] size, bool implicit=False", expand, kView},
      {kSpelling, "aten.expand_as.default", kPair, expand_as, kAliases},
      {kSpelling, "aten.repeat.default", "Tensor self, int[] repeats", repeat},

      {kPrimitive, "aten.slice.Tensor", "Tensor self, int dim=0, int? start=None, int? end=None, int step=1", slice,
       kView},
      {kPrimitive, "aten.slice_scatter.default",
       "Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int step=1", slice_scatter, kJoinsElements},
      {kSpelling, "aten.narrow.default", "Tensor self, int dim, Operand start, int length", narrow, kAliases},
      {kSpelling, "aten.select.int", "Tensor self, int dim, Operand index", select_index, kAliases},
      {kSpelling, "aten.select_scatter.default", "Tensor self, Tensor src, int dim, Operand index", select_scatter},

      {kSpelling, "ferrule.narrow_scatter.default", "Tensor self, Tensor src, int dim, Operand start", narrow_scatter},
      {kSpelling, "aten.narrow.Tensor", "Tensor self, int dim, Tensor start, int length", narrow, kAliases},
      {kSpelling, "aten.broadcast_to.default", "Tensor self, int[] size", same_as<"aten.expand.default">, kAliases},
      {kSpelling, "aten.broadcast_tensors.default", "Tensor[] tensors", broadcast_tensors, kAliases},
      {kSpelling, "aten.meshgrid.default", kGrid, meshgrid, kAliases},
      {kSpelling, "aten.meshgrid.indexing", kGrid, meshgrid, kAliases},
      {kSpelling, "aten.tile.default", "Tensor self, int[] dims", tile},
      {kSpelling, "aten.repeat_interleave.self_int", "Tensor self, int repeats, int? dim=None, int? output_size=None",
       repeat_each},
      {kSpelling, "aten.pixel_unshuffle.default", "Tensor self, int downscale_factor", pixel_unshuffle},
      {kSpelling, "aten.channel_shuffle.default", "Tensor self, int groups", channel_shuffle},
      {kSpelling, "aten.movedim.int", kMove, move_dims, kAliases},
      {kSpelling, "aten.movedim.intlist", kMove, move_dims, kAliases},
      {kSpelling, "aten.swapaxes.default", "Tensor self, int axis0, int axis1", swap_axes, kAliases},
      {kSpelling, "aten.swapdims.default", "Tensor self, int dim0, int dim1", transpose, kAliases},
      {kSpelling, "aten.numpy_T.default", "Tensor self", reverse_dims, kAliases},
      {kSpelling, "aten.mT.default", "Tensor self", transpose_last_dims, kAliases},
      {kSpelling, "aten.mH.default", "Tensor self", transpose_last_dims, kAliases},
      {kSpelling, "aten.matrix_H.default", "Tensor self", transpose_last_dims, kAliases},
      {kSpelling, "aten.ravel.default", "Tensor self", ravel, kAliasesIfViewable},
      {kSpelling, "aten.resize.default", "Tensor self, int[] size, int[] self_stride, int self_offset", resize,
       kAliases},
      {kSpelling, "aten.atleast_1d.default", "Tensor self", at_least<1>, kAliases},
      {kSpelling, "aten.atleast_1d.Sequence", "Tensor[] tensors", for_each_tensor<"aten.atleast_1d.default">, kAliases},
      {kSpelling, "aten.atleast_2d.default", "Tensor self", at_least<2>, kAliases},
      {kSpelling, "aten.atleast_2d.Sequence", "Tensor[] tensors", for_each_tensor<"aten.atleast_2d.default">, kAliases},
      {kSpelling, "aten.atleast_3d.default", "Tensor self", at_least<3>, kAliases},
      {kSpelling, "aten.atleast_3d.Sequence", "Tensor[] tensors", for_each_tensor<"aten.atleast_3d.default">, kAliases},
  };
}

}  // namespace ferrule::core
