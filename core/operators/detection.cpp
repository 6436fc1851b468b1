// torchvision's operators.
#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"
#include "core/operators/window.hpp"

namespace ferrule::core {
namespace {

/// True for each of the boxes [n, 4] that no earlier one which is kept overlaps by more than the threshold.
Results suppress(Call& call) {
  const Traced boxes = expect_float(call.self());
  check(boxes.rank() == 2 && boxes.size(1) == 4, "the boxes must be [n, 4], not {}", boxes.shape());
  return call.keep({DType::kBool, {boxes.size(0)}});
}

/// Finds the boxes' order by score, with -1 for each that is suppressed.
Results non_maximum_suppression(Call& call) {
  if (call.has("count")) {
    const Traced found = call.tensor("found");
    return take_along(found, 0, flat((found >= 0).call("aten.nonzero_static.default", {call["count"], 0})));
  }
  check(call.tensor("scores").shape() == Shape{call.self().size(0)}, "needs a score for each box");
  const Traced order = call.tensor("scores").call("aten.argsort.default", {-1, true});
  const Traced is_kept = take_along(call.self(), 0, order).call("ferrule.suppress.default", {call["iou_threshold"]});
  return ValueIds{sum(is_kept, None{}), where(is_kept, order, -1)};
}

/// Backends get an image that is not empty, and regions [n, 5] of its dtype.
Traced pool_regions(Call& call) {
  const Traced input = expect_float(call.self());
  const Traced regions = call.tensor("rois");
  check(input.rank() == 4 && regions.rank() == 2 && regions.size(1) == 5,
        "needs images and regions [n, 5], not {} and {}", input.shape(), regions.shape());
  check(!input.is_empty() || regions.is_empty(), "the images must not be empty");
  call["rois"] = regions.to(input.dtype());
  return call.keep(
      {input.dtype(),
       {regions.size(0), input.size(1), call.get<int64_t>("pooled_height"), call.get<int64_t>("pooled_width")}});
}

/// The second result serves only a backward pass.
Results pool_regions_by_maximum(Call& call) { return ValueIds{pool_regions(call), kNoValue}; }

/// Where each tap of each window samples along one axis: [batch * offset groups, taps, windows].
Traced deformed_places(Call& call, Traced offsets, int64_t axis) {
  const auto setting = [&](std::string_view name) {
    return call.get<int64_t>(fmt::format("{}_{}", name, axis == 0 ? 'h' : 'w'));
  };
  const Traced weight = call.tensor("weight");
  const Shape grid{weight.size(2), weight.size(3), offsets.size(-2), offsets.size(-1)};
  check(setting("stride") > 0 && setting("dilation") > 0 && setting("pad") >= 0 &&
            std::max({setting("stride"), setting("dilation"), setting("pad")}) <= INT16_MAX &&
            grid[2 + axis] == window_count(call.self().size(2 + axis), grid[axis], setting("stride"), setting("pad"),
                                           setting("dilation")),
        "the offsets {} do not fit the input", call.tensor("offset").shape());
  Builder& builder = call.builder();
  const Traced regular = along(arange(builder, grid[axis]) * setting("dilation"), axis, 4) +
                         along(arange(builder, grid[2 + axis]) * setting("stride") - setting("pad"), 2 + axis, 4);
  const Traced places = select(offsets, 3, axis) + regular.to(offsets.dtype());
  return places.view({places.size(0), grid[0] * grid[1], grid[2] * grid[3]});
}

/// Samples the input bilinearly at each tap, and multiplies those columns by the weight.
Results deformable_convolution(Call& call) {
  const Traced input = expect_float(call.self()).widened();
  const Traced weight = call.tensor("weight").to(input.dtype());
  const Traced given = call.tensor("offset").to(input.dtype());
  const int64_t groups = call.get<int64_t>("groups");
  const int64_t parts = call.get<int64_t>("offset_groups");
  check(
      input.rank() == 4 && weight.rank() == 4 && given.rank() == 4 && groups > 0 && parts > 0 && parts <= input.size(1),
      "its arguments do not fit each other");
  const int64_t batch = input.size(0);
  const int64_t images = batch * parts;
  const int64_t windows = given.size(2) * given.size(3);
  const Traced offsets = given.view({images, weight.size(2), weight.size(3), 2, given.size(2), given.size(3)});

  // A pixel outside the image is a zero that is added at the end of each axis.
  std::vector<std::pair<Traced, Traced>> corners{
      {along(arange(call.builder(), images), 0, 3),
       call.get<bool>("use_mask")
           ? call.tensor("mask").to(input.dtype()).view({images, weight.size(2) * weight.size(3), windows})
           : call.builder().tensor_of(1, input.dtype())}};
  for (int64_t axis = 0; axis < 2; ++axis) {
    const int64_t size = input.size(2 + axis);
    const Traced at = clamp(deformed_places(call, offsets, axis), -2, size + 1);
    const Traced below = floor(at);
    for (const auto& [row, share] : std::exchange(corners, {})) {
      for (const auto& [place, own] : {std::pair(below, 1 - (at - below)), std::pair(below + 1, at - below)})
        corners.emplace_back(row * (size + 1) + where((place >= 0) & (place < size), place, size).to(DType::kInt64),
                             share * own);
    }
  }
  const Traced padded = input.call("aten.constant_pad_nd.default", {Ints{0, 1, 0, 1}});
  const Traced pixels = padded.view({images, input.size(1) / parts, padded.size(2) * padded.size(3)})
                            .transpose(1, 2)
                            .call("aten.flatten.using_ints", {0, 1});
  const auto term = [&](size_t corner) {
    return take_along(pixels, 0, corners[corner].first) * corners[corner].second.unsqueeze(-1);
  };
  Traced samples = term(0);
  for (size_t corner = 1; corner < corners.size(); ++corner) samples = samples + term(corner);

  const int64_t depth = element_count(sizes_of(weight, 1, 4));
  const Traced columns = move_dim(samples, -1, 1).view({batch, groups, depth, windows});
  const Traced sums = matmul(weight.view({groups, weight.size(0) / groups, depth}), columns)
                          .view({batch, weight.size(0), given.size(2), given.size(3)});
  return (sums + along(call.tensor("bias").to(input.dtype()), 1, 4)).to(call.self().dtype());
}

}  // namespace

std::vector<Row> detection_operators() {
  return {
      {kPrimitive, "ferrule.suppress.default", "Tensor self, float iou_threshold", suppress, kSinceSet2},
      {kSpelling,
       "torchvision.nms.default",
       "Tensor dets, Tensor scores, float iou_threshold, int? count=None, Tensor? found=None",
       non_maximum_suppression,
       {.count = "count"}},
      {kPrimitive, "torchvision.roi_align.default",
       "Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width, int sampling_ratio, bool "
       "aligned",
       one<pool_regions>, kSinceSet2},
      {kPrimitive, "torchvision.roi_pool.default",
       "Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width", pool_regions_by_maximum,
       kSinceSet2},
      {kSpelling, "torchvision.deform_conv2d.default",
       "Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, int stride_h, int stride_w, int pad_h, "
       "int pad_w, int dilation_h, int dilation_w, int groups, int offset_groups, bool use_mask",
       deformable_convolution},
  };
}

}  // namespace ferrule::core
