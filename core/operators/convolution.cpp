// Convolution in all its spellings.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"
#include "core/operators/window.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kConvolution = "aten.convolution.default";

/// The same convolution with a height of 1, for backends that have only the 2-D form.
Traced as_two_dimensional(Call& call) {
  const auto behind = [&](int64_t height, std::string_view name) { return Ints{height, call.get<Ints>(name)[0]}; };
  return call.self()
      .unsqueeze(2)
      .call(kConvolution, {call.tensor("weight").unsqueeze(2), call["bias"], behind(1, "stride"), behind(0, "padding"),
                           behind(1, "dilation"), call["transposed"], behind(0, "output_padding"), call["groups"]})
      .squeeze(2);
}

Results convolution(Call& call) {
  const Traced input = expect_float(call.self());
  const Traced weight = call.tensor("weight");
  check(input.rank() >= 3 && input.rank() <= 5 && weight.rank() == input.rank() && weight.dtype() == input.dtype() &&
            !weight.is_empty(),
        "the weight {} does not fit the input {}", weight.type().to_string(), input.type().to_string());
  const size_t axes = input.shape().size() - 2;
  const bool transposed = call.get<bool>("transposed");
  if (!transposed) call["output_padding"] = Ints{0};
  const Ints stride = per_axis(call, "stride", axes, 1);
  const Ints padding = per_axis(call, "padding", axes, 0);
  const Ints dilation = per_axis(call, "dilation", axes, 1);
  const Ints output_padding = per_axis(call, "output_padding", axes, 0);

  const int64_t groups = call.get<int64_t>("groups");
  check(groups > 0 && weight.size(0) % groups == 0 &&
            input.size(1) == (transposed ? weight.size(0) : weight.size(1) * groups),
        "the weight {} in {} groups does not fit an input with {} channels", weight.shape(), groups, input.size(1));
  Shape shape{input.size(0), transposed ? weight.size(1) * groups : weight.size(0)};
  if (const auto bias = call.optional_tensor("bias")) {
    check(bias->type() == TensorType{input.dtype(), {shape[1]}}, "the bias {} does not fit {} channels",
          bias->type().to_string(), shape[1]);
  }
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = input.shape()[axis + 2];
    const int64_t kernel = weight.shape()[axis + 2];
    if (transposed) {
      check(output_padding[axis] < std::max(stride[axis], dilation[axis]),
            "output_padding must be below stride or dilation");
      shape.push_back((size - 1) * stride[axis] - 2 * padding[axis] + dilation[axis] * (kernel - 1) +
                      output_padding[axis] + 1);
      check(size > 0 && shape.back() > 0, "the output would be empty");
    } else {
      shape.push_back(window_count(size, kernel, stride[axis], padding[axis], dilation[axis]));
    }
  }
  return axes == 1 ? call.keep_whole([&] { return as_two_dimensional(call); }) : call.keep({input.dtype(), shape});
}

/// The input may come without its batch dim.
Traced convolve(Call& call, Traced input, const Argument& padding) {
  const bool is_batched = input.rank() == call.tensor("weight").rank();
  const Traced result =
      (is_batched ? input : input.unsqueeze(0))
          .call(kConvolution, {call["weight"], call["bias"], call["stride"], padding, call["dilation"],
                               call.has("output_padding"), call.get_or("output_padding", Ints{0}), call["groups"]});
  return is_batched ? result : result.squeeze(0);
}

Results with_numeric_padding(Call& call) { return convolve(call, call.self(), call["padding"]); }

Results with_named_padding(Call& call) {
  const std::string& mode = call.get<std::string>("padding");
  if (mode == "valid") return convolve(call, call.self(), 0);
  const Shape& weight = call.tensor("weight").shape();
  check(mode == "same" && weight.size() >= 3, "padding must be valid or same, not {}", mode);
  const Ints dilation = per_axis(call, "dilation", weight.size() - 2, 1);
  Ints padding;
  Ints odd_one;  // An even kernel needs one more at the end. Listed last dim first, as constant_pad_nd takes it.
  for (size_t axis = 0; axis < dilation.size(); ++axis) {
    const int64_t total = dilation[axis] * (weight[axis + 2] - 1);
    padding.push_back(total / 2);
    odd_one.insert(odd_one.begin(), {0, total % 2});
  }
  return convolve(call, call.self().call("aten.constant_pad_nd.default", {odd_one}), padding);
}

}  // namespace

std::vector<Row> convolution_operators() {
  constexpr const char* kNumeric =
      "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] dilation=1, int groups=1";
  constexpr const char* kNamed =
      "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', int[] dilation=1, int "
      "groups=1";
  constexpr const char* kTransposed =
      "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] output_padding=0, "
      "int groups=1, int[] dilation=1";
  return {
      {kPrimitive,
       "aten.convolution.default",
       "Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, bool transposed, "
       "int[] output_padding, int groups",
       convolution,
       {.product = Product{.input = 0, .weight = 1, .bias = 2, .output_axis = 0}}},
      {kSpelling, "aten.conv1d.default", kNumeric, with_numeric_padding},
      {kSpelling, "aten.conv2d.default", kNumeric, with_numeric_padding},
      {kSpelling, "aten.conv3d.default", kNumeric, with_numeric_padding},
      {kSpelling, "aten.conv1d.padding", kNamed, with_named_padding},
      {kSpelling, "aten.conv2d.padding", kNamed, with_named_padding},
      {kSpelling, "aten.conv3d.padding", kNamed, with_named_padding},
      {kSpelling, "aten.conv_transpose1d.default", kTransposed, with_numeric_padding},
      {kSpelling, "aten.conv_transpose2d.input", kTransposed, with_numeric_padding},
      {kSpelling, "aten.conv_transpose3d.input", kTransposed, with_numeric_padding},
  };
}

}  // namespace ferrule::core
