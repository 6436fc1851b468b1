// The generic graph as a .frl stores it, in both directions.
#include <utility>

#include "core/program/reader.hpp"
#include "core/program/writer.hpp"

namespace ferrule::core {
namespace {

/// Absent if empty.
const char* text_or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

Offset<frl::Size> add_size(Writer& writer, const SizeExpression& size) {
  const auto terms = Writer::add_each(
      size.terms, [](SizeTerm term) { return frl::SizeTerm(term.number, static_cast<uint32_t>(term.function)); });
  return frl::CreateSizeDirect(writer.builder, &terms, text_or_null(size.problem));
}

SizeExpression read_size(Reader& reader, const frl::Size& stored) {
  SizeExpression size{{}, reader.text_of(stored.problem())};
  for (const frl::SizeTerm term : reader.list_of(stored.terms())) {
    check(term.function() <= UINT8_MAX, "{}: a size expression is malformed", kDamaged);
    size.terms.push_back({static_cast<SizeFunction>(term.function()), term.number()});
  }
  return size;
}

Offset<frl::GenericTensor> add_tensor(Writer& writer, const GenericTensor& tensor) {
  const auto shape = Writer::numbers_of(tensor.shape);
  const auto strides = Writer::numbers_of(tensor.strides);
  return frl::CreateGenericTensorDirect(writer.builder, tensor.name.c_str(), static_cast<int32_t>(tensor.dtype), &shape,
                                        &strides, tensor.has_type, tensor.is_complex, tensor.has_size_readers,
                                        text_or_null(tensor.problem));
}

GenericTensor read_tensor(Reader& reader, const frl::GenericTensor& stored) {
  return {reader.text_of(stored.name()),
          stored_dtype(stored.dtype()),
          reader.list_of<SizeId>(stored.shape()),
          reader.list_of<SizeId>(stored.strides()),
          stored.has_type(),
          stored.is_complex(),
          stored.has_size_readers(),
          reader.text_of(stored.problem())};
}

Offset<frl::GenericNode> add_node(Writer& writer, const GenericNode& node) {
  flatbuffers::FlatBufferBuilder& builder = writer.builder;
  std::vector<Offset<frl::NamedArgument>> arguments;
  for (size_t position = 0; position < node.arguments.size(); ++position) {
    const auto sized = std::ranges::find(node.sized_arguments, position, &SizedArgument::position);
    const auto name = writer.add(node.op->parameters[position].name);
    const auto value = writer.add(node.arguments[position]);
    const auto sizes = sized == node.sized_arguments.end() ? 0 : builder.CreateVector(Writer::numbers_of(sized->items));
    arguments.push_back(frl::CreateNamedArgument(builder, name, value, sizes));
  }
  const auto target = node.op == nullptr ? 0 : writer.add(node.op->name);
  const auto listed = builder.CreateVector(arguments);
  const auto outputs = builder.CreateVector(Writer::numbers_of(node.outputs));
  const auto bases = builder.CreateVector(Writer::numbers_of(node.bases));
  const auto problem = node.problem.empty() ? 0 : writer.add(node.problem);
  return frl::CreateGenericNode(builder, target, listed, outputs, node.debug_handle,
                                static_cast<uint32_t>(node.written), static_cast<uint8_t>(node.sharing), bases,
                                node.wants_all_results, node.is_autocast, node.takes_number, node.goes_by_parts,
                                problem);
}

GenericNode read_node(Reader& reader, const frl::GenericNode& stored) {
  GenericNode node{.outputs = reader.list_of<ValueId>(stored.outputs()),
                   .debug_handle = stored.debug_handle(),
                   .written = ValueId{stored.written()},
                   .sharing = static_cast<Sharing>(stored.sharing()),
                   .bases = reader.list_of<ValueId>(stored.bases()),
                   .wants_all_results = stored.wants_all_results(),
                   .is_autocast = stored.is_autocast(),
                   .takes_number = stored.takes_number(),
                   .goes_by_parts = stored.goes_by_parts(),
                   .problem = reader.text_of(stored.problem())};
  if (!node.problem.empty()) return node;
  node.op = &reader.operator_of(stored.target());
  node.arguments = node.op->default_arguments();
  for (const frl::NamedArgument* argument : *stored.arguments()) {
    const size_t position = node.op->position_of(reader.text_of(argument->name()));
    node.arguments[position] = reader.read(*argument->value());
    if (argument->sizes() != nullptr)
      node.sized_arguments.push_back({static_cast<uint32_t>(position), reader.list_of<SizeId>(argument->sizes())});
  }
  return node;
}

}  // namespace

Offset<frl::GenericGraph> add_generic_graph(Writer& writer, const GenericGraph& graph) {
  flatbuffers::FlatBufferBuilder& builder = writer.builder;
  const auto symbols =
      Writer::add_each(graph.symbols, [](SymbolRange range) { return frl::SymbolRange(range.minimum, range.maximum); });
  const auto sizes = Writer::add_each(graph.sizes, [&](const auto& size) { return add_size(writer, size); });
  const auto conditions = Writer::add_each(graph.conditions, [&](const ShapeCondition& condition) {
    return frl::CreateConditionDirect(builder, static_cast<uint32_t>(condition.holds), condition.message.c_str());
  });
  const auto tensors = Writer::add_each(graph.tensors, [&](const auto& tensor) { return add_tensor(writer, tensor); });
  size_t place = 0;
  const auto inputs = Writer::add_each(graph.inputs, [&](GenericInput input) {
    return frl::CreateGenericInputDirect(builder, static_cast<uint32_t>(input.tensor),
                                         static_cast<uint32_t>(input.update), &graph.exported_shapes[place++],
                                         input.is_number);
  });
  const auto weights = Writer::add_each(graph.weights, [&](const GenericWeight& weight) {
    const auto& [type, bytes] = weight.contents;
    const auto contents = writer.add(Value{weight.path, type, contiguous_order(type.shape.size()), bytes});
    return frl::CreateGenericWeight(builder, static_cast<uint32_t>(weight.tensor), static_cast<uint32_t>(weight.update),
                                    contents);
  });
  const auto nodes = Writer::add_each(graph.nodes, [&](const auto& node) { return add_node(writer, node); });
  const auto outputs = Writer::numbers_of(graph.outputs);
  const auto checks = writer.add_all(graph.checks);
  const auto origins = writer.add(graph.origins);
  return frl::CreateGenericGraphDirect(builder, &symbols, &sizes, &conditions, &tensors, &inputs, &weights, &nodes,
                                       &outputs, &checks, &origins);
}

GenericGraph read_generic_graph(Reader& reader, const frl::GenericGraph& stored) {
  check_graph_size(stored.nodes()->size(), stored.tensors()->size());
  GenericGraph graph;
  for (const frl::SymbolRange range : reader.list_of(stored.symbols()))
    graph.symbols.push_back({range.minimum(), range.maximum()});
  for (const frl::Size* size : *stored.sizes()) graph.sizes.push_back(read_size(reader, *size));
  for (const frl::Condition* condition : *stored.conditions())
    graph.conditions.push_back({SizeId{condition->holds()}, reader.text_of(condition->message())});
  for (const frl::GenericTensor* tensor : *stored.tensors()) graph.tensors.push_back(read_tensor(reader, *tensor));
  for (const frl::GenericInput* input : *stored.inputs()) {
    graph.inputs.push_back({ValueId{input->tensor()}, ValueId{input->update()}, input->is_number()});
    graph.exported_shapes.push_back(reader.list_of<int64_t>(input->exported_shape()));
  }
  for (const frl::GenericWeight* weight : *stored.weights()) {
    graph.weights.push_back({ValueId{weight->tensor()}, reader.text_of(weight->contents()->name()),
                             reader.read_weight(*weight->contents()), ValueId{weight->update()}});
  }
  for (const frl::GenericNode* node : *stored.nodes()) graph.nodes.push_back(read_node(reader, *node));
  graph.outputs = reader.list_of<ValueId>(stored.outputs());
  graph.checks = reader.read_checks(stored.checks());
  graph.origins = reader.read(*stored.origins());
  in_context(kDamaged, [&] { validate(graph); });
  return graph;
}

}  // namespace ferrule::core
