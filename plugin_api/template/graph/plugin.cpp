// The acme backend, which compiles each partition into a list of instructions, and later loads and runs that list.
#include <cstdint>
#include <ferrule/plugin.hpp>
#include <vector>

namespace {

using ferrule::DType;
using namespace ferrule::plugin;

constexpr uint32_t kPayloadVersion = 1;  // Raise it when the format changes: the host then compiles old models again.

enum class Code : uint32_t { kRelu, kAdd, kCount };

// The operands are the host's ids of values, which are the same when the payload is loaded.
struct Instruction {
  Code code;
  uint32_t left;
  uint32_t right;
  uint32_t result;
  uint32_t count;
  uint32_t debug_handle;
};

// A dry run gets a builder that is thrown away, so the visitors need not tell the two apart.
struct Builder : GraphBuilder<> {
  void add(Code code, Value left, Value right, Value result) {
    require(result.element_count() <= UINT32_MAX, "the tensor is too large");
    instructions.push_back(
        {code, left.id(), right.id(), result.id(), static_cast<uint32_t>(result.element_count()), debug_handle()});
  }

  std::vector<std::byte> finish() override { return payload_of(instructions); }

  std::vector<Instruction> instructions;
};

void visit_relu(Builder& builder, const Node& node) {
  builder.add(Code::kRelu, node.value("self"), node.value("self"), node.output());
}

void visit_add(Builder& builder, const Node& node) {
  // A decline leaves the node to the next backend, and `ferrule explain` shows the reason.
  require(node.value("self").shape() == node.value("other").shape(), "it cannot broadcast");
  builder.add(Code::kAdd, node.value("self"), node.value("other"), node.output());
}

void execute(const Instruction& instruction, const float* x, const float* y, float* result) {
  for (uint32_t at = 0; at < instruction.count; ++at) {
    if (instruction.code == Code::kRelu) result[at] = x[at] < 0 ? 0 : x[at];
    if (instruction.code == Code::kAdd) result[at] = x[at] + y[at];
  }
}

// The payload comes from a file. The table checks each id and size in it, and finds room for the values in between.
Executable load(Host host, const Partition& partition, const Payload& payload) {
  check_version(payload, kPayloadVersion, "acme");
  const auto instructions = records_of<Instruction>(payload);
  BufferTable buffers(host, partition);
  for (const Instruction& instruction : instructions) {
    check_payload(instruction.code < Code::kCount, "it has an unknown instruction");
    buffers.read(instruction.left, DType::kFloat32, instruction.count);
    buffers.read(instruction.right, DType::kFloat32, instruction.count);
    buffers.write(instruction.result, DType::kFloat32, instruction.count, /*overwritable=*/instruction.left);
  }
  buffers.finish();
  return buffers.executable([instructions, buffers](const Call& call) {
    for (const Instruction& instruction : instructions) {
      const auto at = [&](uint32_t id) { return buffers.pointer<float>(call, id); };
      call.timing(instruction.debug_handle,
                  [&] { execute(instruction, at(instruction.left), at(instruction.right), at(instruction.result)); });
    }
  });
}

Backend create(Host host, const Options& /*options*/) {
  const Builders<Builder> builders;
  Backend backend;
  backend.flags = FERRULE_PROPAGATES_NAN;
  backend.visitors = {
      {"aten.relu.default", {DType::kFloat32}, builders.visitor(visit_relu)},
      {"aten.add.Tensor", {DType::kFloat32}, builders.visitor(visit_add)},
  };
  backend.payload_version = kPayloadVersion;
  backend.begin_partition = builders;
  backend.load = [host](const Partition& partition, const Payload& payload) { return load(host, partition, payload); };
  return backend;
}

}  // namespace

FERRULE_PLUGIN("acme", "0.1.0", create)
