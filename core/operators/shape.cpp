// Views, splits and joins. A call that would change nothing adds no node.
#include <algorithm>
#include <numeric>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Results reorder(Call& call) {
  const Ints& dims = call.get<Ints>("order");
  const DimOrder order(dims.begin(), dims.end());
  check(is_dim_order(order, call.self().shape().size()), "{} is not an order of {} dims", dims, call.self().rank());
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

/// Views the tensor with `sizes` in place of the dims from `first` up to `end`.
Traced replace_dims(Traced self, int64_t first, int64_t end, const Shape& sizes) {
  Shape shape = self.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + std::min(end, self.rank())), sizes.begin(),
               sizes.end());
  return self.view(shape);
}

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

/// The strides refer to PyTorch's layout of the input, which the importer supplies.
Results as_strided(Call& call) {
  const Traced self = call.self();
  const Shape& shape = call.get<Ints>("size");
  const Ints& strides = call.get<Ints>("stride");
  const Ints& old_strides = call.get<Ints>("self_stride");
  check(strides.size() == shape.size(), "needs a stride for each dim");
  Ints dims;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    for (int64_t old = 0; old < self.rank() && shape[dim] != 1; ++old) {
      if (self.size(old) == shape[dim] && old_strides[old] == strides[dim]) dims.push_back(old);
    }
  }
  for (int64_t old = 0; old < self.rank(); ++old) {
    if (self.size(old) == 1) dims.push_back(old);
  }
  const int64_t old_offset = call.get<int64_t>("self_offset");
  check(is_dim_order(DimOrder(dims.begin(), dims.end()), old_strides.size()) &&
            call.get_or("storage_offset", old_offset) == old_offset,
        "is supported only where it permutes dims or adds and drops dims of size 1");
  return self.permute(dims).view(shape);
}

Results transpose_matrix(Call& call) { return call.self().transpose(0, -1); }

Results expand(Call& call) {
  const Traced self = call.self();
  Shape& shape = call.get<Ints>("size");
  for (int64_t dim = -std::min(self.rank(), std::ssize(shape)); dim < 0; ++dim) {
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
  const int64_t given = call.get<int64_t>(name);
  const int64_t position = given < 0 ? given + size : given;
  check(position >= 0 && length >= 0 && length <= size - position, "{} {} is out of range for a size of {}", name,
        given, size);
  return position;
}

Results narrow(Call& call) {
  const int64_t length = call.get<int64_t>("length");
  const int64_t start = position_along_dim(call, "start", length);
  return call.self().slice(call.get<int64_t>("dim"), start, start + length);
}

Results select(Call& call) {
  const int64_t dim = call.get<int64_t>("dim");
  const int64_t index = position_along_dim(call, "index", 1);
  return call.self().slice(dim, index, index + 1).squeeze(dim);
}

Results select_scatter(Call& call) {
  const int64_t dim = call.get<int64_t>("dim");
  const int64_t index = position_along_dim(call, "index", 1);
  return call.self().call("aten.slice_scatter.default", {call.tensor("src").unsqueeze(dim), dim, index, index + 1});
}

Results split_into(Call& call, const Ints& sizes) {
  const int64_t dim = call.get<int64_t>("dim");
  ValueIds parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    check(size >= 0 && size <= call.self().size(dim) - start, "the sizes {} exceed {}", sizes, call.self().size(dim));
    parts.push_back(call.self().slice(dim, start, start + size));
    start += size;
  }
  return parts;
}

Results split_evenly(Call& call, int64_t part) {
  const int64_t size = call.self().size(call.get<int64_t>("dim"));
  check(part > 0, "the parts must not be empty");
  Ints sizes(static_cast<size_t>(size / part), part);
  if (size % part != 0 || size == 0) sizes.push_back(size % part);
  return split_into(call, sizes);
}

Results split_with_sizes(Call& call) { return split_into(call, call.get<Ints>("split_sizes")); }
Results split(Call& call) { return split_evenly(call, call.get<int64_t>("split_size")); }

Results chunk(Call& call) {
  const int64_t chunks = call.get<int64_t>("chunks");
  check(chunks > 0, "chunks must be positive");
  return split_evenly(call, (call.self().size(call.get<int64_t>("dim")) - 1) / chunks + 1);
}

Results unbind(Call& call) {
  ValueIds parts;
  for (int64_t index = 0; index < call.self().size(call.get<int64_t>("dim")); ++index) {
    parts.push_back(call.self().call("aten.select.int", {call["dim"], index}));
  }
  return parts;
}

/// Backends get at least two tensors, none of them empty.
Results concatenate(Call& call) {
  Builder& builder = call.builder();
  ValueIds tensors = call.get<ValueIds>("tensors");
  check(!tensors.empty(), "needs at least one tensor");
  const Traced any = builder[tensors.front()];
  DType dtype = any.dtype();
  for (const ValueId tensor : tensors) dtype = promote(dtype, builder[tensor].dtype());

  // PyTorch lets a tensor of shape [0] join any other.
  std::erase_if(tensors, [&](ValueId tensor) { return builder[tensor].shape() == Shape{0}; });
  if (tensors.empty()) return any.to(dtype);
  const Traced first = builder[tensors.front()];
  const int64_t dim = call.dim("dim", first.rank());
  Shape shape = first.shape();
  int64_t total = 0;
  for (const ValueId tensor : tensors) {
    const int64_t size = builder[tensor].size(dim);
    total += shape.at(dim) = size;
    check(builder[tensor].shape() == shape, "cannot join {} and {} along dim {}", first.shape(),
          builder[tensor].shape(), dim);
  }
  shape[dim] = total;

  std::erase_if(tensors, [&](ValueId tensor) { return builder[tensor].is_empty(); });
  for (ValueId& tensor : tensors) tensor = builder[tensor].to(dtype);
  if (tensors.size() < 2) return (tensors.empty() ? first.to(dtype) : builder[tensors.front()]).view(shape);
  call["tensors"] = tensors;
  return call.keep({dtype, shape});
}

Results stack(Call& call) {
  ValueIds tensors = call.get<ValueIds>("tensors");
  for (ValueId& tensor : tensors) tensor = call.builder()[tensor].unsqueeze(call.get<int64_t>("dim"));
  return call.builder().call("aten.cat.default", {tensors, call["dim"]});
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

Results pixel_shuffle(Call& call) {
  const Traced self = call.self();
  const int64_t factor = call.get<int64_t>("upscale_factor");
  const int64_t height = self.size(-2);
  const int64_t width = self.size(-1);
  const Traced blocks = self.view({-1, factor, factor, height, width}).permute({0, 3, 1, 4, 2});
  Shape shape(self.shape().begin(), self.shape().end() - std::min<int64_t>(self.rank(), 3));
  shape.insert(shape.end(), {-1, height * factor, width * factor});
  return blocks.view(shape);
}

}  // namespace

std::vector<Row> shape_operators() {
  constexpr const char* kPair = "Tensor self, Tensor other";
  constexpr const char* kSqueeze = "Tensor self, int[]? dim=None";
  constexpr const char* kJoin = "Tensor[] tensors, int dim=0";
  return {
      {kPrimitive, "ferrule.reorder.default", "Tensor self, int[] order", reorder},
      {kSpelling, "aten.alias.default", "Tensor self", identity, kAlways},
      {kSpelling, "aten.detach.default", "Tensor self", identity, kAlways},
      {kSpelling, "aten.clone.default", "Tensor self", identity},
      {kSpelling, "aten.lift_fresh_copy.default", "Tensor self", identity},
      {kSpelling, "aten.contiguous.default", "Tensor self", identity, kIfUnchanged},

      {kPrimitive, "aten.view.default", "Tensor self, int[] size", view, kAlways},
      {kSpelling, "aten._unsafe_view.default", "Tensor self, int[] size", same_as<"aten.view.default">, kAlways},
      {kSpelling, "aten.reshape.default", "Tensor self, int[] shape", same_as<"aten.view.default">, kIfViewable},
      {kSpelling, "aten.view_as.default", kPair, view_as, kAlways},
      {kSpelling, "aten.reshape_as.default", kPair, view_as, kIfViewable},
      {kSpelling, "aten.flatten.using_ints", "Tensor self, int start_dim=0, int end_dim=-1", flatten, kIfViewable},
      {kSpelling, "aten.unflatten.int", "Tensor self, int dim, int[] sizes", unflatten, kAlways},
      {kSpelling, "aten.unsqueeze.default", "Tensor self, int dim", unsqueeze, kAlways},
      {kSpelling, "aten.squeeze.default", kSqueeze, squeeze, kAlways},
      {kSpelling, "aten.squeeze.dim", kSqueeze, squeeze, kAlways},
      {kSpelling, "aten.squeeze.dims", kSqueeze, squeeze, kAlways},

      {kPrimitive, "aten.permute.default", "Tensor self, int[] dims", permute, kAlways},
      {kSpelling, "aten.transpose.int", "Tensor self, int dim0, int dim1", transpose, kAlways},
      {kSpelling, "aten.t.default", "Tensor self", transpose_matrix, kAlways},
      {kSpelling, "aten.as_strided.default",
       "Tensor self, int[] size, int[] stride, int? storage_offset, int[] self_stride, int self_offset", as_strided,
       kAlways},
      {kSpelling, "aten.pixel_shuffle.default", "Tensor self, int upscale_factor", pixel_shuffle},

      {kPrimitive, "aten.expand.default", "Tensor self, int[] size, bool implicit=False", expand, kAlways},
      {kSpelling, "aten.expand_as.default", kPair, expand_as, kAlways},
      {kSpelling, "aten.repeat.default", "Tensor self, int[] repeats", repeat},

      {kPrimitive, "aten.slice.Tensor", "Tensor self, int dim=0, int? start=None, int? end=None, int step=1", slice,
       kAlways},
      {kPrimitive, "aten.slice_scatter.default",
       "Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int step=1", slice_scatter},
      {kSpelling, "aten.narrow.default", "Tensor self, int dim, int start, int length", narrow, kAlways},
      {kSpelling, "aten.select.int", "Tensor self, int dim, int index", select, kAlways},
      {kSpelling, "aten.select_scatter.default", "Tensor self, Tensor src, int dim, int index", select_scatter},
      {kSpelling, "aten.split.Tensor", "Tensor self, int split_size, int dim=0", split, kAlways},
      {kSpelling, "aten.split_with_sizes.default", "Tensor self, int[] split_sizes, int dim=0", split_with_sizes,
       kAlways},
      {kSpelling, "aten.chunk.default", "Tensor self, int chunks, int dim=0", chunk, kAlways},
      {kSpelling, "aten.unbind.int", "Tensor self, int dim=0", unbind, kAlways},

      {kPrimitive, "aten.cat.default", kJoin, concatenate},
      {kSpelling, "aten.concat.default", kJoin, same_as<"aten.cat.default">},
      {kSpelling, "aten.stack.default", kJoin, stack},
  };
}

}  // namespace ferrule::core
