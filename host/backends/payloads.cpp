#include "host/backends/payloads.hpp"

#include <memory>
#include <vector>

#include "core/data/check.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/backends/visit.hpp"

namespace ferrule::host {
namespace {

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

const FerruleGraphCompiler& compiler_of(const Backend& backend) {
  const std::optional<FerruleGraphCompiler>& compiler = backend.compiler();
  if (!compiler) core::fail("only its executor is installed");
  return *compiler;
}

}  // namespace

core::Payload write_payload(const Backend& backend, const core::Uses& uses, const core::Partition& partition) {
  const FerruleGraphCompiler& compiler = compiler_of(backend);
  AbiGraph abi_graph(uses.graph(), backend.abi_memory());
  ErrorSlot error;
  void* created = nullptr;
  error.throw_unless_ok(compiler.begin_partition(
      backend.abi().state, abi_graph.partition(border_of(uses, partition.nodes())), &created, error.abi()));
  core::check(created != nullptr, "it made no builder");
  const std::unique_ptr<void, void (*)(void*)> builder(created, compiler.destroy_builder);
  for (const core::NodeRange step : partition.steps) revisit(backend, uses, step, builder.get(), nullptr);
  return {compiler.payload_version, collect([&](const FerruleSink* sink, FerruleError* failure) {
            return compiler.finish_partition(builder.get(), sink, failure);
          })};
}

ExtractedPayload extract_payload(const Backend& backend, const core::Uses& uses, core::NodeRange nodes,
                                 const core::Payload& payload) {
  const FerruleGraphCompiler& compiler = compiler_of(backend);
  if (compiler.extract == nullptr) return {payload.bytes, false};
  AbiGraph abi_graph(uses.graph(), backend.abi_memory());
  const FerrulePayload abi_payload = abi_of(payload);
  const auto extract = [&](const FerruleSink* sink, FerruleError* error) {
    return compiler.extract(backend.abi().state, abi_graph.partition(border_of(uses, nodes)), &abi_payload, sink,
                            error);
  };
  return {collect(extract), true};
}

}  // namespace ferrule::host
