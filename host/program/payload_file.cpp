#include "host/program/payload_file.hpp"

#include <utility>
#include <vector>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/custom_operators.hpp"

namespace ferrule::host {
namespace {

struct Signature {
  using Ports = std::vector<std::pair<std::string, core::TensorType>>;

  template <Ports Signature::* Side>
  static void add(const FerruleSignature* abi, const char* name, FerruleDType dtype, uint32_t rank,
                  const int64_t* shape) noexcept {
    (static_cast<Signature*>(abi->host_data)->*Side)
        .push_back({text_or_empty(name), {static_cast<DType>(dtype), {shape, shape + rank}}});
  }

  Ports inputs;
  Ports outputs;
};

core::Graph graph_of(const Signature& signature, const core::Operator& op) {
  core::Graph graph;
  graph.origins.add({"payload", op.name, ""});
  for (const auto& [name, type] : signature.inputs) {
    core::check(is_dtype(static_cast<int64_t>(type.dtype)), "the input {} has an unknown dtype", name);
    graph.inputs.push_back(graph.add_value(name, type));
  }
  core::Ints results;
  for (const auto& [name, type] : signature.outputs) {
    results.insert(results.end(), {static_cast<int64_t>(type.dtype), std::ssize(type.shape)});
    results.insert(results.end(), type.shape.begin(), type.shape.end());
  }
  graph.outputs = core::Builder(graph, 0, "payload").call(op, {graph.inputs, results});
  for (size_t index = 0; index < graph.outputs.size(); ++index)
    graph[graph.outputs[index]].name = signature.outputs[index].first;
  return graph;
}

}  // namespace

std::optional<core::Model> read_payload_file(const core::Buffer& file, const Registry& registry) {
  for (const Registry::Entry& entry : registry.open_all()) {
    if (!entry.defaults.is_graph_backend) continue;
    const DefaultBackend defaults(entry.library);
    const FerruleBackend& abi = defaults.backend.abi();
    const void* extension =
        abi.extension == nullptr ? nullptr : abi.extension(abi.state, FERRULE_EXTENSION_FILE_READER);
    if (extension == nullptr) continue;
    const FerruleFileReader reader = read_struct(*static_cast<const FerruleFileReader*>(extension));
    if (reader.read == nullptr) continue;

    Signature signature;
    const FerruleSignature sink{sizeof(sink), 0, &signature, Signature::add<&Signature::inputs>,
                                Signature::add<&Signature::outputs>};
    const FerrulePayload payload{sizeof(payload), reader.payload_version, file.data(), file.size()};
    ErrorSlot error;
    const FerruleStatus status = reader.read(abi.state, &payload, &sink, error.abi());
    if (status == FERRULE_DECLINED) continue;
    error.throw_unless_ok(status);

    file.keep({&file, 1});  // It has no checksums by which to watch it.
    const std::string& backend = entry.library.name;
    core::Model model;
    model.graph = graph_of(signature, *find_operator(kPayloadFile, registry.custom_operators()));
    const core::Partition partition{
        backend, entry.library.version, {}, {{0, 1}}, core::Payload{payload.version, file.aligned()}};
    model.lowerings.push_back({model.graph, {partition}, {{}}, {backend}});
    if (!signature.inputs.empty()) model.sample_problem = fmt::format("a {} file holds none", backend);
    return model;
  }
  return {};
}

}  // namespace ferrule::host
