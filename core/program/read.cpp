#include <bit>
#include <cstring>
#include <utility>

#include "core/data/check.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/passes/passes.hpp"
#include "core/program/program_file.hpp"
#include "program_generated.h"

namespace ferrule::core {
namespace {

static_assert(std::endian::native == std::endian::little, "files and tensors are little-endian");

constexpr std::string_view kDamaged = "the program file is damaged";

/// Tables may share strings and lists, which reading copies. No sound file grows by more than this factor.
constexpr size_t kMaxSharing = 256;

void check_is_padding(const Buffer& bytes) {
  check(bytes.text().find_first_not_of('\0') == std::string_view::npos, "{}: its padding is not zero", kDamaged);
}

DType dtype_of(int64_t code) {
  check(is_dtype(code), "{}: there is no dtype {}", kDamaged, code);
  return static_cast<DType>(code);
}

/// `To`, or by default the type that a list stores. A list of structs is declared with pointers.
template <class To, class From>
using Item = std::conditional_t<std::is_void_v<To>, std::remove_const_t<std::remove_pointer_t<From>>, To>;

class Reader {
 public:
  Reader(const frl::Program& program, const Buffer& file, size_t table_end, const OperatorTable& custom_operators)
      : custom_operators_(&custom_operators), allowance_(kMaxSharing * table_end) {
    const size_t start = aligned_size(table_end);
    size_t end = table_end;
    for (const frl::Segment segment : list_of(program.segments())) {
      check(segment.offset() == aligned_size(end) - start, "{}: its segments are out of order", kDamaged);
      check_is_padding(file.slice(end, aligned_size(end) - end));
      const Buffer bytes = file.slice(aligned_size(end), segment.size()).aligned();
      check(checksum(bytes.bytes()) == segment.checksum(), "{}: segment {} fails its checksum", kDamaged,
            segments_.size());
      segments_.push_back(bytes.watched(segment.checksum()));
      end = aligned_size(end) + bytes.size();
    }
    check_is_padding(file.slice(end, file.size() - end));
  }

  const Buffer& segment(int32_t index) const {
    check(index >= 0 && index < std::ssize(segments_), "{}: there is no segment {}", kDamaged, index);
    return segments_[index];
  }

  Graph read(const frl::Graph& stored) {
    check_graph_size(stored.nodes()->size(), stored.values()->size());
    Graph graph;
    for (const frl::Value* value : *stored.values()) graph.values.push_back(read(*value));
    for (const frl::Node* node : *stored.nodes()) graph.nodes.push_back(read(*node));
    graph.inputs = list_of<ValueId>(stored.inputs());
    graph.outputs = list_of<ValueId>(stored.outputs());
    for (const frl::State* state : *stored.states()) {
      graph.states.push_back({ValueId{state->input()}, ValueId{state->output()}, segment(state->initial_segment())});
    }
    for (const frl::Origin* origin : *stored.origins()) {
      graph.origins.push_back({text_of(origin->name()),
                               text_of(origin->target()),
                               text_of(origin->module_path()),
                               {text_of(origin->file()), origin->line(), text_of(origin->code())}});
    }
    for (const frl::InputWrite write : list_of(stored.input_writes()))
      graph.input_writes.push_back({write.input(), ValueId{write.value()}});
    if (stored.checks() != nullptr) {
      for (const frl::Check* entry : *stored.checks())
        graph.checks.push_back({ValueId{entry->condition()}, text_of(entry->message())});
    }
    in_context(kDamaged, [&] { validate(graph); });
    return graph;
  }

  Source read(const frl::Source& stored) {
    const Buffer& json = segment(stored.json_segment());
    Source source{parse_exported_program(json.text()), {}, json};
    for (const frl::Value* weight : *stored.weights()) {
      const Value value = read(*weight);
      check_shape(value.type.shape);
      source.weights[value.name] = {value.type, segment(weight->segment()).slice(0, value.type.byte_count())};
    }
    return source;
  }

  Lowering read(const frl::Lowering& stored) {
    Lowering lowering{read(*stored.graph()), {}, {}, {}};
    for (const flatbuffers::String* name : *stored.named_backends()) lowering.named_backends.push_back(text_of(name));
    if (stored.pins() != nullptr) {
      for (const frl::Option* pin : *stored.pins())
        lowering.pins.push_back({text_of(pin->key()), text_of(pin->value())});
    }
    const size_t node_count = lowering.graph.nodes.size();
    uint32_t next = 0;
    for (const frl::Partition* partition : *stored.partitions()) lowering.partitions.push_back(read(*partition, next));
    check(next == node_count, "{}: the partitions do not cover the graph", kDamaged);
    lowering.declines.resize(node_count);
    for (const frl::Decline* decline : *stored.declines()) {
      check(decline->node() < node_count, "{}: there is no node {}", kDamaged, decline->node());
      lowering.declines[decline->node()].push_back({text_of(decline->backend()), text_of(decline->reason())});
    }
    return lowering;
  }

  std::vector<Tensor> samples_of(const frl::Program& program, const Graph& graph) {
    std::vector<Tensor> samples;
    const auto stored = list_of(program.sample_segments());
    check(stored.size() == (program.sample_problem()->size() == 0 ? graph.inputs.size() : 0),
          "{}: the samples do not fit", kDamaged);
    for (const int32_t index : stored) {
      const TensorType& type = graph[graph.inputs[samples.size()]].type;
      samples.push_back({type, segment(index).slice(0, type.byte_count())});
    }
    return samples;
  }

 private:
  void spend(size_t bytes) {
    check(bytes <= allowance_, "{}: its tables repeat each other", kDamaged);
    allowance_ -= bytes;
  }

  std::string text_of(const flatbuffers::String* text) {
    spend(text == nullptr ? 0 : text->size());
    return flatbuffers::GetString(text);
  }

  /// The verifier checks only the alignment of a list's length, not that of 8-byte items, so each is copied out.
  template <class To = void, class From>
  auto list_of(const flatbuffers::Vector<From>* items) -> std::vector<Item<To, From>> {
    check(items != nullptr, "{}: a list is missing", kDamaged);
    Item<void, From> item;
    spend(items->size() * sizeof(item));
    std::vector<Item<To, From>> list;
    list.reserve(items->size());
    for (flatbuffers::uoffset_t index = 0; index < items->size(); ++index) {
      std::memcpy(&item, items->Data() + index * sizeof(item), sizeof(item));
      list.push_back(static_cast<Item<To, From>>(item));
    }
    return list;
  }

  Argument read(const frl::Argument& argument) {
    switch (argument.kind()) {
      case FERRULE_ARGUMENT_NONE: return None{};
      case FERRULE_ARGUMENT_BOOL: return argument.integer() != 0;
      case FERRULE_ARGUMENT_INT: return argument.integer();
      case FERRULE_ARGUMENT_FLOAT: return std::bit_cast<double>(argument.integer());
      case FERRULE_ARGUMENT_STRING: return text_of(argument.text());
      case FERRULE_ARGUMENT_DTYPE: return dtype_of(argument.integer());
      case FERRULE_ARGUMENT_INTS: return list_of<int64_t>(argument.integers());
      case FERRULE_ARGUMENT_FLOATS: return list_of<double>(argument.reals());
      case FERRULE_ARGUMENT_TENSOR: return static_cast<ValueId>(argument.integer());
      case FERRULE_ARGUMENT_TENSORS: return list_of<ValueId>(argument.integers());
      default: fail("{}: there is no argument kind {}", kDamaged, argument.kind());
    }
  }

  Value read(const frl::Value& stored) {
    Value value{text_of(stored.name()),
                {dtype_of(stored.dtype()), list_of<int64_t>(stored.shape())},
                list_of<int32_t>(stored.order())};
    if (stored.segment() != -1) value.constant = segment(stored.segment());
    if (const frl::Quantization* source = stored.quantization()) {
      value.quantization = {source->axis(), list_of<double>(source->scales()), list_of<int64_t>(source->zero_points()),
                            source->minimum(), source->maximum()};
    }
    return value;
  }

  Node read(const frl::Node& stored) {
    const std::string target = text_of(stored.target());
    Node node{find_operator(target, *custom_operators_),
              {},
              list_of<ValueId>(stored.outputs()),
              stored.debug_handle(),
              stored.is_quantized()};
    check(node.op != nullptr,
          "the program uses the operator {}, which needs a newer Ferrule or the plugin that declares it", target);
    for (const frl::Argument* argument : *stored.arguments()) node.arguments.push_back(read(*argument));
    return node;
  }

  Partition read(const frl::Partition& stored, uint32_t& next_node) {
    Partition partition{text_of(stored.backend()), text_of(stored.plugin_version()), {}, {}, {}};
    for (const frl::Option* option : *stored.options())
      partition.options[text_of(option->key())] = text_of(option->value());
    for (const frl::NodeRange step : list_of(stored.steps())) {
      check(step.begin() == next_node && step.end() > next_node, "{}: the steps are out of order", kDamaged);
      partition.steps.push_back({step.begin(), step.end()});
      next_node = step.end();
    }
    check(!partition.steps.empty(), "{}: a partition is empty", kDamaged);
    if (stored.payload_segment() != -1)
      partition.payload = {stored.payload_version(), segment(stored.payload_segment())};
    return partition;
  }

  const OperatorTable* custom_operators_;
  size_t allowance_;
  std::vector<Buffer> segments_;
};

/// The types that must be the same in every lowering. Of free shapes only the inputs' ranks must: a squeeze drops a
/// free dim that is 1.
std::vector<TensorType> border_of(const Graph& graph, bool has_free_dims) {
  std::vector<TensorType> types;
  for (const ValueId id : graph.inputs) {
    TensorType& type = types.emplace_back(graph[id].type);
    if (has_free_dims) std::ranges::fill(type.shape, 0);
  }
  for (const ValueId id : graph.outputs)
    types.push_back(has_free_dims ? TensorType{graph[id].type.dtype, {}} : graph[id].type);
  for (const State& state : graph.states) types.push_back(graph[state.input].type);
  return types;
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
  for (const frl::Lowering* lowering : *program.lowerings()) {
    for (const frl::Partition* partition : *lowering->partitions())
      needs.backends.insert(name_of(partition->backend()));
  }
  return needs;
}

Model read_program(const Buffer& file, const OperatorTable& custom_operators) {
  const Buffer table = table_of(file);
  const frl::Program& program = *frl::GetProgram(table.data());
  Reader reader(program, file, sizeof(ProgramHeader) + table.size(), custom_operators);
  Model model;
  model.format_version = header_of(file).version;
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
  model.samples = reader.samples_of(program, model.graph);
  return model;
}

}  // namespace ferrule::core
