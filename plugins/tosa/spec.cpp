#include "spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>

namespace ferrule::tosa {
namespace {

struct Token {
  std::string_view name;
  std::string_view profile{};  ///< that it extends, if only one
};

/// Some are accepted and ignored, so that ExecuTorch's target strings work unchanged.
constexpr std::array<Token, 14> kTokens{{{"INT"},
                                         {"FP"},
                                         {"8k"},
                                         {"int16", "INT"},
                                         {"int4", "INT"},
                                         {"u55", "INT"},
                                         {"doubleround", "INT"},
                                         {"inexactround", "INT"},
                                         {"bf16", "FP"},
                                         {"fp8e4m3", "FP"},
                                         {"fp8e5m2", "FP"},
                                         {"fft", "FP"},
                                         {"var"},
                                         {"cf"}}};

bool is_among(Op op, std::initializer_list<Op> operators) { return std::ranges::count(operators, op) > 0; }

bool equal_but_for_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right,
                            [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

std::string u55_lack(Op op, const Signature& types) {
  if (is_among(op, {Op::BITWISE_AND, Op::BITWISE_OR, Op::BITWISE_XOR, Op::BITWISE_NOT, Op::EQUAL, Op::GREATER,
                    Op::GREATER_EQUAL, Op::GATHER, Op::SCATTER, Op::SELECT, Op::REVERSE, Op::RESIZE})) {
    return "the Ethos-U55 has no " + name_of(op);
  }
  if (types.input == Type::BOOL || types.result == Type::BOOL) return "the Ethos-U55 has no bool tensors";
  const bool is_too_wide = types.input == Type::INT32
                               ? is_among(op, {Op::CAST, Op::REDUCE_MAX, Op::REDUCE_MIN})
                               : types.input == Type::INT16 && is_among(op, {Op::MATMUL, Op::ARGMAX});
  return is_too_wide ? "the Ethos-U55 has no " + name_of(op) + " of " + name_of(types.input) : "";
}

}  // namespace

Spec::Spec(std::string_view text) {
  const auto check = [&](bool holds, const auto&... cause) { rule(holds, "tosa.spec '", text, "' ", cause...); };
  std::istringstream parts{std::string(text)};
  const auto next = [&](std::string& part) {
    std::string padded;
    if (!std::getline(parts, padded, '+')) return false;
    part = padded.substr(std::min(padded.find_first_not_of(' '), padded.size()));
    part.erase(part.find_last_not_of(' ') + 1);
    return true;
  };
  std::string part;
  next(part);
  const auto is_version = [&](std::string_view version) { return equal_but_for_case(part, version); };
  check(std::ranges::any_of(std::array{"TOSA-1.0", "TOSA-1.0.0", "TOSA-1.0.1", "TOSA-1.0.2"}, is_version),
        "must start with TOSA-1.0, the only version supported, as in TOSA-1.0+INT+int16");
  while (next(part)) {
    const auto* token =
        std::ranges::find_if(kTokens, [&](const Token& known) { return equal_but_for_case(known.name, part); });
    std::string names;
    for (const Token& known : kTokens) names += fmt::format(" +{}", known.name);
    check(token != kTokens.end(), "has the unknown part '", part, "'; there are", names);
    tokens_.emplace(token->name);
  }
  check(has("INT") || has("FP"), "needs a profile: add +INT or +FP");
  for (const auto& [name, profile] : kTokens)
    check(!has(name) || profile.empty() || has(profile), "has +", name, ", which needs +", profile);
  check(!has("u55") || !has("FP"), "has +u55 and +FP, but the Ethos-U55 has no floats");
}

std::string Spec::lack_of(Type type, std::string_view profile, std::string_view extension) const {
  const bool lacks_extension = !extension.empty() && !has(extension);
  if (has(profile) && !lacks_extension) return "";
  const std::string_view dtype = ferrule::name_of(dtype_of(type));
  if (has("u55") && profile == "FP")
    return fmt::format("{} needs the FP profile, which the Ethos-U55 lacks; quantize the model", dtype);
  if (!lacks_extension) return fmt::format("{0} needs the {1} profile; add +{1} to tosa.spec", dtype, profile);
  if (has(profile)) return fmt::format("{0} needs the {1} extension; add +{1} to tosa.spec", dtype, extension);
  return fmt::format("{0} needs the {1} profile and the {2} extension; add +{1}+{2} to tosa.spec", dtype, profile,
                     extension);
}

std::string Spec::lack(Op op, const Signature& types) const {
  for (const Type type : {types.input, types.result}) {
    std::string missing = is_float(type) ? lack_of(type, "FP", type == Type::BF16 ? "bf16" : "") : "";
    if (!missing.empty()) return missing;
  }
  if (std::string missing = has("u55") ? u55_lack(op, types) : ""; !missing.empty()) return missing;

  const bool is_in_both_profiles =
      op == Op::IDENTITY || (types.input == Type::INT32 && is_among(op, {Op::ADD, Op::SUB, Op::MUL}));
  const Type type = types.input == Type::BOOL ? types.result : types.input;
  if (is_float(types.input) || is_float(types.result) || type == Type::BOOL || is_in_both_profiles) return "";
  const bool is_extended = types.input == Type::INT48 || types.result == Type::INT48 ||
                           (type == Type::INT16 && is_among(op, {Op::ARGMAX, Op::AVG_POOL2D, Op::MAX_POOL2D, Op::CLAMP,
                                                                 Op::CONCAT, Op::TABLE, Op::RESIZE}));
  return is_extended ? lack_for_activations(Type::INT16) : lack_of(type, "INT");
}

std::string Spec::lack_for_activations(Type type) const {
  return lack_of(type, "INT", type == Type::INT16 ? "int16" : "");
}

bool Spec::moves_as_floats(Op op, Type type) const {
  return !has("INT") && (type == Type::INT8 || type == Type::INT16) &&
         is_among(op, {Op::RESHAPE, Op::TRANSPOSE, Op::SLICE, Op::TILE});
}

void Spec::check_limits(const Graph& graph, const Operation& operation) const {
  if (!has("u55")) return;
  const Attributes& given = operation.attributes;
  const auto check = [](bool holds, const char* limit) { rule(holds, "the Ethos-U55 ", limit); };
  if (operation.op == Op::ARGMAX) {
    const Ints& shape = graph.tensors[operation.inputs[0]].shape;
    check(given.axis == std::ssize(shape) - 1 && shape.back() <= 127,
          "finds an index only along the innermost dim, of at most 127");
    check(shape.size() <= 3 || element_count(std::span(shape).first(shape.size() - 3)) == 1,
          "finds an index only in a batch of one");
  }
  if (operation.op == Op::TRANSPOSE) {
    const Ints& shape = graph.tensors[operation.inputs[0]].shape;
    check(std::ranges::all_of(shape, [](int64_t size) { return size <= 65536; }), "transposes no dim above 65536");
  }
  if (given.stride.empty()) return;
  check(std::ranges::max(graph.tensors[operation.inputs[0]].shape) <= 65536, "takes no dim above 65536");
  const bool is_padded = std::ranges::max(given.pad) > 0;
  if (!given.kernel.empty()) {
    check(given.kernel[0] <= 256 && given.kernel[0] * given.kernel[1] <= 65536,
          "pools at most 256 rows and 65536 elements");
    check(operation.op == Op::MAX_POOL2D || !is_padded || std::ranges::max(given.kernel) <= 8,
          "averages at most 8 by 8 with padding");
    return;
  }
  const Tensor& weight = graph.tensors[operation.inputs[1]];
  const size_t first = operation.op == Op::DEPTHWISE_CONV2D ? 0 : weight.shape.size() - 3;
  check(weight.is_constant, "convolves only with constant weights");
  check(weight.shape[first] <= 64 && weight.shape[first] * weight.shape[first + 1] <= 4096,
        "takes a kernel of at most 64 rows and 4096 taps");
  if (operation.op == Op::TRANSPOSE_CONV2D) {
    const bool is_row = graph.tensors[operation.inputs[0]].shape[1] == 1 && weight.shape[1] == 1;
    check(given.stride[1] <= 2 && (given.stride[0] == given.stride[1] || (is_row && given.stride[0] == 1)),
          "transposes convolutions only with a stride of 1 or 2");
  }
}

}  // namespace ferrule::tosa
