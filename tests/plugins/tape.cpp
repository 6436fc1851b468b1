#include "tape.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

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

struct Writer : plugin::GraphBuilder<> {
  explicit Writer(std::string named_fault) : fault(std::move(named_fault)) {}

  void add(uint32_t operation, Value left, Value right, Value result) {
    instructions.push_back(
        {operation, left.id(), right.id(), result.id(), static_cast<uint64_t>(left.element_count())});
  }

  std::vector<std::byte> finish() override {
    if (fault == "lowering") throw Error("the tape ran out");
    for (size_t index = 0; index < instructions.size(); ++index) {
      const bool follows_mul = index > 0 && instructions[index - 1].operation == kMul;
      if (instructions[index].operation == kTanh && (fault == "tanh" || (fault == "tanh_after_mul" && follows_mul)))
        instructions[index].operation = kSigmoid;
    }
    return plugin::payload_of(instructions);
  }

  std::string fault;
  std::vector<Instruction> instructions;
};

void visit_operation(Writer& writer, const plugin::Node& node, uint32_t operation, bool reverses_dims) {
  const Value left = node.value("self");
  const Value right = operation < 2 ? node.value("other") : left;
  plugin::require(left.shape() == right.shape(), "it cannot broadcast");
  if (node.target() == "aten.clamp.default")
    plugin::require(node.number_or("min", 1.0) == 0 && !node.has("max"), "it clamps only at zero");
  DimOrder order = contiguous_order(left.rank());
  if (reverses_dims) std::ranges::reverse(order);
  writer.visit().take(left, order);
  writer.visit().take(right, order);
  writer.visit().give(node.output(), order);
  writer.add(operation, left, right, node.output());
}

void visit_chain(Writer& writer, const plugin::Node& tanh) {
  visit_operation(writer, tanh, kTanh, false);
  const auto next = writer.visit().sole_user(tanh.output());
  if (next && next->target() == "aten.add.Tensor" && next->value("self").shape() == next->value("other").shape() &&
      writer.visit().claim(*next))
    writer.add(0, next->value("self"), next->value("other"), next->output());
}

plugin::Executable load(plugin::Host host, const plugin::Partition& partition, const plugin::Payload& payload) {
  const auto instructions = plugin::records_of<Instruction>(payload);
  plugin::BufferTable buffers(host, partition);
  for (const auto& [operation, left, right, result, count] : instructions) {
    plugin::check_payload(operation < kOperations.size(), "the tape is torn");
    buffers.read(left, DType::kFloat32, count);
    buffers.read(right, DType::kFloat32, count);
    buffers.write(result, DType::kFloat32, count);
  }
  buffers.finish();
  return buffers.executable([instructions, buffers](const plugin::Call& call) {
    const auto at = [&](uint32_t id) { return buffers.pointer<float>(call, id); };
    for (const auto& [operation, left, right, result, count] : instructions)
      std::transform(at(left), at(left) + count, at(right), at(result), kOperations.at(operation).compute);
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

plugin::Backend create(plugin::Host host, const plugin::Options& options) {
  const plugin::Builders<Writer> writers(options.at("fault"));
  plugin::Backend backend{.execution = FERRULE_EXECUTES_EMULATED};
  for (uint32_t index = 0; index < kOperations.size(); ++index) {
    if (options.at("operations").find(kOperations[index].name) == std::string::npos) continue;
    const auto visitor = [index, reverses = options.at("order") == "reversed"](Writer& writer,
                                                                               const plugin::Node& node) {
      visit_operation(writer, node, index, reverses);
    };
    backend.visitors.push_back({kOperations[index].target, {DType::kFloat32}, writers.visitor(visitor)});
    if (index == kTanh && options.at("claims") == "yes") backend.visitors.back().visit = writers.visitor(visit_chain);
  }
  backend.payload_version = static_cast<uint32_t>(std::stoul(options.at("version")));
  backend.begin_partition = writers;
  backend.delegate.id = "TapeBackend";
  backend.load = [host, version = backend.payload_version](const plugin::Partition& partition,
                                                           const plugin::Payload& payload) {
    if (payload.version != version)
      throw plugin::Incompatible(plugin::concatenate("it cannot read version ", payload.version));
    return load(host, partition, payload);
  };
  return backend;
}

}  // namespace ferrule::tape
