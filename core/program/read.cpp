#include <cstring>
#include <utility>

#include "core/generic/flow_examples.hpp"
#include "core/passes/passes.hpp"
#include "core/program/program_file.hpp"
#include "core/program/reader.hpp"

namespace ferrule::core {
namespace {

Node read_node(Reader& reader, const frl::Node& stored) {
  Node node{&reader.operator_of(stored.target()),
            {},
            reader.list_of<ValueId>(stored.outputs()),
            stored.debug_handle(),
            stored.is_quantized()};
  for (const frl::Argument* argument : *stored.arguments()) node.arguments.push_back(reader.read(*argument));
  return node;
}

Graph read_graph(Reader& reader, const frl::Graph& stored) {
  check_graph_size(stored.nodes()->size(), stored.values()->size());
  Graph graph;
  for (const frl::Value* value : *stored.values()) graph.values.push_back(reader.read(*value));
  for (const frl::Node* node : *stored.nodes()) graph.nodes.push_back(read_node(reader, *node));
  graph.inputs = reader.list_of<ValueId>(stored.inputs());
  graph.outputs = reader.list_of<ValueId>(stored.outputs());
  for (const frl::State* state : *stored.states())
    graph.states.push_back(
        {ValueId{state->input()}, ValueId{state->output()}, reader.segment(state->initial_segment())});
  graph.origins = reader.read(*stored.origins());
  for (const frl::InputWrite write : reader.list_of(stored.input_writes()))
    graph.input_writes.push_back({write.input(), ValueId{write.value()}});
  graph.checks = reader.read_checks(stored.checks());
  in_context(kDamaged, [&] { validate(graph); });
  return graph;
}

Partition read_partition(Reader& reader, const frl::Partition& stored, uint32_t& next_node) {
  Partition partition{reader.text_of(stored.backend()), reader.text_of(stored.plugin_version()), {}, {}, {}};
  for (const frl::Option* option : *stored.options())
    partition.options[reader.text_of(option->key())] = reader.text_of(option->value());
  for (const frl::NodeRange step : reader.list_of(stored.steps())) {
    check(step.begin() == next_node && step.end() > next_node, "{}: the steps are out of order", kDamaged);
    partition.steps.push_back({step.begin(), step.end()});
    next_node = step.end();
  }
  check(!partition.steps.empty(), "{}: a partition is empty", kDamaged);
  if (stored.payload_segment() != -1)
    partition.payload = {stored.payload_version(), reader.segment(stored.payload_segment())};
  return partition;
}

Lowering read_lowering(Reader& reader, const frl::Lowering& stored) {
  Lowering lowering{read_graph(reader, *stored.graph()), {}, {}, {}};
  for (const flatbuffers::String* name : *stored.named_backends())
    lowering.named_backends.push_back(reader.text_of(name));
  if (stored.pins() != nullptr) {
    for (const frl::Option* pin : *stored.pins())
      lowering.pins.push_back({reader.text_of(pin->key()), reader.text_of(pin->value())});
  }
  lowering.stage = stored.stage();
  if (stored.symbols() != nullptr) lowering.symbols = reader.list_of(stored.symbols());
  const size_t node_count = lowering.graph.nodes.size();
  uint32_t next = 0;
  for (const frl::Partition* partition : *stored.partitions())
    lowering.partitions.push_back(read_partition(reader, *partition, next));
  check(next == node_count, "{}: the partitions do not cover the graph", kDamaged);
  lowering.declines.resize(node_count);
  for (const frl::Decline* decline : *stored.declines()) {
    check(decline->node() < node_count, "{}: there is no node {}", kDamaged, decline->node());
    lowering.declines[decline->node()].push_back(
        {reader.text_of(decline->backend()), reader.text_of(decline->reason())});
  }
  return lowering;
}

std::vector<Tensor> read_samples(Reader& reader, const frl::Program& program, const Graph& graph) {
  std::vector<Tensor> samples;
  const auto stored = reader.list_of(program.sample_segments());
  check(stored.size() == (program.sample_problem()->size() == 0 ? graph.inputs.size() : 0),
        "{}: the samples do not fit", kDamaged);
  for (const int32_t index : stored) {
    const TensorType& type = graph[graph.inputs[samples.size()]].type;
    samples.push_back({type, reader.segment(index).slice(0, type.byte_count())});
  }
  return samples;
}

bool fits_model(const Lowering& lowering, const Model& model) {
  if (!model.flow) return lowering.stage == 0 && lowering.symbols.empty() && model.has_border_of(lowering.graph);
  if (lowering.stage >= model.flow->stages.size()) return false;
  const auto& [stage, symbols] = model.flow->stages[lowering.stage];
  return lowering.graph.inputs.size() == stage.inputs.size() && lowering.graph.outputs.size() == stage.outputs.size() &&
         lowering.symbols.size() == symbols.size() && lowering.graph.input_writes.empty();
}

std::vector<uint32_t> read_places(Reader& reader, const flatbuffers::Vector<uint32_t>* stored, size_t count) {
  const std::vector<uint32_t> places = stored == nullptr ? std::vector<uint32_t>() : reader.list_of(stored);
  check(std::ranges::all_of(places, [&](uint32_t place) { return place < count; }), "{}: a tensor is missing",
        kDamaged);
  return places;
}

ProgramHeader header_of(const Buffer& file) {
  ProgramHeader header{};
  std::memcpy(&header, file.slice(0, sizeof(header)).data(), sizeof(header));
  return header;
}

/// Checks the header and the FlatBuffer, and returns that.
Buffer table_of(const Buffer& file) {
  const ProgramHeader header = header_of(file);
  check(header.version >= 1 && header.version <= ProgramHeader::kVersion,
        "the program file is damaged or has format version {}; this Ferrule reads versions 1 to {}", header.version,
        ProgramHeader::kVersion);
  check(file.size() >= header.file_size, "the program file is damaged or truncated: it has {} of its {} bytes",
        file.size(), header.file_size);
  check(file.size() == header.file_size && header.size <= file.size() - sizeof(header), "{}: its sizes do not add up",
        kDamaged);

  const Buffer table = file.slice(sizeof(header), header.size);
  file.keep({&table, 1});  // Its offsets are trusted once they are verified.
  check(table.size() < FLATBUFFERS_MAX_BUFFER_SIZE && checksum(table.bytes()) == header.checksum,
        "{}: its graph fails the checksum", kDamaged);
  const auto size = static_cast<flatbuffers::uoffset_t>(table.size());
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(table.data()), size, /*max_depth=*/16,
                                 /*max_tables=*/size / 4);
  check(frl::VerifyProgramBuffer(verifier), "{}: its graph is malformed", kDamaged);
  return table;
}

}  // namespace

bool is_program_file(const Buffer& file) { return file.text().starts_with(ProgramHeader::kMagic); }

ProgramNeeds needs_of_program(const Buffer& file) {
  const frl::Program& program = *frl::GetProgram(table_of(file).data());
  const auto name_of = [](const flatbuffers::String* text) {
    return std::string_view(text->data(), std::min<size_t>(text->size(), kMaxNameSize));
  };
  ProgramNeeds needs;
  for (const frl::Node* node : *program.graph()->nodes()) needs.operators.insert(name_of(node->target()));
  const auto add_operators = [&](const frl::GenericGraph& graph) {
    for (const frl::GenericNode* node : *graph.nodes()) {
      if (node->target() != nullptr) needs.operators.insert(name_of(node->target()));
    }
  };
  if (program.generic() != nullptr) add_operators(*program.generic());
  if (program.flow() != nullptr) {
    for (const frl::Stage* stage : *program.flow()->stages()) add_operators(*stage->graph());
  }
  for (const frl::Lowering* lowering : *program.lowerings()) {
    for (const frl::Partition* partition : *lowering->partitions())
      needs.backends.insert(name_of(partition->backend()));
  }
  return needs;
}

Model read_program(const Buffer& file, const OperatorTable& custom_operators, const StoredExportReader& read_export) {
  const Buffer table = table_of(file);
  const frl::Program& program = *frl::GetProgram(table.data());
  Reader reader(program, file, sizeof(ProgramHeader) + table.size(), custom_operators);
  Model model;
  model.format_version = header_of(file).version;
  if (program.flow() != nullptr) {
    check(program.generic() == nullptr && program.stored_export() == nullptr, "{}: it holds two models", kDamaged);
    model.flow = std::make_shared<Flow>(read_flow(reader, *program.flow()));
    model.graph = border_graph(*model.flow, model.flow->border.exported_shapes);
  } else {
    model.graph = read_graph(reader, *program.graph());
  }
  model.complex_inputs = read_places(reader, program.complex_inputs(), model.graph.inputs.size());
  model.complex_outputs = read_places(reader, program.complex_outputs(), model.graph.outputs.size());
  model.signature = flatbuffers::GetString(program.signature());
  model.sample_problem = program.sample_problem()->str();
  model.samples = read_samples(reader, program, model.graph);
  if (program.generic() != nullptr) {
    model.generic = std::make_shared<GenericGraph>(read_generic_graph(reader, *program.generic()));
  } else if (const frl::StoredExport* stored = program.stored_export()) {
    check(read_export != nullptr, "a program of format version 1 with free dims cannot be read here");
    std::map<std::string, Tensor> weights;
    for (const frl::Value* weight : *stored->weights())
      weights[reader.text_of(weight->name())] = reader.read_weight(*weight);
    read_export(reader.segment(stored->json_segment()).text(), weights, custom_operators, model);
  }
  check(!model.generic || model.generic->exported_shapes == model.graph.input_shapes(),
        "{}: the generic graph does not fit the graph", kDamaged);
  if (program.known_constants() != nullptr) {
    for (const frl::KnownConstant known : reader.list_of(program.known_constants()))
      model.known_constants.push_back({{known.digest_low(), known.digest_high()}, reader.segment(known.segment())});
  }
  for (const frl::Lowering* lowering : *program.lowerings()) {
    check(fits_model(model.lowerings.emplace_back(read_lowering(reader, *lowering)), model),
          "{}: a lowering does not fit the graph", kDamaged);
  }
  return model;
}

}  // namespace ferrule::core
