// Splits and joins.
#include <algorithm>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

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
  check_graph_size(size / part, size / part);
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
  const int64_t count = call.self().size(call.get<int64_t>("dim"));
  check_graph_size(count, count);
  ValueIds parts;
  for (int64_t index = 0; index < count; ++index) parts.push_back(select(call.self(), call.get<int64_t>("dim"), index));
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
    total = std::min(total + size, kMaxElements + 1);
    shape.at(dim) = size;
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

Results stack_tensors(Call& call) {
  ValueIds tensors = call.get<ValueIds>("tensors");
  for (ValueId& tensor : tensors) tensor = call.builder()[tensor].unsqueeze(call.get<int64_t>("dim"));
  return call.builder().call("aten.cat.default", {tensors, call["dim"]});
}

/// Into a number of parts as even as they can be, or at the listed positions.
Results split_along(Call& call, int64_t dim) {
  const Traced self = call.self();
  Ints ends = call.get_or("indices", Ints{});
  if (call.has("sections")) {
    const int64_t count = call.get<int64_t>("sections");
    check(count > 0 && count <= INT16_MAX, "cannot make {} parts", count);
    for (int64_t part = 1; part < count; ++part)
      ends.push_back(part * (self.size(dim) / count) + std::min(part, self.size(dim) % count));
  }
  ends.push_back(INT64_MAX);
  ValueIds parts;
  for (size_t part = 0; part < ends.size(); ++part)
    parts.push_back(self.slice(dim, part == 0 ? 0 : ends[part - 1], ends[part]));
  return parts;
}

Results tensor_split(Call& call) { return split_along(call, call.get<int64_t>("dim")); }

template <int Dim>
Results split_dim(Call& call) {
  return split_along(call, call.self().rank() == 1 ? 0 : Dim);
}

template <Name Raise, int Dim>
Results join_raised(Call& call) {
  ValueIds tensors = call.get<ValueIds>("tensors");
  for (ValueId& tensor : tensors) tensor = call.builder()[tensor].call(Raise.text);
  return cat(call.builder(), tensors, tensors.empty() || call.builder()[tensors[0]].rank() == 1 ? 0 : Dim);
}

Results join_columns(Call& call) {
  ValueIds tensors = call.get<ValueIds>("tensors");
  for (ValueId& tensor : tensors) {
    if (call.builder()[tensor].rank() < 2) tensor = flat(call.builder()[tensor]).unsqueeze(1);
  }
  return cat(call.builder(), tensors, 1);
}

Results join_diagonally(Call& call) {
  ValueIds blocks = call.get<ValueIds>("tensors");
  int64_t after = 0;
  for (ValueId& block : blocks) {
    block = call.builder()[block].call("aten.atleast_2d.default");
    after += call.builder()[block].size(1);
  }
  int64_t before = 0;
  for (ValueId& block : blocks) {
    const int64_t width = call.builder()[block].size(1);
    after -= width;
    block = call.builder()[block].call("aten.constant_pad_nd.default", {Ints{before, after}});
    before += width;
  }
  return cat(call.builder(), blocks, 0);
}

Results roll(Call& call) {
  const Ints& shifts = call.get<Ints>("shifts");
  const bool is_flat = call.get<Ints>("dims").empty();
  const Ints dims = is_flat ? Ints{0} : call.get<Ints>("dims");
  check(shifts.size() == dims.size(), "needs a shift for each dim");
  Traced x = is_flat ? flat(call.self()) : call.self();
  for (size_t index = 0; index < dims.size() && !x.is_empty(); ++index) {
    const int64_t size = x.size(dims[index]);
    const int64_t start = (size - shifts[index] % size) % size;
    x = cat(call.builder(), {x.slice(dims[index], start, size), x.slice(dims[index], 0, start)}, dims[index]);
  }
  return x.view(call.self().shape());
}

}  // namespace

std::vector<Row> joining_operators() {
  constexpr const char* kJoin = "Tensor[] tensors, int dim=0";
  constexpr const char* kTensors = "Tensor[] tensors";
  constexpr const char* kParts = "Tensor self, int? sections=None, int[]? indices=None, int dim=0";
  return {
      {kSpelling, "aten.split.Tensor", "Tensor self, int split_size, int dim=0", split, kAliases},
      {kSpelling, "aten.split_with_sizes.default", "Tensor self, int[] split_sizes, int dim=0", split_with_sizes,
       kAliases},
      {kSpelling, "aten.chunk.default", "Tensor self, int chunks, int dim=0", chunk, kAliases},
      {kSpelling, "aten.unbind.int", "Tensor self, int dim=0", unbind, kAliases},
      {kSpelling, "aten.tensor_split.sections", kParts, tensor_split, kAliases},
      {kSpelling, "aten.tensor_split.indices", kParts, tensor_split, kAliases},
      {kSpelling, "aten.vsplit.int", kParts, split_dim<0>, kAliases},
      {kSpelling, "aten.vsplit.array", kParts, split_dim<0>, kAliases},
      {kSpelling, "aten.hsplit.int", kParts, split_dim<1>, kAliases},
      {kSpelling, "aten.hsplit.array", kParts, split_dim<1>, kAliases},
      {kSpelling, "aten.dsplit.int", kParts, split_dim<2>, kAliases},
      {kSpelling, "aten.dsplit.array", kParts, split_dim<2>, kAliases},
      {kPrimitive, "aten.cat.default", kJoin, concatenate, kJoinsElements},
      {kSpelling, "aten.stack.default", kJoin, stack_tensors},
      {kSpelling, "aten.vstack.default", kTensors, join_raised<"aten.atleast_2d.default", 0>},
      {kSpelling, "aten.hstack.default", kTensors, join_raised<"aten.atleast_1d.default", 1>},
      {kSpelling, "aten.dstack.default", kTensors, join_raised<"aten.atleast_3d.default", 2>},
      {kSpelling, "aten.column_stack.default", kTensors, join_columns},
      {kSpelling, "aten.block_diag.default", kTensors, join_diagonally},
      {kSpelling, "aten.roll.default", "Tensor self, int[] shifts, int[] dims=[]", roll},
  };
}

}  // namespace ferrule::core
