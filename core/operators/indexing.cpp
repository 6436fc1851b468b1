// Picking elements by index, and what comes down to that: padding, flipping and resizing.
#include <algorithm>
#include <cmath>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// Backends get a 1-D index. One that is out of range is an error when the model runs.
Results index_select(Call& call) {
  const Traced self = call.self();
  const Traced index = call.tensor("index");
  check(index.rank() <= 1 && (index.dtype() == DType::kInt64 || index.dtype() == DType::kInt32),
        "the index must be a list of int32 or int64, not {}", index.type().to_string());
  const int64_t dim = call.dim("dim", self.rank());
  if (self.rank() == 0) return self.view({1}).call(call.op().name, {0, index}).view({});
  call["index"] = index.view({-1});
  Shape shape = self.shape();
  shape[dim] = element_count(index.shape());
  return call.keep({self.dtype(), shape});
}

/// Like index_select, with the index's own shape in place of the dim.
Traced take_along(Traced self, int64_t dim, Traced index) {
  const Traced picked = self.call("aten.index_select.default", {dim, index.view({-1})});
  Shape shape = self.shape();
  shape.insert(shape.erase(shape.begin() + dim), index.shape().begin(), index.shape().end());
  return picked.view(shape);
}

Results embedding(Call& call) {
  check(call.self().rank() == 2, "the weight must have 2 dims, not {}", call.self().shape());
  return call.keep_whole([&] { return take_along(call.self(), 0, call.tensor("indices")); });
}

Results index_by_tensor(Call& call) {
  const ValueIds& indices = call.get<ValueIds>("indices");
  const auto is_given = [](ValueId index) { return index != kNoValue; };
  check(std::ranges::count_if(indices, is_given) == 1, "is supported with one index tensor only");
  const int64_t dim = std::ranges::find_if(indices, is_given) - indices.begin();
  const Traced index = call.builder()[indices[dim]];
  check(size_of(index.dtype()) > 1, "is not supported with a mask, as the result's shape would depend on data");
  const Traced wrapped =
      index.call("aten.lt.Tensor", {0}).call("aten.where.self", {index + call.self().size(dim), index});
  return take_along(call.self(), dim, wrapped);
}

/// Picks `count` elements along the dim: for each position, the one that `source` names.
template <class Source>
Traced pick(Traced self, int64_t dim, int64_t count, const Source& source) {
  check(count > 0 && count <= INT32_MAX && self.size(dim) > 0, "cannot make {} elements from {}", count,
        self.size(dim));
  Ints indices;
  for (int64_t position = 0; position < count; ++position) indices.push_back(source(position));
  return self.call("aten.index_select.default", {dim, self.builder().indices(indices)});
}

Results flip(Call& call) {
  Traced result = call.self();
  if (element_count(result.shape()) <= 1) return result;
  for (const int64_t dim : call.get<Ints>("dims")) {
    const int64_t size = result.size(dim);
    result = pick(result, dim, size, [&](int64_t position) { return size - 1 - position; });
  }
  return result;
}

void check_padding(Traced self, const Ints& padding) {
  const bool in_range =
      std::ranges::all_of(padding, [](int64_t size) { return size >= -kMaxElements && size <= kMaxElements; });
  check(in_range && padding.size() % 2 == 0 && std::ssize(padding) <= 2 * self.rank(), "cannot pad {} by {}",
        self.shape(), padding);
}

/// Backends get a pair for every dim, last dim first, and none negative.
Results constant_pad(Call& call) {
  Traced self = call.self();
  Ints& padding = call.get<Ints>("pad");
  check_padding(self, padding);
  padding.resize(2 * self.shape().size());
  Shape shape = self.shape();
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    int64_t& before = padding.end()[-2 * dim - 2];
    int64_t& after = padding.end()[-2 * dim - 1];
    const int64_t start = std::max<int64_t>(-before, 0);
    const int64_t end = shape[dim] + std::min<int64_t>(after, 0);
    check(start <= end, "cannot crop {} and {} from a size of {}", before, after, shape[dim]);
    self = self.slice(dim, start, end);
    shape[dim] += before + after;
    before = std::max<int64_t>(before, 0);
    after = std::max<int64_t>(after, 0);
  }
  call["self"] = self;
  return shape == self.shape() ? self : call.keep({self.dtype(), shape});
}

Traced pad_from_inside(Traced self, const Ints& padding, std::string_view mode) {
  check_padding(self, padding);
  check(mode == "reflect" || mode == "replicate" || mode == "circular", "the mode {} is not supported", mode);
  for (int64_t pair = 0; pair < std::ssize(padding) / 2; ++pair) {
    const int64_t size = self.size(-1 - pair);
    const int64_t before = padding[2 * pair];
    const int64_t after = padding[2 * pair + 1];
    check(mode != "circular" || (before >= 0 && after >= 0), "circular padding must not be negative");
    self = pick(self, -1 - pair, size + before + after, [&](int64_t position) {
      const int64_t at = position - before;
      if (mode == "reflect") return size - 1 - std::abs(size - 1 - std::abs(at));
      return mode == "circular" ? (at + size) % size : std::clamp<int64_t>(at, 0, size - 1);
    });
  }
  return self;
}

template <Name Mode>
Results pad_in_mode(Call& call) {
  return pad_from_inside(call.self(), call.get<Ints>("padding"), Mode.text);
}

Results pad(Call& call) {
  const std::string& mode = call.get<std::string>("mode");
  if (mode != "constant") return pad_from_inside(call.self(), call.get<Ints>("pad"), mode);
  return call.self().call("aten.constant_pad_nd.default", {call["pad"], call.get_or("value", 0.0)});
}

/// One spatial dim of a resize. PyTorch works out the positions in float32, and so must we, to pick the same pixels.
struct ResizedDim {
  int64_t dim;
  int64_t from;
  int64_t to;
  float step;  ///< in the input, for each output pixel
};

std::vector<ResizedDim> resized_dims(Call& call) {
  const Traced input = call.self();
  const Ints sizes = call.get_or("output_size", Ints{});
  const Floats factors = call.get_or("scale_factors", Floats{});
  check((sizes.empty() || factors.empty()) && std::ssize(sizes) + std::ssize(factors) == input.rank() - 2,
        "needs a size or a factor for each spatial dim of {}", input.shape());
  std::vector<ResizedDim> dims;
  for (int64_t dim = 2; dim < input.rank(); ++dim) {
    const int64_t from = input.size(dim);
    if (factors.empty()) {
      dims.push_back({dim, from, sizes[dim - 2], static_cast<float>(from) / static_cast<float>(sizes[dim - 2])});
    } else {
      const double factor = factors[dim - 2];
      dims.push_back({dim, from, convert<int64_t>(static_cast<double>(from) * factor), static_cast<float>(1 / factor)});
    }
  }
  return dims;
}

Results resize_nearest(Call& call) {
  return call.keep_whole([&] {
    Traced result = call.self();
    const std::vector<ResizedDim> axes = resized_dims(call);
    check(axes.size() == 2, "needs 4 dims, not {}", result.shape());
    // For small outputs PyTorch's CPU kernel ignores the factor if the size stays or exactly doubles.
    const bool is_small = axes[0].to <= 128 && axes[1].to <= 128 - std::max<int64_t>(axes[0].to, 0);
    for (const ResizedDim& axis : axes) {
      result = pick(result, axis.dim, axis.to, [&](int64_t position) {
        if (is_small && (axis.to == axis.from || axis.to == 2 * axis.from)) return position * axis.from / axis.to;
        return std::min(static_cast<int64_t>(static_cast<float>(position) * axis.step), axis.from - 1);
      });
    }
    return result;
  });
}

Traced interpolate(Traced input, const ResizedDim& axis, bool align_corners) {
  if (axis.from == axis.to) return input;
  const auto source = [&](int64_t position) {
    const auto at = static_cast<float>(position);
    if (!align_corners) return std::max((at + 0.5F) * axis.step - 0.5F, 0.0F);
    return axis.to == 1 ? 0.0F : static_cast<float>(axis.from - 1) / static_cast<float>(axis.to - 1) * at;
  };
  const auto below = [&](int64_t position) { return std::min(static_cast<int64_t>(source(position)), axis.from - 1); };
  const Traced low = pick(input, axis.dim, axis.to, below);
  const Traced high =
      pick(input, axis.dim, axis.to, [&](int64_t position) { return std::min(below(position) + 1, axis.from - 1); });

  Shape shape(input.shape().size(), 1);
  shape[axis.dim] = axis.to;
  const Tensor shares = Tensor::allocate({input.dtype(), shape});
  for (int64_t position = 0; position < axis.to; ++position) {
    store_as(input.dtype(), shares.buffer.mutable_data(), position,
             source(position) - static_cast<float>(below(position)));
  }
  const Traced share = input.builder().constant(shares);
  return low * share.call("aten.rsub.Scalar", {1}) + high * share;
}

Results resize_linear(Call& call) {
  const Traced input = expect_float(call.self());
  return call.keep_whole([&] {
    Traced result = input.widened();
    for (const ResizedDim& axis : resized_dims(call))
      result = interpolate(result, axis, call.get<bool>("align_corners"));
    return result.to(input.dtype());
  });
}

}  // namespace

std::vector<Row> indexing_operators() {
  constexpr const char* kPadding = "Tensor self, int[] padding";
  return {
      {kPrimitive, "aten.index_select.default", "Tensor self, int dim, Tensor index", index_select},
      {kComposite, "aten.embedding.default",
       "Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False",
       embedding},
      {kSpelling, "aten.index.Tensor", "Tensor self, Tensor?[] indices", index_by_tensor},
      {kSpelling, "aten.flip.default", "Tensor self, int[] dims", flip},

      {kPrimitive, "aten.constant_pad_nd.default", "Tensor self, int[] pad, Scalar value=0", constant_pad},
      {kSpelling, "aten.pad.default", "Tensor self, int[] pad, str mode='constant', float? value=None", pad},
      {kSpelling, "aten.reflection_pad1d.default", kPadding, pad_in_mode<"reflect">},
      {kSpelling, "aten.reflection_pad2d.default", kPadding, pad_in_mode<"reflect">},
      {kSpelling, "aten.replication_pad1d.default", kPadding, pad_in_mode<"replicate">},
      {kSpelling, "aten.replication_pad2d.default", kPadding, pad_in_mode<"replicate">},

      {kComposite, "aten.upsample_nearest2d.vec", "Tensor input, int[]? output_size, float[]? scale_factors",
       resize_nearest},
      {kComposite, "aten.upsample_bilinear2d.vec",
       "Tensor input, int[]? output_size, bool align_corners, float[]? scale_factors", resize_linear},
  };
}

}  // namespace ferrule::core
