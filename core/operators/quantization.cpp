// The quantize and dequantize steps of a PT2E graph, computed in floats.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// PyTorch multiplies by the inverse of the scale, which can round the other way than dividing does.
Traced quantized(Call& call, const Argument& inverse_scale, const Argument& zero_point) {
  const DType dtype = call.get<DType>("dtype");
  check(is_integer(dtype), "cannot quantize to {}", dtype);
  return ((expect_float(call.self()).widened() * inverse_scale).call("aten.round.default") + zero_point)
      .call("aten.clamp.default", {call["quant_min"], call["quant_max"]})
      .to(dtype);
}

DType real_dtype(Call& call) {
  call["out_dtype"] = call.get_or("out_dtype", DType::kFloat32);
  check(is_integer(call.self().dtype()) && is_float(call.get<DType>("out_dtype")), "cannot dequantize {} to {}",
        call.self().dtype(), call.get<DType>("out_dtype"));
  return call.get<DType>("out_dtype");
}

Results quantize(Call& call) {
  return call.keep_whole([&] { return quantized(call, 1 / call.number("scale"), call["zero_point"]); });
}

Results dequantize(Call& call) {
  const DType dtype = real_dtype(call);
  return call.keep_whole([&] { return (call.self().to(dtype) - call["zero_point"]) * call["scale"]; });
}

/// Shapes the argument so that it broadcasts along the axis.
Traced along_axis(Call& call, std::string_view name) {
  const int64_t axis = call.dim("axis", call.self().rank());
  const int64_t size = call.self().size(axis);
  check(call.tensor(name).shape() == Shape{size}, "needs {} {}, not {}", size, name, call.tensor(name).shape());
  Shape shape(call.self().shape().size(), 1);
  shape[axis] = size;
  return call.tensor(name).view(shape);
}

Results quantize_per_channel(Call& call) {
  return call.keep_whole([&] {
    return quantized(call, along_axis(call, "scales").call("aten.reciprocal.default"), along_axis(call, "zero_points"));
  });
}

Results dequantize_per_channel(Call& call) {
  const DType dtype = real_dtype(call);
  return call.keep_whole([&] {
    const Traced scales = expect_float(along_axis(call, "scales"));
    const Traced stored = call.self().to(scales.dtype());
    return ((call.has("zero_points") ? stored - along_axis(call, "zero_points") : stored) * scales).to(dtype);
  });
}

// Dynamic quantization: the model works out the scale and the zero point from each input.

Results quantize_dynamically(Call& call) {
  const Traced inverse = call.tensor("scale").view({}).to(DType::kFloat64).call("aten.reciprocal.default");
  return quantized(call, inverse.to(DType::kFloat32), call.tensor("zero_point").view({}));
}

Results dequantize_dynamically(Call& call) {
  return (call.self().to(real_dtype(call)) - call.tensor("zero_point").view({})) * call.tensor("scale").view({});
}

template <bool IsSymmetric>
Results choose_parameters(Call& call) {
  const Traced all = expect_float(call.self()).view({-1});
  const Traced low = all.call("aten.amin.default", {0, true}).call("aten.clamp.default", {None{}, 0});
  const Traced high = all.call("aten.amax.default", {0, true}).call("aten.relu.default");
  const double steps = call.number("quant_max") - call.number("quant_min");
  const Traced exact = IsSymmetric ? high.call("aten.maximum.default", {low * -1}) / (steps / 2) : (high - low) / steps;
  const Traced scale = exact.widened().call("aten.clamp.default", {call["eps"]});
  const Traced zero_point =
      IsSymmetric ? scale.call("aten.full_like.default", {call.get<DType>("dtype") == DType::kUInt8 ? 128 : 0})
                  : (low / scale)
                        .call("aten.round.default")
                        .call("aten.rsub.Tensor", {call["quant_min"]})
                        .call("aten.clamp.default", {call["quant_min"], call["quant_max"]});
  return ValueIds{scale.to(DType::kFloat64), zero_point.to(DType::kInt64)};
}

/// The table has an entry for each integer of the input's dtype, from the lowest up.
Results lookup(Call& call) {
  const Traced self = call.self();
  const Traced table = call.tensor("table");
  const auto is_narrow = [](DType dtype) { return is_integer(dtype) && size_of(dtype) <= 2; };
  check(is_narrow(self.dtype()) && is_narrow(table.dtype()) &&
            table.shape() == Shape{highest_of(self.dtype()) - lowest_of(self.dtype()) + 1},
        "the table {} does not fit {}", table.type().to_string(), self.dtype());
  return call.keep_whole([&] {
    const Traced places = self.to(DType::kInt32) - lowest_of(self.dtype());
    return table.call("aten.index_select.default", {0, places.view({-1})}).view(self.shape());
  });
}

}  // namespace

std::vector<Row> quantization_operators() {
  constexpr const char* kChoose = "Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype";
  return {
      {kComposite,
       "quantized_decomposed.quantize_per_tensor.default",
       "Tensor input, float scale, int zero_point, int quant_min, int quant_max, ScalarType dtype",
       quantize,
       {.quantizes = true}},
      {kComposite,
       "quantized_decomposed.dequantize_per_tensor.default",
       "Tensor input, float scale, int zero_point, int quant_min, int quant_max, ScalarType dtype, "
       "ScalarType? out_dtype=None",
       dequantize,
       {.dequantizes = true}},
      {kComposite,
       "quantized_decomposed.quantize_per_channel.default",
       "Tensor input, Tensor scales, Tensor zero_points, int axis, int quant_min, int quant_max, ScalarType dtype",
       quantize_per_channel,
       {.quantizes = true}},
      {kComposite,
       "quantized_decomposed.dequantize_per_channel.default",
       "Tensor input, Tensor scales, Tensor? zero_points, int axis, int quant_min, int quant_max, ScalarType dtype, "
       "ScalarType? out_dtype=None",
       dequantize_per_channel,
       {.dequantizes = true}},
      {kSpelling, "quantized_decomposed.quantize_per_tensor.tensor",
       "Tensor input, Tensor scale, Tensor zero_point, int quant_min, int quant_max, ScalarType dtype",
       quantize_dynamically},
      {kSpelling, "quantized_decomposed.dequantize_per_tensor.tensor",
       "Tensor input, Tensor scale, Tensor zero_point, int quant_min, int quant_max, ScalarType dtype, "
       "ScalarType? out_dtype=None",
       dequantize_dynamically},
      {kSpelling, "quantized_decomposed.choose_qparams.tensor", kChoose, choose_parameters<false>},
      {kSpelling, "quantized_decomposed.choose_qparams_symmetric.tensor", kChoose, choose_parameters<true>},
      {kComposite, "ferrule.lookup.default", "Tensor self, Tensor table", lookup},
  };
}

}  // namespace ferrule::core
