// The operands and types of each operator.
#include <algorithm>
#include <map>
#include <string_view>

#include "format/rules.hpp"

namespace ferrule::tosa {
namespace {

using enum Type;
using Signatures = std::vector<Signature>;

struct Form {
  /// A letter for each input: the signature's input (i), result (r) or weight (w) type; BOOL (b), INT8 (8), INT32 (x)
  /// or SHAPE (s); or a multiplier (m). A star stands for any number of inputs.
  std::string_view operands;
  Signatures signatures;
};

Signatures operator+(Signatures left, const Signatures& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Signatures same(const std::vector<Type>& types) {
  Signatures signatures;
  for (const Type type : types) signatures.push_back({type, type});
  return signatures;
}

Signatures between(const std::vector<Type>& inputs, const std::vector<Type>& results) {
  Signatures signatures;
  for (const Type input : inputs) {
    for (const Type result : results) signatures.push_back({input, result});
  }
  return signatures;
}

const std::map<Op, Form>& forms() {
  static const std::map<Op, Form> table = [] {
    const std::vector float_types{FP32, FP16, BF16};
    const std::vector integer_types{INT8, INT16, INT32};
    const Signatures floats = same(float_types);
    const Signatures integers = same(integer_types);
    const Signatures narrow = floats + same({INT8, INT16});
    const Signatures wide = floats + same({INT32});
    const Signatures all = floats + integers + same({BOOL});
    const Signatures casts = between({BOOL}, integer_types) + between(integer_types, {BOOL, FP32, FP16, BF16}) +
                             between(float_types, integer_types) + between({FP32}, {FP16, BF16}) +
                             between({FP16, BF16}, {FP32}) + between({INT8}, {INT16, INT32}) +
                             between({INT16}, {INT8, INT32}) + between({INT32}, {INT8, INT16});
    const std::vector<std::pair<std::vector<Op>, Form>> rows{
        {{Op::CONV2D, Op::CONV3D, Op::DEPTHWISE_CONV2D, Op::TRANSPOSE_CONV2D},
         {"iwriw",
          {{FP32, FP32, FP32},
           {FP16, FP16, FP16},
           {BF16, BF16, BF16},
           {INT8, INT32, INT8},
           {INT8, INT32, INT4},
           {INT16, INT48, INT8}}}},
        {{Op::MATMUL},
         {"iiii", between(float_types, {FP32}) + Signatures{{FP16, FP16}, {INT8, INT32}, {INT16, INT48}}}},
        {{Op::ARGMAX}, {"i", between({FP32, FP16, BF16, INT8, INT16}, {INT32})}},
        {{Op::AVG_POOL2D}, {"iii", narrow}},
        {{Op::MAX_POOL2D, Op::CLAMP}, {"i", narrow}},
        {{Op::ERF, Op::SIGMOID, Op::TANH, Op::CEIL, Op::FLOOR, Op::COS, Op::SIN, Op::EXP, Op::LOG, Op::RECIPROCAL,
          Op::RSQRT, Op::REDUCE_PRODUCT},
         {"i", floats}},
        {{Op::ADD, Op::SUB, Op::MAXIMUM, Op::MINIMUM}, {"ii", wide}},
        {{Op::MUL}, {"ii8", floats + between(integer_types, {INT32})}},
        {{Op::POW}, {"ii", floats}},
        {{Op::INTDIV}, {"ii", same({INT32})}},
        {{Op::ARITHMETIC_RIGHT_SHIFT, Op::LOGICAL_LEFT_SHIFT, Op::LOGICAL_RIGHT_SHIFT, Op::BITWISE_AND, Op::BITWISE_OR,
          Op::BITWISE_XOR},
         {"ii", integers}},
        {{Op::LOGICAL_AND, Op::LOGICAL_OR, Op::LOGICAL_XOR}, {"ii", same({BOOL})}},
        {{Op::LOGICAL_NOT, Op::REDUCE_ALL, Op::REDUCE_ANY}, {"i", same({BOOL})}},
        {{Op::TABLE}, {"ii", {{INT8, INT8}, {INT16, INT32}}}},
        {{Op::ABS, Op::REDUCE_SUM}, {"i", wide}},
        {{Op::BITWISE_NOT}, {"i", integers}},
        {{Op::CLZ}, {"i", same({INT32})}},
        {{Op::NEGATE}, {"iii", floats + integers}},
        {{Op::SELECT}, {"bii", all}},
        {{Op::EQUAL, Op::GREATER, Op::GREATER_EQUAL}, {"ii", between({FP32, FP16, BF16, INT32}, {BOOL})}},
        {{Op::REDUCE_MAX, Op::REDUCE_MIN}, {"i", floats + integers}},
        {{Op::CONCAT}, {"*", all}},
        {{Op::PAD}, {"isi", all}},
        {{Op::RESHAPE, Op::TILE}, {"is", all}},
        {{Op::REVERSE, Op::TRANSPOSE}, {"i", all}},
        {{Op::SLICE}, {"iss", all}},
        {{Op::GATHER}, {"ix", floats + integers}},
        {{Op::SCATTER}, {"ixi", floats + integers}},
        {{Op::RESIZE}, {"isss", narrow + Signatures{{INT8, INT32}, {INT16, INT48}}}},
        {{Op::CAST}, {"i", casts}},
        {{Op::RESCALE}, {"im8ir", between({INT8, INT16, INT32, INT48}, integer_types)}},
        {{Op::IDENTITY}, {"i", all + same({INT4, INT48})}},
        {{Op::CONST, Op::CONST_SHAPE, Op::CUSTOM}, {"", {}}},
    };
    std::map<Op, Form> by_operator;
    for (const auto& [operators, form] : rows) {
      for (const Op op : operators) by_operator.emplace(op, form);
    }
    return by_operator;
  }();
  return table;
}

Type type_for(char letter, const Signature& signature, const Attributes& attributes) {
  switch (letter) {
    case 'r': return signature.result;
    case 'w': return signature.weight;
    case 'b': return BOOL;
    case '8': return INT8;
    case 'x': return INT32;
    case 's': return SHAPE;
    case 'm': return attributes.scale32 ? INT32 : INT16;
    default: return signature.input;
  }
}

}  // namespace

void check_is_known(Op op) {
  rule(forms().contains(op), "is in neither the INT nor the FP profile of TOSA 1.0, and is not supported");
}

Signature signature_of(const Graph& graph, const Operation& operation, Type result) {
  const auto& [operands, signatures] = forms().at(operation.op);
  const size_t count = operation.inputs.size();
  if (operands == "*") {
    rule(count >= 1 && count <= kLongestList, "needs 1 to ", kLongestList, " inputs, not ", count);
  } else {
    rule(count == operands.size(), "needs ", operands.size(), operands.size() == 1 ? " input" : " inputs", ", not ",
         count);
  }
  for (const Signature& signature : signatures) {
    bool fits = result == UNKNOWN || result == signature.result;
    for (size_t index = 0; index < count && fits; ++index) {
      const char letter = operands[std::min(index, operands.size() - 1)];
      fits = graph.tensors[operation.inputs[index]].type == type_for(letter, signature, operation.attributes);
    }
    if (fits) return signature;
  }
  std::string types;
  for (const TensorId input : operation.inputs)
    types += (types.empty() ? "" : ", ") + name_of(graph.tensors[input].type);
  throw Error("has no form that takes " + types + (result == UNKNOWN ? "" : " and gives " + name_of(result)));
}

}  // namespace ferrule::tosa
