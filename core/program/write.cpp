#include <algorithm>
#include <utility>

#include "core/data/atomic_file.hpp"
#include "core/program/program_file.hpp"
#include "core/program/writer.hpp"

namespace ferrule::core {
namespace {

Offset<frl::Node> add_node(Writer& writer, const Node& node) {
  const auto arguments = writer.builder.CreateVector(writer.add_all(node.arguments));
  const auto outputs = writer.builder.CreateVector(Writer::numbers_of(node.outputs));
  return frl::CreateNode(writer.builder, writer.add(node.op->name), arguments, outputs, node.debug_handle,
                         node.is_quantized);
}

Offset<frl::Graph> add_graph(Writer& writer, const Graph& graph) {
  const auto values = writer.add_all(graph.values);
  const auto nodes = Writer::add_each(graph.nodes, [&](const Node& node) { return add_node(writer, node); });
  const auto inputs = Writer::numbers_of(graph.inputs);
  const auto outputs = Writer::numbers_of(graph.outputs);
  const auto states = Writer::add_each(graph.states, [&](const State& state) {
    return frl::CreateState(writer.builder, static_cast<uint32_t>(state.input), static_cast<uint32_t>(state.output),
                            writer.segment_of(state.initial));
  });
  const auto origins = writer.add(graph.origins);
  const auto checks = writer.add_all(graph.checks);
  const auto writes = Writer::add_each(graph.input_writes, [](InputWrite write) {
    return frl::InputWrite(write.input, static_cast<uint32_t>(write.value));
  });
  return frl::CreateGraphDirect(writer.builder, &values, &nodes, &inputs, &outputs, &states, &origins, &writes,
                                &checks);
}

Offset<frl::Partition> add_partition(Writer& writer, const Partition& partition) {
  std::vector<Offset<frl::Option>> options;
  options.reserve(partition.options.size());
  for (const auto& [key, value] : partition.options)
    options.push_back(frl::CreateOptionDirect(writer.builder, key.c_str(), value.c_str()));
  const auto steps =
      Writer::add_each(partition.steps, [](NodeRange step) { return frl::NodeRange(step.begin, step.end); });
  const auto& payload = partition.payload;
  return frl::CreatePartitionDirect(writer.builder, partition.backend.c_str(), partition.plugin_version.c_str(),
                                    &options, &steps, payload ? writer.segment_of(payload->bytes) : -1,
                                    payload ? payload->version : 0);
}

Offset<frl::Lowering> add_lowering(Writer& writer, const Lowering& lowering) {
  const auto graph = add_graph(writer, lowering.graph);
  const auto partitions = Writer::add_each(
      lowering.partitions, [&](const Partition& partition) { return add_partition(writer, partition); });
  std::vector<Offset<frl::Decline>> declines;
  for (uint32_t node = 0; node < lowering.declines.size(); ++node) {
    for (const auto& [backend, reason] : lowering.declines[node]) {
      const auto name = writer.add(backend);
      declines.push_back(frl::CreateDecline(writer.builder, node, name, writer.add(reason)));
    }
  }
  const auto named_backends = writer.add_all(lowering.named_backends);
  const auto pins = Writer::add_each(lowering.pins, [&](const Pin& pin) {
    return frl::CreateOptionDirect(writer.builder, pin.subject.c_str(), pin.backend.c_str());
  });
  return frl::CreateLoweringDirect(writer.builder, graph, &partitions, &declines, &named_backends, &pins,
                                   lowering.stage, &lowering.symbols);
}

void add_model(Writer& writer, const Model& model) {
  const auto flow = model.flow ? add_flow(writer, *model.flow) : 0;
  const auto graph = model.flow ? add_graph(writer, {}) : add_graph(writer, model.graph);
  const auto lowerings =
      Writer::add_each(model.lowerings, [&](const Lowering& lowering) { return add_lowering(writer, lowering); });
  const auto generic = model.generic ? add_generic_graph(writer, *model.generic) : 0;
  std::vector<frl::KnownConstant> known;
  for (const auto& [digest, bytes] : model.known_constants) {
    if (const std::optional<int32_t> segment = writer.find_segment(bytes))
      known.emplace_back(digest[0], digest[1], *segment);
  }
  const auto samples =
      Writer::add_each(model.samples, [&](const Tensor& sample) { return writer.segment_of(sample.buffer); });
  writer.builder.Finish(frl::CreateProgramDirect(writer.builder, &writer.segments, graph, &lowerings, &samples,
                                                 model.sample_problem.c_str(), 0, model.signature.c_str(), generic,
                                                 &known, &writer.blank_sizes, flow, &model.complex_inputs,
                                                 &model.complex_outputs));
}

}  // namespace

void write_program(const Model& model, const std::function<void(Parts)>& sink) {
  Writer writer;
  add_model(writer, model);

  static constexpr std::array<std::byte, FERRULE_ALIGNMENT> kZeros{};
  const auto padding_after = [](size_t size) { return std::span(kZeros).first(aligned_size(size) - size); };
  const auto table = std::as_bytes(std::span(writer.builder.GetBufferPointer(), writer.builder.GetSize()));
  ProgramHeader header{{}, ProgramHeader::kVersion, checksum(table), table.size(), 0};
  std::ranges::copy(ProgramHeader::kMagic, header.magic.begin());
  std::vector<std::span<const std::byte>> parts{std::as_bytes(std::span(&header, 1)), table,
                                                padding_after(sizeof(header) + table.size())};
  for (const Buffer& segment : writer.contents)
    parts.insert(parts.end(), {segment.bytes(), padding_after(segment.size())});
  parts.emplace_back(kZeros);  // The last segment needs readable bytes behind it too.
  for (const auto& part : parts) header.file_size += part.size();
  sink(parts);
}

void write_program(const std::filesystem::path& path, const Model& model) {
  write_program(model, [&](Parts parts) { write_atomically(path, parts); });
}

}  // namespace ferrule::core
