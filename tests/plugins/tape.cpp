#include "tape.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

namespace ferrule::tape {
namespace {

using plugin::Value;

struct Operation {
  const char* name;
  const char* target;
  float (*compute)(float, float);
};

constexpr std::array<Operation, 5> kOperations{{
    {"add", "aten.add.Tensor", [](float x, float y) { return x + y; }},
    {"mul", "aten.mul.Tensor", [](float x, float y) { return x * y; }},
    {"clamp", "aten.clamp.default", [](float x, float) { return std::max(x, 0.0F); }},
    {"tanh", "aten.tanh.default", [](float x, float) { return std::tanh(x); }},
    {"sigmoid", "aten.sigmoid.default", [](float x, float) { return 1 / (1 + std::exp(-x)); }},
}};

constexpr uint32_t kMul = 1;
constexpr uint32_t kTanh = 3;
constexpr uint32_t kSigmoid = 4;

/// The operands are value ids.
struct Instruction {
  uint32_t operation;
  uint32_t left;
  uint32_t right;
  uint32_t result;
  uint64_t count;
};

/// The payload is the number of instructions, then the instructions.
struct Writer : plugin::PayloadBuilder {
  std::vector<std::byte> finish() override {
    if (fault == "lowering") throw Error("the tape ran out");
    for (size_t index = 0; index < instructions.size(); ++index) {
      const bool follows_mul = index > 0 && instructions[index - 1].operation == kMul;
      if (instructions[index].operation == kTanh && (fault == "tanh" || (fault == "tanh_after_mul" && follows_mul)))
        instructions[index].operation = kSigmoid;
    }
    const uint64_t count = instructions.size();
    std::vector<std::byte> bytes(sizeof(count) + count * sizeof(Instruction));
    std::memcpy(bytes.data(), &count, sizeof(count));
    std::memcpy(bytes.data() + sizeof(count), instructions.data(), count * sizeof(Instruction));
    return bytes;
  }

  std::string fault;
  std::vector<Instruction> instructions;
};

void visit_operation(plugin::Visit& visit, const plugin::Node& node, uint32_t operation, bool reverses_dims) {
  const Value left = node.value("self");
  const Value right = operation < 2 ? node.value("other") : left;
  plugin::require(left.shape() == right.shape(), "it cannot broadcast");
  if (node.target() == "aten.clamp.default")
    plugin::require(node.number_or("min", 1.0) == 0 && !node.has("max"), "it clamps only at zero");
  DimOrder order = contiguous_order(left.rank());
  if (reverses_dims) std::ranges::reverse(order);
  visit.take(left, order);
  visit.take(right, order);
  visit.give(node.output(), order);
  if (visit.is_dry_run()) return;
  visit.builder<Writer>().instructions.push_back(
      {operation, left.id(), right.id(), node.output().id(), static_cast<uint64_t>(left.element_count())});
}

std::vector<Instruction> decode(std::span<const std::byte> bytes) {
  uint64_t count = 0;
  if (bytes.size() >= sizeof(count)) std::memcpy(&count, bytes.data(), sizeof(count));
  if (bytes.size() != sizeof(count) + count * sizeof(Instruction)) throw Error("the tape is torn");
  std::vector<Instruction> instructions(count);
  std::memcpy(instructions.data(), bytes.data() + sizeof(count), count * sizeof(Instruction));
  return instructions;
}

void visit_chain(plugin::Visit& visit, const plugin::Node& tanh) {
  visit_operation(visit, tanh, kTanh, false);
  const auto next = visit.sole_user(tanh.output());
  if (!next || next->target() != "aten.add.Tensor" || !visit.claim(*next) || visit.is_dry_run()) return;
  visit.builder<Writer>().instructions.push_back({0, next->value("self").id(), next->value("other").id(),
                                                  next->output().id(),
                                                  static_cast<uint64_t>(tanh.output().element_count())});
}

plugin::Executable load(const plugin::Partition& partition, const plugin::Payload& payload) {
  const auto ids_of = [](const std::vector<Value>& values) {
    std::vector<uint32_t> ids(values.size());
    std::ranges::transform(values, ids.begin(), &Value::id);
    return ids;
  };
  std::map<uint32_t, const float*> addresses;
  for (const Value constant : partition.constants) addresses[constant.id()] = constant.constant<float>();
  return plugin::Executable::of([addresses, instructions = decode(payload.bytes), inputs = ids_of(partition.inputs),
                                 outputs = ids_of(partition.outputs)](const plugin::Call& call) mutable {
    for (size_t index = 0; index < inputs.size(); ++index) addresses[inputs[index]] = call.input<float>(index);
    std::map<uint32_t, std::vector<float>> results;
    for (const auto& [operation, left, right, id, count] : instructions) {
      std::vector<float>& result = results[id];
      result.resize(count);
      std::transform(addresses.at(left), addresses.at(left) + count, addresses.at(right), result.begin(),
                     kOperations.at(operation).compute);
      addresses[id] = result.data();
    }
    for (size_t index = 0; index < outputs.size(); ++index)
      std::ranges::copy(results.at(outputs[index]), call.output<float>(index));
  });
}

}  // namespace

std::vector<plugin::Option> options() {
  return {{"operations", "add+mul+clamp+tanh+sigmoid", "the operations to declare"},
          {"order", "plain", "plain, or reversed to want the dims the other way round"},
          {"claims", "no", "yes to claim an add behind a tanh"},
          {"fault", "none", "lowering to fail then, or tanh or tanh_after_mul to get that wrong"},
          {"version", "1", "the only payload version to write and read", FERRULE_OPTION_LOAD_TIME}};
}

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& options) {
  plugin::Backend backend{.execution = FERRULE_EXECUTES_EMULATED};
  for (uint32_t index = 0; index < kOperations.size(); ++index) {
    if (options.at("operations").find(kOperations[index].name) == std::string::npos) continue;
    const auto visitor = [index, reverses = options.at("order") == "reversed"](plugin::Visit& visit,
                                                                               const plugin::Node& node) {
      visit_operation(visit, node, index, reverses);
    };
    backend.visitors.push_back({kOperations[index].target, {DType::kFloat32}, visitor});
    if (index == kTanh && options.at("claims") == "yes") backend.visitors.back().visit = visit_chain;
  }
  backend.payload_version = static_cast<uint32_t>(std::stoul(options.at("version")));
  backend.begin_partition = [fault = options.at("fault")](const plugin::Partition&) {
    auto writer = std::make_unique<Writer>();
    writer->fault = fault;
    return writer;
  };
  backend.load = [version = backend.payload_version](const plugin::Partition& partition,
                                                     const plugin::Payload& payload) {
    if (payload.version != version)
      throw plugin::Incompatible(plugin::concatenate("it cannot read version ", payload.version));
    return load(partition, payload);
  };
  return backend;
}

}  // namespace ferrule::tape
