// Patterns of strides that no slice or permute can say: windows, diagonals, triangles and as_strided.
#include <algorithm>
#include <numeric>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/window.hpp"

namespace ferrule::core {
namespace {

/// Where each element of a strided tensor lies in its storage.
Ints storage_offsets(const Shape& shape, const Ints& strides, int64_t offset) {
  constexpr int64_t kMaxListed = int64_t{1} << 28U;
  check_shape(shape);
  const auto is_sound = [](int64_t number) { return number >= 0 && number <= INT32_MAX; };
  check(element_count(shape) <= kMaxListed && strides.size() == shape.size() &&
            std::ranges::all_of(strides, is_sound) && is_sound(offset),
        "cannot take {} with the strides {}", shape, strides);
  check_memory(3 * sizeof(int64_t) * element_count(shape));
  if (element_count(shape) == 0) return {};
  Ints offsets{offset};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    for (const int64_t start : std::exchange(offsets, {})) {
      for (int64_t at = 0; at < shape[dim]; ++at) offsets.push_back(start + at * strides[dim]);
    }
  }
  return offsets;
}

/// The strides refer to PyTorch's layout of the input, which the importer supplies.
Traced strided_positions(Call& call) {
  const int64_t old_offset = call.get<int64_t>("self_offset");
  const Ints held = storage_offsets(call.self().shape(), call.get<Ints>("self_stride"), old_offset);
  Ints by_offset(held.size());
  std::iota(by_offset.begin(), by_offset.end(), 0);
  const auto offset_of = [&](int64_t position) { return held[position]; };
  std::ranges::stable_sort(by_offset, {}, offset_of);
  Ints wanted =
      storage_offsets(call.get<Ints>("size"), call.get<Ints>("stride"), call.get_or("storage_offset", old_offset));
  for (int64_t& offset : wanted) {
    const auto found = std::ranges::lower_bound(by_offset, offset, {}, offset_of);
    check(found != by_offset.end() && held[*found] == offset, "reaches storage outside its input");
    offset = *found;
  }
  return call.builder().indices(wanted).view(call.get<Ints>("size"));
}

Results as_strided(Call& call) {
  const Traced self = call.self();
  const Shape& shape = call.get<Ints>("size");
  const Ints& strides = call.get<Ints>("stride");
  const Ints& old_strides = call.get<Ints>("self_stride");
  check_shape(shape);
  check(strides.size() == shape.size() && std::ssize(old_strides) == self.rank(), "needs a stride for each dim");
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
  const bool only_permutes = is_dim_order(DimOrder(dims.begin(), dims.end()), old_strides.size()) &&
                             element_count(shape) == element_count(self.shape()) &&
                             call.get_or("storage_offset", old_offset) == old_offset;
  return only_permutes ? self.permute(dims).view(shape) : take_along(flat(self), 0, strided_positions(call));
}

Results as_strided_scatter(Call& call) {
  return call.self().call("aten.put.default", {strided_positions(call), call["src"]});
}

Results unfold(Call& call) {
  const Traced self = with_a_dim(call.self());
  const int64_t dim = call.dim("dimension", self.rank());
  const int64_t size = call.get<int64_t>("size");
  const int64_t step = call.get<int64_t>("step");
  check(step > 0 && size >= 0 && size <= self.size(dim), "a window of {} does not fit a size of {}", size,
        self.size(dim));
  if (call.self().rank() == 0) return self.slice(0, 0, size);
  const Traced positions =
      (arange(call.builder(), (self.size(dim) - size) / step + 1) * step).unsqueeze(1) + arange(call.builder(), size);
  return move_dim(take_along(self, dim, positions), dim + 1, -1);
}

/// The windows of im2col and col2im, in a padded image.
struct Patches {
  Patches(Call& call, const Shape& image) : positions(call.builder().tensor_of(0, DType::kInt64)) {
    const Ints kernel = per_axis(call, "kernel_size", 2, 1);
    const Ints dilation = per_axis(call, "dilation", 2, 1);
    const Ints padding = per_axis(call, "padding", 2, 0);
    const Ints stride = per_axis(call, "stride", 2, 1);
    for (int64_t axis = 0; axis < 2; ++axis) {
      const int64_t count = window_count(image[axis], kernel[axis], stride[axis], padding[axis], dilation[axis]);
      padded.push_back(image[axis] + 2 * padding[axis]);
      pad.insert(pad.begin(), 2, padding[axis]);
      positions = positions * padded.back() + along(arange(call.builder(), kernel[axis]) * dilation[axis], axis, 4) +
                  along(arange(call.builder(), count) * stride[axis], axis + 2, 4);
    }
    positions = positions.view({kernel[0] * kernel[1], -1});
  }

  Shape padded;
  Ints pad;
  Traced positions;  ///< [taps, windows]
};

Results image_to_columns(Call& call) {
  const Traced self = call.self();
  const int64_t channel = self.rank() - 3;
  const Patches patches(call, sizes_of(self, channel + 1, self.rank()));
  const Traced pixels = self.call("aten.constant_pad_nd.default", {patches.pad}).call("aten.flatten.using_ints", {-2});
  return take_along(pixels, -1, patches.positions).call("aten.flatten.using_ints", {channel, channel + 1});
}

Results columns_to_image(Call& call) {
  const Traced self = call.self();
  Patches patches(call, per_axis(call, "output_size", 2, 1));
  const Shape planes = joined(sizes_of(self, 0, self.rank() - 2), {self.size(-2) / patches.positions.size(0)});
  for (int64_t& size : patches.pad) size = -size;
  return full(call.builder(), joined(planes, {element_count(patches.padded)}), 0, self.dtype())
      .call("aten.index_add.default", {-1, flat(patches.positions), self})
      .view(joined(planes, patches.padded))
      .call("aten.constant_pad_nd.default", {patches.pad});
}

/// A diagonal is a slice, once the two dims are merged at the end.
struct Diagonal {
  Diagonal(Call& call, Traced self)
      : dims{call.dim("dim1", self.rank()), call.dim("dim2", self.rank())},
        matrices(self.call("aten.movedim.intlist", {dims, Ints{-2, -1}})),
        merged(matrices.call("aten.flatten.using_ints", {-2})) {
    const int64_t rows = matrices.size(-2);
    const int64_t columns = matrices.size(-1);
    const int64_t offset = std::clamp(call.get<int64_t>("offset"), -rows, columns);
    const int64_t length = offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
    step = columns + 1;
    start = offset >= 0 ? offset : -offset * columns;
    end = start + length * step;
  }

  Traced read() const { return merged.call("aten.slice.Tensor", {-1, start, end, step}); }
  Traced write(Traced values) const {
    return merged.call("aten.slice_scatter.default", {values, -1, start, end, step})
        .view(matrices.shape())
        .call("aten.movedim.intlist", {Ints{-2, -1}, dims});
  }

  Ints dims;
  Traced matrices;
  Traced merged;
  int64_t start;
  int64_t end;
  int64_t step;
};

Results diagonal(Call& call) { return Diagonal(call, call.self()).read(); }

Results diagonal_scatter(Call& call) { return Diagonal(call, call.self()).write(call.tensor("src")); }

Results diagonal_embed(Call& call) {
  const Traced self = call.self();
  const int64_t size = self.size(-1) + std::abs(std::clamp(call.get<int64_t>("offset"), -kMaxElements, kMaxElements));
  const Traced zeros = full(call.builder(), joined(sizes_of(self, 0, self.rank() - 1), {size, size}), 0, self.dtype());
  return Diagonal(call, zeros.call("aten.movedim.intlist",
                                   {Ints{-2, -1}, Ints{call.get<int64_t>("dim1"), call.get<int64_t>("dim2")}}))
      .write(self);
}

Results diag(Call& call) {
  return call.self().call(call.self().rank() == 1 ? "aten.diag_embed.default" : "aten.diagonal.default",
                          {call["diagonal"]});
}

Results diagonal_of_flat(Call& call) { return flat(call.self()).call("aten.diag_embed.default", {call["offset"]}); }

Results trace(Call& call) { return sum(call.self().call("aten.diagonal.default"), 0); }

template <bool IsUpper>
Results triangle(Call& call) {
  const Traced self = call.self();
  const Traced above = arange(call.builder(), self.size(-1)) - arange(call.builder(), self.size(-2)).unsqueeze(1);
  return where(IsUpper ? above >= call["diagonal"] : above <= call["diagonal"], self,
               call.builder().tensor_of(0, self.dtype()));
}

}  // namespace

std::vector<Row> strided_operators() {
  constexpr const char* kDiagonal = "Tensor self, int diagonal=0";
  return {
      {kSpelling, "aten.as_strided.default",
       "Tensor self, int[] size, int[] stride, int? storage_offset, int[] self_stride, int self_offset", as_strided,
       kAliases},
      {kSpelling, "aten.as_strided_scatter.default",
       "Tensor self, Tensor src, int[] size, int[] stride, int? storage_offset, int[] self_stride, int self_offset",
       as_strided_scatter},
      {kSpelling, "aten.unfold.default", "Tensor self, int dimension, int size, int step", unfold, kAliases},
      {kSpelling, "aten.im2col.default", "Tensor self, int[] kernel_size, int[] dilation, int[] padding, int[] stride",
       image_to_columns},
      {kSpelling, "aten.col2im.default",
       "Tensor self, int[] output_size, int[] kernel_size, int[] dilation, int[] padding, int[] stride",
       columns_to_image},
      {kSpelling, "aten.diagonal.default", "Tensor self, int offset=0, int dim1=0, int dim2=1", diagonal, kAliases},
      {kSpelling, "aten.linalg_diagonal.default", "Tensor A, int offset=0, int dim1=-2, int dim2=-1", diagonal,
       kAliases},
      {kSpelling, "aten.diagonal_scatter.default", "Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1",
       diagonal_scatter},
      {kSpelling, "aten.diag_embed.default", "Tensor self, int offset=0, int dim1=-2, int dim2=-1", diagonal_embed},
      {kSpelling, "aten.diag.default", kDiagonal, diag},
      {kSpelling, "aten.diagflat.default", "Tensor self, int offset=0", diagonal_of_flat},
      {kSpelling, "aten.trace.default", "Tensor self", trace},
      {kSpelling, "aten.tril.default", kDiagonal, triangle<false>},
      {kSpelling, "aten.triu.default", kDiagonal, triangle<true>},
  };
}

}  // namespace ferrule::core
