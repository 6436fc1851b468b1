#include <bit>
#include <cstring>
#include <utility>

#include "core/check.hpp"
#include "core/frl/program_file.hpp"
#include "core/passes/passes.hpp"
#include "core/pt2/source.hpp"
#include "program_generated.h"

namespace ferrule::core {
namespace {

static_assert(std::endian::native == std::endian::little, "files and tensors are little-endian");

constexpr std::string_view kDamaged = "the program file is damaged";

template <class To, class From>
std::vector<To> list_of(const flatbuffers::Vector<From>* items) {
  check(items != nullptr, "{}: a list is missing", kDamaged);
  std::vector<To> list;
  list.reserve(items->size());
  for (flatbuffers::uoffset_t index = 0; index < items->size(); ++index) {
    // The verifier checks only the alignment of a list's length, not that of 8-byte items.
    From item;
    std::memcpy(&item, items->Data() + index * sizeof(From), sizeof(From));
    list.push_back(static_cast<To>(item));
  }
  return list;
}

DType dtype_of(int64_t code) {
  check(is_dtype(code), "{}: there is no dtype {}", kDamaged, code);
  return static_cast<DType>(code);
}

Argument read_argument(const frl::Argument& argument) {
  switch (argument.kind()) {
    case FERRULE_ARGUMENT_NONE: return None{};
    case FERRULE_ARGUMENT_BOOL: return argument.integer() != 0;
    case FERRULE_ARGUMENT_INT: return argument.integer();
    case FERRULE_ARGUMENT_FLOAT: return std::bit_cast<double>(argument.integer());
    case FERRULE_ARGUMENT_STRING: return flatbuffers::GetString(argument.text());
    case FERRULE_ARGUMENT_DTYPE: return dtype_of(argument.integer());
    case FERRULE_ARGUMENT_INTS: return list_of<int64_t>(argument.integers());
    case FERRULE_ARGUMENT_FLOATS: return list_of<double>(argument.reals());
    case FERRULE_ARGUMENT_TENSOR: return static_cast<ValueId>(argument.integer());
    case FERRULE_ARGUMENT_TENSORS: return list_of<ValueId>(argument.integers());
    default: fail("{}: there is no argument kind {}", kDamaged, argument.kind());
  }
}

class Reader {
 public:
  Reader(const frl::Program& program, const Buffer& data, const OperatorTable& custom_operators)
      : custom_operators_(&custom_operators) {
    for (const frl::Segment* segment : *program.segments()) {
      const Buffer& bytes = segments_.emplace_back(data.slice(segment->offset(), segment->size()).aligned());
      check(checksum(bytes.bytes()) == segment->checksum(), "{}: segment {} fails its checksum", kDamaged,
            segments_.size() - 1);
    }
  }

  const Buffer& segment(int32_t index) const {
    check(index >= 0 && index < std::ssize(segments_), "{}: there is no segment {}", kDamaged, index);
    return segments_[index];
  }

  Graph read(const frl::Graph& stored) const {
    Graph graph;
    for (const frl::Value* value : *stored.values()) graph.values.push_back(read(*value));
    for (const frl::Node* node : *stored.nodes()) graph.nodes.push_back(read(*node));
    graph.inputs = list_of<ValueId>(stored.inputs());
    graph.outputs = list_of<ValueId>(stored.outputs());
    for (const frl::State* state : *stored.states()) {
      graph.states.push_back({ValueId{state->input()}, ValueId{state->output()}, segment(state->initial_segment())});
    }
    for (const frl::Origin* origin : *stored.origins()) {
      graph.origins.push_back(
          {origin->name()->str(),
           origin->target()->str(),
           origin->module_path()->str(),
           {flatbuffers::GetString(origin->file()), origin->line(), flatbuffers::GetString(origin->code())}});
    }
    for (const frl::InputWrite* write : *stored.input_writes())
      graph.input_writes.push_back({write->input(), ValueId{write->value()}});
    in_context(kDamaged, [&] { verify(graph); });
    return graph;
  }

  Source read(const frl::Source& stored) const {
    const Buffer& json = segment(stored.json_segment());
    Source source{parse_exported_program(json.text()), {}, json};
    for (const frl::Value* weight : *stored.weights()) {
      const Value value = read(*weight);
      check_shape(value.type.shape);
      source.weights[value.name] = {value.type, segment(weight->segment()).slice(0, value.type.byte_count())};
    }
    return source;
  }

  Lowering read(const frl::Lowering& stored) const {
    Lowering lowering{read(*stored.graph()), {}, {}, {}};
    for (const flatbuffers::String* name : *stored.named_backends()) lowering.named_backends.push_back(name->str());
    if (stored.pins() != nullptr) {
      for (const frl::Option* pin : *stored.pins()) lowering.pins.push_back({pin->key()->str(), pin->value()->str()});
    }
    const size_t node_count = lowering.graph.nodes.size();
    uint32_t next = 0;
    for (const frl::Partition* partition : *stored.partitions()) lowering.partitions.push_back(read(*partition, next));
    check(next == node_count, "{}: the partitions do not cover the graph", kDamaged);
    lowering.declines.resize(node_count);
    for (const frl::Decline* decline : *stored.declines()) {
      check(decline->node() < node_count, "{}: there is no node {}", kDamaged, decline->node());
      lowering.declines[decline->node()].push_back({decline->backend()->str(), decline->reason()->str()});
    }
    return lowering;
  }

 private:
  Value read(const frl::Value& stored) const {
    Value value{stored.name()->str(),
                {dtype_of(stored.dtype()), list_of<int64_t>(stored.shape())},
                list_of<int32_t>(stored.order())};
    if (stored.segment() != -1) value.constant = segment(stored.segment());
    if (const frl::Quantization* source = stored.quantization()) {
      value.quantization = {source->axis(), list_of<double>(source->scales()), list_of<int64_t>(source->zero_points()),
                            source->minimum(), source->maximum()};
    }
    return value;
  }

  Node read(const frl::Node& stored) const {
    const std::string target = stored.target()->str();
    Node node{find_operator(target, *custom_operators_),
              {},
              list_of<ValueId>(stored.outputs()),
              stored.debug_handle(),
              stored.is_quantized()};
    check(node.op != nullptr,
          "the program uses the operator {}, which needs a newer Ferrule or the plugin that declares it", target);
    for (const frl::Argument* argument : *stored.arguments()) node.arguments.push_back(read_argument(*argument));
    return node;
  }

  Partition read(const frl::Partition& stored, uint32_t& next_node) const {
    Partition partition{stored.backend()->str(), stored.plugin_version()->str(), {}, {}, {}};
    for (const frl::Option* option : *stored.options())
      partition.options[option->key()->str()] = option->value()->str();
    for (const frl::NodeRange* step : *stored.steps()) {
      check(step->begin() == next_node && step->end() > next_node, "{}: the steps are out of order", kDamaged);
      partition.steps.push_back({step->begin(), step->end()});
      next_node = step->end();
    }
    check(!partition.steps.empty(), "{}: a partition is empty", kDamaged);
    if (stored.payload_segment() != -1)
      partition.payload = {stored.payload_version(), segment(stored.payload_segment())};
    return partition;
  }

  const OperatorTable* custom_operators_;
  std::vector<Buffer> segments_;
};

/// The types that must be the same in every lowering. Of free shapes only the rank must.
std::vector<TensorType> border_of(const Graph& graph, bool has_free_dims) {
  std::vector<TensorType> types;
  for (const ValueIds& ids : {graph.inputs, graph.outputs}) {
    for (const ValueId id : ids) {
      TensorType& type = types.emplace_back(graph[id].type);
      if (has_free_dims) std::ranges::fill(type.shape, 0);
    }
  }
  for (const State& state : graph.states) types.push_back(graph[state.input].type);
  return types;
}

}  // namespace

bool is_program_file(const Buffer& file) { return file.text().starts_with(ProgramHeader::kMagic); }

Model read_program(const Buffer& file, const OperatorTable& custom_operators) {
  ProgramHeader header{};
  std::memcpy(&header, file.slice(0, sizeof(header)).data(), sizeof(header));
  check(header.version == ProgramHeader::kVersion,
        "the program file has format version {}, and this Ferrule reads version {}", header.version,
        ProgramHeader::kVersion);
  check(file.size() >= header.file_size, "the program file is truncated: it has {} of its {} bytes", file.size(),
        header.file_size);

  const Buffer table = file.slice(sizeof(header), header.size);
  check(table.size() < FLATBUFFERS_MAX_BUFFER_SIZE && checksum(table.bytes()) == header.checksum,
        "{}: its graph fails the checksum", kDamaged);
  const auto size = static_cast<flatbuffers::uoffset_t>(table.size());
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(table.data()), size, /*max_depth=*/16,
                                 /*max_tables=*/size);
  check(frl::VerifyProgramBuffer(verifier), "{}: its graph is malformed", kDamaged);
  const frl::Program& program = *frl::GetProgram(table.data());

  const size_t data_start = aligned_size(sizeof(header) + table.size());
  const Reader reader(program, file.slice(data_start, file.size() - data_start), custom_operators);
  Model model;
  model.graph = reader.read(*program.graph());
  const bool has_free_dims = program.source() != nullptr;
  if (has_free_dims) model.source = std::make_shared<Source>(reader.read(*program.source()));
  for (const frl::Lowering* lowering : *program.lowerings()) {
    const Graph& graph = model.lowerings.emplace_back(reader.read(*lowering)).graph;
    check(graph.inputs.size() == model.graph.inputs.size() && graph.outputs.size() == model.graph.outputs.size() &&
              border_of(graph, has_free_dims) == border_of(model.graph, has_free_dims),
          "{}: a lowering does not fit the graph", kDamaged);
  }
  model.signature = flatbuffers::GetString(program.signature());
  model.sample_problem = program.sample_problem()->str();

  const auto samples = list_of<int32_t>(program.sample_segments());
  check(samples.size() == (model.sample_problem.empty() ? model.graph.inputs.size() : 0), "{}: the samples do not fit",
        kDamaged);
  for (size_t index = 0; index < samples.size(); ++index) {
    const TensorType& type = model.graph[model.graph.inputs[index]].type;
    model.samples.push_back({type, reader.segment(samples[index]).slice(0, type.byte_count())});
  }
  return model;
}

}  // namespace ferrule::core
