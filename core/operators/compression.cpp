// Quantization by rows, groups and blocks, as torchao and PT2E spell it, and the composites that keep such weights
// small.
//
// Every dequantize is written (integers - zero point) * scale, which is what recompose_compressed_layers looks for.
#include <cfloat>

#include "core/graph/quantization.hpp"
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Traced nearest_whole(Traced x) { return x.call("aten.round.default"); }
Traced reciprocal(Traced x) { return x.call("aten.reciprocal.default"); }

Traced expect_integers(Traced x) {
  check(is_integer(x.dtype()), "cannot dequantize {}", x.dtype());
  return x;
}

Traced dequantized(Traced integers, Traced scales, const std::optional<Traced>& zero_points, DType dtype) {
  const Traced stored = expect_integers(integers).to(dtype);
  return (zero_points ? stored - zero_points->to(dtype) : stored) * scales;
}

/// The smallest and the largest number along some dims, with 0 between them.
std::pair<Traced, Traced> range_of(Traced x, const Ints& dims) {
  return {clamp(x.call("aten.amin.default", {dims, true}), None{}, 0),
          clamp(x.call("aten.amax.default", {dims, true}), 0)};
}

// ---- torchao ----

/// A tensor cut into blocks, each of which has a scale. Its dims are split so that a block is the whole of some.
struct Blocks {
  explicit Blocks(Call& call) {
    const Shape& shape = call.self().shape();
    const Ints& sizes = call.get<Ints>("block_size");
    check(sizes.size() == shape.size(), "blocks of {} do not fit {}", sizes, shape);
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      check(sizes[dim] > 0 && shape[dim] % sizes[dim] == 0, "blocks of {} do not fit {}", sizes, shape);
      counts.push_back(shape[dim] / sizes[dim]);
      if (sizes[dim] == 1 || counts.back() != 1) {
        split.push_back(counts.back());
        of_scales.push_back(counts.back());
      }
      if (sizes[dim] == 1) continue;
      inner_dims.push_back(std::ssize(split));
      split.push_back(sizes[dim]);
      of_scales.push_back(1);
    }
  }

  std::optional<Traced> zero_points(Call& call) const {
    const std::optional<Traced> given = call.optional_tensor("zero_point");
    return given && !given->is_empty() ? std::optional(given->view(of_scales)) : std::nullopt;
  }

  Shape counts;  ///< of blocks, along each of the tensor's own dims
  Shape split;
  Shape of_scales;
  Ints inner_dims;
};

std::pair<double, double> bounds_of(Call& call, DType dtype) {
  check(is_integer(dtype), "cannot quantize to {}", dtype);
  return {call.has("quant_min") ? call.number("quant_min") : static_cast<double>(lowest_of(dtype)),
          call.has("quant_max") ? call.number("quant_max") : static_cast<double>(highest_of(dtype))};
}

Results choose_affine(Call& call) {
  const Traced input = expect_float(call.self());
  const Blocks blocks(call);
  const auto [least, most] = bounds_of(call, call.get<DType>("target_dtype"));
  const auto [low, high] = range_of(input.view(blocks.split), blocks.inner_dims);
  const double smallest = input.dtype() == DType::kFloat16 ? 0x1p-14 : double{FLT_MIN};
  const double epsilon = call.has("eps") ? call.number("eps") : input.dtype() == DType::kFloat64 ? DBL_MIN : smallest;
  const std::string& mapping = call.get<std::string>("mapping_type");
  const bool is_symmetric = mapping != "ASYMMETRIC";
  check(!is_symmetric || mapping == "SYMMETRIC" || mapping == "SYMMETRIC_NO_CLIPPING_ERR", "has no mapping {}",
        mapping);

  Traced scale = (high - low) / (most - least);
  if (mapping == "SYMMETRIC") {
    scale = maximum(-low, high) / ((most - least) / 2);
  } else if (is_symmetric) {
    const Traced below = low / least;
    const Traced above = high / most;
    scale = where(below > above, below, above);
  }
  scale = clamp(scale, epsilon);
  const Traced zero_point = is_symmetric
                                ? full(call.builder(), scale.shape(), std::trunc((most + least + 1) / 2), input.dtype())
                                : clamp(least - nearest_whole(low / scale), least, most);

  Shape shape = blocks.counts;
  if (!call.get<bool>("keepdim")) {
    shape = low.shape();
    for (auto dim = blocks.inner_dims.rbegin(); dim != blocks.inner_dims.rend(); ++dim)
      shape.erase(shape.begin() + *dim);
    if (blocks.inner_dims.empty()) shape.clear();  // PyTorch reduces every dim when none is named.
  }
  return ValueIds{
      scale.to(call.get_or("scale_dtype", input.dtype())).view(shape),
      zero_point.to(call.get_or("zero_point_dtype", is_symmetric ? input.dtype() : DType::kInt32)).view(shape)};
}

Results quantize_affine(Call& call) {
  const Blocks blocks(call);
  const DType dtype = call.get<DType>("output_dtype");
  const auto [least, most] = bounds_of(call, dtype);
  const Traced steps = nearest_whole(expect_float(call.self()).view(blocks.split) *
                                     reciprocal(call.tensor("scale").view(blocks.of_scales)));
  const std::optional<Traced> zero_points = blocks.zero_points(call);
  return clamp(zero_points ? steps + *zero_points : steps, least, most).to(dtype).view(call.self().shape());
}

Results dequantize_affine(Call& call) {
  const Blocks blocks(call);
  const DType dtype = call.get_or("output_dtype", DType::kFloat32);
  return dequantized(call.self().view(blocks.split), call.tensor("scale").view(blocks.of_scales),
                     blocks.zero_points(call), dtype)
      .view(call.self().shape())
      .to(dtype);
}

/// Quantizes each row to int8 over its own range, and dequantizes it again.
Results round_rows(Call& call) {
  const Traced x = call.self();
  check(x.dtype() == DType::kFloat32 && x.rank() >= 1 && x.size(-1) > 1, "cannot round the rows of {}",
        x.type().to_string());
  const int64_t least = call.get<int64_t>("quant_min");
  const int64_t most = call.get<int64_t>("quant_max");
  check(least >= INT8_MIN && least < most && most <= INT8_MAX, "cannot quantize to the range {} to {}", least, most);
  check(call.number("eps") >= FLT_MIN && call.number("eps") <= 1, "cannot take {} as its smallest scale",
        call.number("eps"));
  return call.keep_whole([&] {
    const auto [low, high] = range_of(x, {x.rank() - 1});
    const Traced scale = clamp((high - low) / (most - least), call["eps"]);
    const Traced zero_point = clamp(least - nearest_whole(low / scale), least, most);
    return (clamp(nearest_whole(x * reciprocal(scale)) + zero_point, least, most) - zero_point) * scale;
  });
}

Results multiply_bytes(Call& call) {
  return expect_integers(call.self())
      .to(DType::kInt32)
      .call("aten.mm.default", {expect_integers(call.tensor("mat2")).to(DType::kInt32)});
}

// ---- PT2E ----

Results choose_per_token(Call& call) {
  check(call.get<DType>("dtype") == DType::kInt8, "takes only int8");
  Traced largest = abs(expect_float(call.self())).call("aten.amax.default", {-1, true});
  if (largest.dtype() == DType::kFloat16) largest = largest.widened();
  return ValueIds{(clamp(largest, 1e-5) / 127).to(DType::kFloat64),
                  full(call.builder(), largest.shape(), 0, DType::kInt64)};
}

Results choose_per_token_asymmetric(Call& call) {
  const auto [low, high] = range_of(expect_float(call.self()), {-1});
  const Traced scale = clamp((high - low) / 255, double{FLT_EPSILON});
  const Traced below = low / scale;
  const Traced above = high / scale;
  const Traced zero_point = where((below + -128) + (above + 127) > 0, -128 - below, 127 - above);
  return ValueIds{scale.to(DType::kFloat64), clamp(nearest_whole(zero_point), -128, 127).to(DType::kInt64)};
}

Traced quantized_rows(Call& call, Traced rows, Traced scales, Traced zero_points) {
  check(is_integer(call.get<DType>("dtype")), "cannot quantize to {}", call.get<DType>("dtype"));
  // The export records float64 for scales that PyTorch holds in float32 as it runs.
  const bool narrows = scales.dtype() == DType::kFloat64 && rows.dtype() != DType::kFloat64;
  const Traced steps = expect_float(rows) * reciprocal(narrows ? scales.to(DType::kFloat32) : scales);
  return clamp(nearest_whole(steps + zero_points), call["quant_min"], call["quant_max"]).to(call.get<DType>("dtype"));
}

Results quantize_per_token(Call& call) {
  return quantized_rows(call, call.self(), call.tensor("scales"), call.tensor("zero_points"));
}

/// Scales in float64 come from float32 ones, so a product in float32 rounds to the same.
Traced dequantized_rows(Traced rows, Traced scales, const std::optional<Traced>& zero_points, DType dtype) {
  const DType wide = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  return dequantized(rows, scales.to(wide), zero_points, wide).to(dtype);
}

Results dequantize_per_token(Call& call) {
  return dequantized_rows(call.self(), call.tensor("scales"), call.tensor("zero_points"),
                          call.get_or("output_dtype", DType::kFloat32));
}

/// With a row for each group.
Traced in_groups(Traced x, int64_t group_size) {
  check(x.rank() > 0 && group_size > 0, "needs groups of a positive size");
  return x.view({-1, std::min(group_size, x.size(-1))});
}

Traced as_column(Traced x) { return x.view({-1, 1}); }

Results quantize_per_group(Call& call) {
  return quantized_rows(call, in_groups(call.self(), call.get<int64_t>("group_size")), as_column(call.tensor("scales")),
                        as_column(call.tensor("zero_points")))
      .view(call.self().shape());
}

Traced dequantized_groups(Traced integers, int64_t group_size, Traced scales, std::optional<Traced> zero_points,
                          DType dtype) {
  if (zero_points) zero_points = as_column(*zero_points);
  return dequantized_rows(in_groups(integers, group_size), as_column(scales), zero_points, dtype)
      .view(integers.shape());
}

Results dequantize_per_group(Call& call) {
  return dequantized_groups(call.self(), call.get<int64_t>("group_size"), call.tensor("scales"),
                            call.optional_tensor("zero_points"), call.get_or("output_dtype", DType::kFloat32));
}

/// The unsigned fields of so many bits in each byte, from the lowest up, along a new last dim. In float32.
Traced fields_of(Traced bytes, int bits) {
  ValueIds fields;
  Traced rest = bytes.to(DType::kFloat32);
  for (int done = bits; done < 8; done += bits) {
    const Traced higher = floor(rest * (1.0 / (1 << bits)));
    fields.push_back(rest - higher * (1 << bits));
    rest = higher;
  }
  fields.push_back(rest);
  return stack(bytes.builder(), fields, -1);
}

/// ExecuTorch's. Narrow numbers are stored with half their range added, and of two 4-bit ones the first lies higher.
template <int Bits>
Results packed_embedding(Call& call) {
  const Traced indices = call.tensor("indices");
  const Traced table = call.self();
  const Traced scales = call.tensor("weight_scales");
  check(table.rank() == 2 && scales.rank() > 0 && !scales.is_empty() && (Bits == 8 || table.dtype() == DType::kUInt8),
        "cannot read the table {}", table.type().to_string());
  const auto rows_of = [&](Traced x) {
    return x.view({table.size(0), -1}).call("aten.embedding.default", {flat(indices)});
  };
  Traced rows = rows_of(table);
  if (Bits < 8) {
    Traced fields = fields_of(rows, Bits);
    if (Bits == 4) fields = fields.call("aten.flip.default", {Ints{2}});
    rows = (fields - (1 << (Bits - 1))).to(DType::kInt8).view({rows.size(0), table.size(1) * 8 / Bits});
  }
  std::optional<Traced> zero_points = call.optional_tensor("weight_zero_points");
  if (zero_points) zero_points = rows_of(*zero_points);
  const int64_t groups = scales.rank() == 2 ? scales.size(1) : 1;
  return dequantized_groups(rows, rows.size(1) / groups, rows_of(scales), zero_points,
                            call.has("dtype") ? call.get<DType>("dtype") : scales.dtype())
      .view(joined(indices.shape(), {rows.size(1)}));
}

// ---- Ours ----

Results unpack_int4(Call& call) {
  const Traced bytes = call.self();
  check(bytes.dtype() == DType::kUInt8 && bytes.rank() > 0, "cannot unpack {}", bytes.type().to_string());
  return call.keep_whole([&] {
    const Traced fields = fields_of(bytes, 4);
    Shape shape = bytes.shape();
    shape.back() *= 2;
    return (fields - floor(fields * 0.125) * 16).view(shape).to(DType::kInt8);
  });
}

void check_quantized_linear(Call& call, int64_t columns, int64_t depth) {
  const Traced input = call.self();
  const Traced scales = call.tensor("scales");
  const DType dtype = call.get<DType>("dtype");
  const auto is_narrow_float = [](DType given) { return is_float(given) && given != DType::kFloat64; };
  check(input.rank() > 0 && input.size(-1) == depth && is_float(dtype) &&
            (input.dtype() == dtype || input.dtype() == DType::kInt8 || input.dtype() == DType::kUInt8),
        "the input {} does not fit", input.type().to_string());
  check(is_narrow_float(scales.dtype()) && scales.rank() == 2 && scales.size(0) == columns && scales.size(1) > 0 &&
            depth > 0 && depth % scales.size(1) == 0,
        "the scales {} do not fit", scales.type().to_string());
  const auto check_optional = [&](const char* name, const auto& fits) {
    if (call.has(name))
      check(fits(call.tensor(name)), "its {} {} do not fit", name, call.tensor(name).type().to_string());
  };
  const auto is_by_row = [&](Traced list) {
    return is_integer(input.dtype()) &&
           (list.shape() == Shape{1} || list.shape() == Shape{element_count(input.shape()) / depth});
  };
  check_optional("bias", [&](Traced bias) { return bias.type() == TensorType{dtype, {columns}}; });
  check_optional("zero_points", [&](Traced x) { return x.type() == TensorType{DType::kInt8, scales.shape()}; });
  check_optional("input_scales", [&](Traced x) { return is_by_row(x) && is_narrow_float(x.dtype()); });
  check_optional("input_zero_points", [&](Traced x) { return is_by_row(x) && x.dtype() == input.dtype(); });
}

Results quantized_linear(Call& call) {
  const Traced weight = call.tensor("weight");
  const bool is_packed = weight.dtype() == DType::kUInt8;
  check(weight.rank() == 2 && (is_packed || weight.dtype() == DType::kInt8), "cannot multiply by {}",
        weight.type().to_string());
  const int64_t columns = weight.size(0);
  const int64_t depth = weight.size(1) * (is_packed ? 2 : 1);
  check_quantized_linear(call, columns, depth);
  const DType dtype = call.get<DType>("dtype");
  return call.keep_whole([&] {
    const Traced scales = call.tensor("scales");
    const Traced real = dequantized_groups(is_packed ? weight.call(kUnpackInt4) : weight, depth / scales.size(1),
                                           scales, call.optional_tensor("zero_points"), dtype);
    Traced input = call.self();
    if (is_integer(input.dtype())) {
      input = input.view({-1, depth}).to(DType::kFloat32);
      if (call.has("input_zero_points")) input = input - as_column(call.tensor("input_zero_points"));
      if (call.has("input_scales")) input = input * as_column(call.tensor("input_scales"));
      input = input.view(call.self().shape()).to(dtype);
    }
    return input.call("aten.linear.default", {real, call["bias"]});
  });
}

}  // namespace

std::vector<Row> compression_operators() {
  constexpr const char* kChoose = "Tensor input, ScalarType dtype";
  constexpr const char* kEmbedding =
      "Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, int weight_quant_min, int weight_quant_max, "
      "Tensor indices, ScalarType? dtype=None";
  return {
      {kSpelling, "torchao.choose_qparams_affine.default",
       "Tensor input, str mapping_type, int[] block_size, ScalarType target_dtype, Scalar? quant_min=None, "
       "Scalar? quant_max=None, float? eps=None, ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, "
       "bool keepdim=False",
       choose_affine},
      {kSpelling, "torchao.quantize_affine.default",
       "Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, ScalarType output_dtype, "
       "Scalar? quant_min=None, Scalar? quant_max=None",
       quantize_affine},
      {kSpelling, "torchao.dequantize_affine.default",
       "Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, ScalarType input_dtype, "
       "Scalar? quant_min=None, Scalar? quant_max=None, ScalarType? output_dtype=None",
       dequantize_affine},
      {kSpelling, "aten._int_mm.default", "Tensor self, Tensor mat2", multiply_bytes},

      {kSpelling, "quantized_decomposed.choose_qparams_per_token.default", kChoose, choose_per_token},
      {kSpelling, "quantized_decomposed.choose_qparams_per_token_asymmetric.default", kChoose,
       choose_per_token_asymmetric},
      {kSpelling, "quantized_decomposed.quantize_per_token.default",
       "Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType dtype",
       quantize_per_token},
      {kSpelling, "quantized_decomposed.dequantize_per_token.default",
       "Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType dtype, "
       "ScalarType? output_dtype=None",
       dequantize_per_token},
      {kSpelling, "quantized_decomposed.quantize_per_channel_group.default",
       "Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType dtype, "
       "int group_size=128",
       quantize_per_group},
      {kSpelling, "quantized_decomposed.dequantize_per_channel_group.default",
       "Tensor input, Tensor scales, Tensor? zero_points, int quant_min, int quant_max, ScalarType dtype, "
       "int group_size=128, ScalarType? output_dtype=None",
       dequantize_per_group},
      {kSpelling, "quantized_decomposed.embedding_byte.default", kEmbedding, packed_embedding<8>},
      {kSpelling, "quantized_decomposed.embedding_byte.dtype", kEmbedding, packed_embedding<8>},
      {kSpelling, "quantized_decomposed.embedding_4bit.default", kEmbedding, packed_embedding<4>},
      {kSpelling, "quantized_decomposed.embedding_4bit.dtype", kEmbedding, packed_embedding<4>},
      {kSpelling, "quantized_decomposed.embedding_2bit.default", kEmbedding, packed_embedding<2>},
      {kSpelling, "quantized_decomposed.embedding_2bit.dtype", kEmbedding, packed_embedding<2>},

      {kComposite,
       "ferrule.round_rows.default",
       "Tensor self, int quant_min, int quant_max, float eps",
       round_rows,
       {.opset = 2}},
      {kComposite, "ferrule.unpack_int4.default", "Tensor self", unpack_int4, {.opset = 2}},
      {kComposite,
       "ferrule.quantized_linear.default",
       "Tensor input, Tensor weight, Tensor? bias, Tensor scales, Tensor? zero_points, Tensor? input_scales, "
       "Tensor? input_zero_points, ScalarType dtype",
       quantized_linear,
       {.product = Product{0, 1, 2, 0}, .opset = 2}},
  };
}

}  // namespace ferrule::core
