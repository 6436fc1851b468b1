#include "host/compiler/lowering.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/data/check.hpp"
#include "host/backends/abi_call.hpp"
#include "host/compiler/partition.hpp"

namespace ferrule::host {
namespace {

using core::check;
using core::ValueId;

std::vector<Vertex> dependencies_of(const Placement& placement) {
  std::vector<Vertex> vertices;
  std::unordered_map<ValueId, size_t> producers;
  for (const Step& step : placement.steps) {
    Vertex vertex{step.backend, {}};
    for (const size_t node : step.claim.nodes) {
      for_each_input(placement.graph.nodes[node], [&](ValueId input) {
        if (const auto found = producers.find(input); found != producers.end())
          vertex.dependencies.push_back(found->second);
      });
    }
    for (const ValueId output : placement.graph.nodes[step.claim.nodes.back()].outputs)
      producers[output] = vertices.size();
    vertices.push_back(std::move(vertex));
  }
  return vertices;
}

/// Runs a plugin's function that writes to a sink, and returns what it wrote.
template <class Write>
core::Buffer collect(const Write& write) {
  std::vector<std::byte> bytes;
  const auto append = [](const FerruleSink* sink, const void* data, uint64_t size) noexcept -> FerruleStatus {
    try {
      auto& all = *static_cast<std::vector<std::byte>*>(sink->host_data);
      all.insert(all.end(), static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + size);
      return FERRULE_OK;
    } catch (const std::exception&) {
      return FERRULE_FAILED;
    }
  };
  const FerruleSink sink{sizeof(sink), 0, &bytes, append};
  ErrorSlot error;
  error.throw_unless_ok(write(&sink, error.abi()));
  return core::Buffer::copy_of(bytes);
}

FerrulePayload abi_of(const core::Payload& payload) {
  return {sizeof(FerrulePayload), payload.version, payload.bytes.data(), payload.bytes.size()};
}

void check_is_runnable(const Executable& executable) {
  check(executable.abi().run != nullptr, "it supplied nothing to run");
  check(executable.abi().scratch_size <= core::kMaxElements, "it asks for {} bytes of scratch memory",
        executable.abi().scratch_size);
}

}  // namespace

core::Lowering arrange(Placement placement, const Candidates& candidates) {
  const std::vector<std::vector<size_t>> groups = partition(dependencies_of(placement));
  std::deque<core::Node> pool = std::exchange(placement.graph.nodes, {});
  core::Lowering lowering{std::move(placement.graph), {}, {}, {}};
  for (const std::vector<size_t>& group : groups) {
    const Backend& backend = *candidates.backends[placement.steps[group.front()].backend];
    std::vector<core::NodeRange> steps;
    for (const size_t step : group) {
      const auto begin = static_cast<uint32_t>(lowering.graph.nodes.size());
      for (const size_t node : placement.steps[step].claim.nodes) {
        lowering.graph.nodes.push_back(std::move(pool[node]));
        lowering.declines.push_back(std::move(placement.declines[node]));
      }
      steps.push_back({begin, static_cast<uint32_t>(lowering.graph.nodes.size())});
    }
    lowering.partitions.push_back(
        {backend.name(), backend.info().version, backend.compile_time_options(), std::move(steps), {}});
  }
  remove_unused_values(lowering.graph);
  return lowering;
}

Border Lowerer::border_of(core::NodeRange nodes) const {
  Border border;
  std::unordered_set<ValueId> seen;
  for (size_t node = nodes.begin; node < nodes.end; ++node) {
    for_each_input(graph_.nodes[node], [&](ValueId input) {
      if (seen.insert(input).second) (graph_[input].constant ? border.constants : border.inputs).push_back(input);
    });
    for (const ValueId output : graph_.nodes[node].outputs) {
      seen.insert(output);
      const auto users = users_.of(output);
      if (users_.is_result(output) || (!users.empty() && users.back() >= nodes.end)) border.outputs.push_back(output);
    }
  }
  return border;
}

Claim Lowerer::revisit(const Backend& backend, core::NodeRange step, void* builder,
                       FerruleExecutable* executable) const {
  return core::in_context(graph_.describe(graph_.nodes[step.begin]), [&] {
    const auto is_in_step = [&](size_t node) { return node >= step.begin && node < step.end; };
    Claim claim = visit(backend, {graph_, users_, step.begin, is_in_step, builder, executable});
    check(claim.refusal.empty(), "{}", claim.refusal);
    check(claim.nodes.size() == step.end - step.begin && std::ranges::is_sorted(claim.nodes),
          "its visitor claims other nodes than before");
    const auto check_order = [&](ValueId id) {
      const core::Value& value = graph_[id];
      check(same_layout(value.type.shape, value.order, claim.orders.at(id)),
            "its visitor wants {} in another order than before", value.name);
    };
    std::ranges::for_each(claim.inputs, check_order);
    std::ranges::for_each(graph_.nodes[step.end - 1].outputs, check_order);
    return claim;
  });
}

/// A plugin that packs a constant for one of its uses may read it as it is for another, so only a sole use counts.
core::ValueIds Lowerer::unreleased_constants(const Backend& backend, core::NodeRange nodes) const {
  core::ValueIds constants;
  std::set<const void*> released = backend.take_released();
  for (size_t node = nodes.begin; node < nodes.end; ++node) {
    for_each_input(graph_.nodes[node], [&](ValueId input) {
      const std::optional<core::Buffer>& constant = graph_[input].constant;
      if (constant && released.erase(constant->data()) == 0) constants.push_back(input);
    });
  }
  return constants;
}

Task Lowerer::prepare_step(const Backend& backend, core::NodeRange step) const {
  backend.take_released();
  auto executable = std::make_shared<Executable>();
  Claim claim = revisit(backend, step, nullptr, &executable->abi());
  core::in_context(graph_.describe(graph_.nodes[step.begin]), [&] { check_is_runnable(*executable); });
  return {&backend,
          step,
          std::move(claim.inputs),
          graph_.nodes[step.end - 1].outputs,
          std::move(claim.reuses),
          std::move(executable),
          unreleased_constants(backend, step)};
}

core::Payload Lowerer::write_payload(const Backend& backend, const core::Partition& partition) const {
  const std::optional<FerruleGraphCompiler>& compiler = backend.compiler();
  if (!compiler) core::fail("only its executor is installed");
  AbiGraph abi_graph(graph_);
  ErrorSlot error;
  void* created = nullptr;
  error.throw_unless_ok(compiler->begin_partition(
      backend.abi().state, abi_graph.partition(border_of(partition.nodes())), &created, error.abi()));
  check(created != nullptr, "it made no builder");
  const std::unique_ptr<void, void (*)(void*)> builder(created, compiler->destroy_builder);
  for (const core::NodeRange step : partition.steps) revisit(backend, step, builder.get(), nullptr);
  return {compiler->payload_version, collect([&](const FerruleSink* sink, FerruleError* failure) {
            return compiler->finish_partition(builder.get(), sink, failure);
          })};
}

Task Lowerer::load_payload(const Backend& backend, core::NodeRange nodes, const core::Payload& payload) const {
  const std::optional<FerruleGraphExecutor>& executor = backend.executor();
  if (!executor || backend.info().execution == Execution::kElsewhere) {
    core::fail("it can compile here but not execute; run the program on its device, or name other backends");
  }
  backend.take_released();
  Border border = border_of(nodes);
  AbiGraph abi_graph(graph_);
  const FerrulePayload abi_payload = abi_of(payload);
  auto executable = std::make_shared<Executable>();
  ErrorSlot error;
  const FerruleStatus status =
      executor->load(backend.abi().state, abi_graph.partition(border), &abi_payload, &executable->abi(), error.abi());
  if (status != FERRULE_OK) executable->abi() = {};
  if (status == FERRULE_INCOMPATIBLE) throw Incompatible(error.message());
  error.throw_unless_ok(status);
  check_is_runnable(*executable);
  return {&backend,
          nodes,
          std::move(border.inputs),
          std::move(border.outputs),
          {},
          std::move(executable),
          unreleased_constants(backend, nodes)};
}

core::Buffer Lowerer::extract_payload(const Backend& backend, core::NodeRange nodes,
                                      const core::Payload& payload) const {
  const std::optional<FerruleGraphCompiler>& compiler = backend.compiler();
  if (!compiler) core::fail("only its executor is installed");
  if (compiler->extract == nullptr) return payload.bytes;
  AbiGraph abi_graph(graph_);
  const FerrulePayload abi_payload = abi_of(payload);
  return collect([&](const FerruleSink* sink, FerruleError* error) {
    return compiler->extract(backend.abi().state, abi_graph.partition(border_of(nodes)), &abi_payload, sink, error);
  });
}

}  // namespace ferrule::host
