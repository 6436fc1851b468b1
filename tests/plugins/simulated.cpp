// The simulated accelerator of the device template, taught every operator. The macros NAME and KIND give the plugin's
// name and default kind.
//
//   kind=step   queues the reference backend's own kernels
//   kind=graph  compiles additions and products, which it may do in place, and views
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "../../plugin_api/template/device/accelerator.hpp"

namespace {

using ferrule::DType;
using namespace ferrule::plugin;
using simulation::Accelerator;
using simulation::Queue;

template <class Body>
void call_reference(const Body& body) {
  std::array<char, 512> message{};
  FerruleError error{sizeof(error), sizeof(message), message.data(), 0, 0};
  const FerruleStatus status = body(&error);
  require(status != FERRULE_DECLINED, message.data());
  if (status != FERRULE_OK) throw ferrule::Error(message.data());
}

/// Shares a struct that the reference plugin fills, and calls its `destroy` in the end.
template <class Struct>
std::shared_ptr<Struct> make_owned() {
  const auto destroy = [](Struct* made) {
    if (made->destroy != nullptr) made->destroy(made->state);
    delete made;
  };
  std::shared_ptr<Struct> made(new Struct{}, destroy);
  made->struct_size = sizeof(Struct);
  return made;
}

/// An operand of queued work. One in host memory is an input that was copied when it was queued, or an output.
struct Operand {
  void* in(Accelerator& device) {
    return !staged.empty() ? staged.data() : is_on_host ? region.buffer : device.at<std::byte>(region, 0);
  }

  DeviceRegion region;
  bool is_on_host = false;
  std::vector<std::byte> staged{};
};

struct Step {
  std::shared_ptr<FerruleExecutable> executable = make_owned<FerruleExecutable>();
  uint32_t debug_handle = 0;
  size_t host_input = SIZE_MAX;
  size_t host_input_bytes = 0;
  bool has_host_output = false;

  Kernel make_kernel() const {
    void* made = nullptr;
    call_reference([&](FerruleError* error) { return executable->create_context(executable->state, &made, error); });
    return [step = *this, context = std::shared_ptr<void>(made, executable->destroy_context)](const Call& call) {
      std::vector<Operand> operands;
      for (size_t index = 0; index < call.abi()->input_count; ++index) {
        Operand& operand = operands.emplace_back(Operand{call.input_region(index), index == step.host_input});
        if (operand.is_on_host)
          operand.staged.assign(call.input<std::byte>(index), call.input<std::byte>(index) + step.host_input_bytes);
      }
      operands.push_back({call.output_region(), step.has_host_output});
      call.queue<Queue>().launch(step.debug_handle, [step, context, operands](Accelerator& device) mutable {
        std::vector<void*> addresses;
        addresses.reserve(operands.size());
        for (Operand& operand : operands) addresses.push_back(operand.in(device));
        FerruleCall inner{};
        inner.struct_size = sizeof(inner);
        inner.inputs = addresses.data();
        inner.outputs = &addresses.back();
        call_reference([&](FerruleError* error) {
          return step.executable->run(step.executable->state, context.get(), &inner, error);
        });
      });
    };
  }
};

void visit_step(const FerruleOperator* row, bool keeps_indices_on_host, Visit& visit, const Node& node) {
  Step step;
  step.debug_handle = node.debug_handle();
  FerruleVisit inner = *visit.abi();
  inner.executable = visit.is_dry_run() ? nullptr : step.executable.get();
  call_reference([&](FerruleError* error) { return row->visit(row, &inner, node.abi(), error); });
  if (node.target() == "aten.view.default") visit.declare_view(node.output(), node.value("self"));
  if (keeps_indices_on_host && node.target() == "aten.index_select.default" &&
      node.value("index") != node.value("self")) {
    visit.keep_on_host(node.value("index"));
    step.host_input = visit.index_of(node.value("index"));
    step.host_input_bytes = node.value("index").byte_count();
  }
  step.has_host_output = keeps_indices_on_host && node.target() == "aten.argmax.default";
  if (step.has_host_output) visit.keep_on_host(node.output());
  visit.run(Executable{[step] { return step.make_kernel(); }});
}

void add_steps(Backend& backend, Host host, const Options& options) {
  void* const library = dlopen(PLUGINS "/libferrule_reference.so", RTLD_NOW);
  auto* const entry = reinterpret_cast<decltype(&ferrule_plugin_entry)>(dlsym(library, "ferrule_plugin_entry"));
  const auto reference = make_owned<FerruleBackend>();
  call_reference([&](FerruleError* error) { return entry(1, 1)->create(host.abi(), nullptr, reference.get(), error); });
  for (const FerruleOperator* row : std::span(reference->operators, reference->operator_count)) {
    if (options.at("without").find(row->target) != std::string::npos) continue;
    ferrule::DTypeSet dtypes;
    dtypes.bits = row->dtypes;
    backend.visitors.push_back({row->target, dtypes,
                                [reference, row, on_host = options.at("indices") == "host"](
                                    Visit& visit, const Node& node) { visit_step(row, on_host, visit, node); }});
  }
}

enum class Code : uint32_t { kAdd, kMultiply, kView };

struct Instruction {
  Code code;
  uint32_t left;
  uint32_t right;
  uint32_t result;
  uint32_t count;
  uint32_t debug_handle;
};

struct Builder : GraphBuilder<> {
  std::vector<std::byte> finish() override { return payload_of(instructions); }

  std::vector<Instruction> instructions;
};

void add_instruction(Builder& builder, const Node& node) {
  const bool is_view = node.target() == "aten.view.default";
  const Value other = node.value(is_view ? "self" : "other");
  require(node.value("self").shape() == other.shape(), "it cannot broadcast");
  const Code arithmetic = node.target() == "aten.mul.Tensor" ? Code::kMultiply : Code::kAdd;
  builder.instructions.push_back({is_view ? Code::kView : arithmetic, node.value("self").id(), other.id(),
                                  node.output().id(), static_cast<uint32_t>(node.output().element_count()),
                                  node.debug_handle()});
}

Executable load(Host host, const DeviceMemory* memory, const Partition& partition, const Payload& payload) {
  const auto instructions = records_of<Instruction>(payload);
  BufferTable buffers(host, partition, memory);
  for (const Instruction& next : instructions) {
    if (next.code == Code::kView) {
      buffers.view(next.result, next.left, DType::kFloat32, count_of({next.count}));
      continue;
    }
    buffers.read(next.left, DType::kFloat32, next.count);
    buffers.read(next.right, DType::kFloat32, next.count);
    buffers.write(next.result, DType::kFloat32, next.count, next.left);
  }
  buffers.finish();
  return buffers.executable([instructions, buffers](const Call& call) {
    for (const Instruction& next : instructions) {
      if (next.code == Code::kView) {
        const DeviceRegion from = buffers.region(call, next.left);
        const DeviceRegion to = buffers.region(call, next.result);
        if (from != to) call.queue().copy(from, to, next.count * sizeof(float));
        continue;
      }
      const std::array regions{buffers.region(call, next.left), buffers.region(call, next.right),
                               buffers.region(call, next.result)};
      call.queue<Queue>().launch(next.debug_handle, [next, regions](Accelerator& device) {
        const auto at = [&](size_t operand) { return device.at<float>(regions[operand], next.count); };
        std::transform(at(0), at(0) + next.count, at(1), at(2),
                       [&](float x, float y) { return next.code == Code::kMultiply ? x * y : x + y; });
      });
    }
  });
}

Backend create(Host host, const Options& options) {
  static auto* const large = new Accelerator({.alignment = 256});
  static auto* const small = [] {
    auto* made = new Accelerator({.alignment = 128, .dlpack_index = 1, .largest_buffer = 1 << 16});
    made->capacity = 1 << 20;
    return made;
  }();
  Backend backend{
      .device = "simulated accelerator", .flags = FERRULE_PROPAGATES_NAN, .execution = FERRULE_EXECUTES_EMULATED};
  backend.memory = options.at("memory") == "small" ? small : large;
  if (options.at("kind") == "step") {
    add_steps(backend, host, options);
    return backend;
  }
  const Builders<Builder> builders;
  for (const char* target : {"aten.add.Tensor", "aten.mul.Tensor", "aten.view.default"})
    backend.visitors.push_back({target, {DType::kFloat32}, builders.visitor(add_instruction)});
  backend.begin_partition = builders;
  backend.load = [host, memory = backend.memory](const Partition& partition, const Payload& payload) {
    return load(host, memory, partition, payload);
  };
  return backend;
}

}  // namespace

FERRULE_PLUGIN(NAME, "1", create,
               {{"kind", KIND, "step or graph"},
                {"without", "", "the targets to leave out"},
                {"indices", "device", "host to take an index, and give that of a maximum, in host memory"},
                {"memory", "large", "small for 1 MiB in buffers of up to 64 KiB"}})
