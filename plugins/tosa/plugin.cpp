// Lowers to TOSA 1.0 files, and emulates a TOSA device on the CPU.
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "executor/executor.hpp"
#include "format/file.hpp"
#include "node_writer.hpp"
#include "vela.hpp"

namespace ferrule::tosa {
namespace {

constexpr uint32_t kPayloadVersion = 1;

/// Why the row does not take this dtype on this target. Empty if it does.
std::string refusal(const Spec& spec, const Row& row, DType dtype, bool is_quantized) {
  if (!kTosaDTypes.contains(dtype)) return fmt::format("TOSA 1.0 has no {}", ferrule::name_of(dtype));
  if (is_quantized ? !row.has_integer_nodes || !kNarrowIntegers.contains(dtype) : !row.dtypes.contains(dtype))
    return fmt::format("TOSA has no operator for it in {}", ferrule::name_of(dtype));
  const Type type = type_of(dtype);
  if (std::string lack = is_quantized || dtype == DType::kUInt8 || (row.main_op == Op::TABLE && type == Type::INT16)
                             ? spec.lack_for_activations(type)
                             : "";
      !lack.empty())
    return lack;
  if (spec.moves_as_floats(row.main_op, type)) return "";
  if (row.main_op == Op::CAST && spec.lack(Op::CAST, {type, Type::FP32}).empty()) return "";
  return spec.lack(type == Type::INT16 ? row.main_op_for_int16 : row.main_op,
                   {type, row.main_op == Op::CAST ? Type::INT8 : type});
}

plugin::Visitor visitor_of(const std::shared_ptr<const Spec>& spec, const Row& row, std::string_view target) {
  const auto visit = [row](Builder& builder, const Node& node) {
    const std::string reason = refusal(builder.spec(), row, node.dtype(), node.is_quantized());
    require(reason.empty(), reason);
    NodeWriter writer(builder);
    row.visit(writer, node);
  };
  plugin::Visitor visitor{std::string(target), {}, plugin::Builders<Builder>(spec).visitor(visit)};
  for (const DTypeInfo& type : kDTypeTable) {
    if (refusal(*spec, row, type.dtype, false).empty()) visitor.dtypes = visitor.dtypes | DTypeSet{type.dtype};
    if (refusal(*spec, row, type.dtype, true).empty())
      visitor.quantized_dtypes = visitor.quantized_dtypes | DTypeSet{type.dtype};
  }
  return visitor;
}

std::vector<plugin::Signature::Port> ports_of(const Graph& graph, const std::vector<TensorId>& ids) {
  std::vector<plugin::Signature::Port> ports;
  for (const TensorId id : ids) {
    const Tensor& tensor = graph.tensors[id];
    rule(tensor.type != Type::INT4 && tensor.type != Type::SHAPE, tensor.name, " is of ", name_of(tensor.type),
         ", which no input or output can be");
    ports.push_back({tensor.name, dtype_of(tensor.type), tensor.shape});
  }
  return ports;
}

plugin::Signature read_signature(const plugin::Payload& file) {
  require(is_tosa_file(file.bytes), "this is not a TOSA file");
  const Graph graph = read_file(file.bytes);
  return {ports_of(graph, graph.inputs), ports_of(graph, graph.outputs)};
}

plugin::Executable load(plugin::Host host, const plugin::Partition& partition, const plugin::Payload& payload) {
  check_version(payload, kPayloadVersion, "tosa");
  const Graph graph = read_file(payload.bytes);
  const auto fits = [](const plugin::Signature::Port& port, Value value) {
    return port.dtype == (value.dtype() == DType::kUInt8 ? DType::kInt8 : value.dtype()) &&
           port.shape == shape_in_order(value.shape(), value.order());
  };
  check_border(partition, ports_of(graph, graph.inputs), ports_of(graph, graph.outputs), fits);
  return make_executable(host, graph);
}

plugin::Backend create(plugin::Host host, const plugin::Options& options) {
  const auto spec = std::make_shared<const Spec>(options.at("spec"));
  plugin::Backend backend{.device = options.at("spec") + " on the CPU",
                          .flags = FERRULE_PROPAGATES_NAN | FERRULE_EXPLAINS_DTYPES,
                          .execution = FERRULE_EXECUTES_EMULATED,
                          .priority = -400,
                          .payload_version = kPayloadVersion,
                          .begin_partition = plugin::Builders<Builder>(spec),
                          // A TOSA file holds its constants.
                          .extract =
                              [](const plugin::Partition&, const plugin::Payload& payload) {
                                return std::vector<std::byte>(payload.bytes.begin(), payload.bytes.end());
                              },
                          .load = [host](const plugin::Partition& partition,
                                         const plugin::Payload& payload) { return load(host, partition, payload); },
                          .read_file = read_signature};
  backend.delegate.id = "EthosUBackend";
  backend.delegate.write = [spec, vela = Vela{options.at("vela"), options.at("vela_options")}](
                               const plugin::Partition& partition, const plugin::Payload& payload,
                               plugin::DelegateSink sink) { vela.write_delegate(*spec, partition, payload, sink); };
  for (const auto family : {activation_visitors, arithmetic_visitors, convolution_visitors, logic_visitors,
                            movement_visitors, pooling_visitors, reduction_visitors, resize_visitors}) {
    for (const Row& row : family()) {
      for (const std::string_view target : row.targets) backend.visitors.push_back(visitor_of(spec, row, target));
    }
  }
  return backend;
}

}  // namespace
}  // namespace ferrule::tosa

FERRULE_PLUGIN("tosa", FERRULE_VERSION, ferrule::tosa::create,
               {{"spec", "TOSA-1.0+INT+FP", "the target's profiles and extensions, such as TOSA-1.0+INT+int16+u55"},
                // A program file must not say what is run, so these two are not stored.
                {"vela", "vela", "for a .pte: the path of Arm's compiler for Ethos-U", FERRULE_OPTION_LOAD_TIME},
                {"vela_options", "", "for a .pte: what Vela gets, such as --accelerator-config=ethos-u55-256",
                 FERRULE_OPTION_LOAD_TIME}})
