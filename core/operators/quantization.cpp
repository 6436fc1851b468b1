// The quantize and dequantize steps of a PT2E graph, computed in floats.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Results quantize(Call& call) {
  const Traced input = expect_float(call.self());
  // PyTorch multiplies by the inverse, which can round the other way than dividing does.
  const double inverse = 1 / call.number("scale");
  return call.keep_whole([&] {
    return ((input.widened() * inverse).call("aten.round.default") + call["zero_point"])
        .call("aten.clamp.default", {call["quant_min"], call["quant_max"]})
        .to(call.get<DType>("dtype"));
  });
}

Results dequantize(Call& call) {
  const DType dtype = call.get_or("out_dtype", DType::kFloat32);
  call["out_dtype"] = dtype;
  return call.keep_whole([&] { return (expect_float(call.self().to(dtype)) - call["zero_point"]) * call["scale"]; });
}

}  // namespace

std::vector<Row> quantization_operators() {
  return {
      {kComposite, "quantized_decomposed.quantize_per_tensor.default",
       "Tensor input, float scale, int zero_point, int quant_min, int quant_max, ScalarType dtype", quantize},
      {kComposite, "quantized_decomposed.dequantize_per_tensor.default",
       "Tensor input, float scale, int zero_point, int quant_min, int quant_max, ScalarType dtype, "
       "ScalarType? out_dtype=None",
       dequantize},
  };
}

}  // namespace ferrule::core
