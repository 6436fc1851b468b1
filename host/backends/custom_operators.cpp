#include "host/backends/custom_operators.hpp"

#include <algorithm>
#include <vector>

#include "core/data/check.hpp"
#include "core/graph/opset.hpp"
#include "core/operators/builder.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"

namespace ferrule::host {
namespace {

using Types = std::vector<core::TensorType>;

Types infer(const Backend& backend, const Backend::Visitor& visitor, core::Call& call) {
  // The rule sees types only: a weight may yet turn out to be state.
  core::Graph shown;
  shown.origins.add({});
  core::Node& node = shown.nodes.emplace_back(core::Node{&call.op(), call.arguments(), {}});
  for_each_input(node,
                 [&](core::ValueId& input) { input = shown.add_value("argument", call.builder()[input].type()); });
  core::check(opset_of(shown, node) <= backend.opset(), "its plugin is too old for the dtypes of its arguments");

  Types types;
  const auto add = [](const FerruleResults* results, FerruleDType dtype, uint32_t rank, const int64_t* shape) noexcept {
    static_cast<Types*>(results->host_data)->push_back({static_cast<DType>(dtype), {shape, shape + rank}});
  };
  const FerruleResults results{sizeof(results), 0, &types, add};
  AbiGraph abi_graph(shown, backend.abi_memory());
  ErrorSlot error;
  error.throw_unless_ok(visitor.row.infer(visitor.original, abi_graph.node(0), &results, error.abi()));
  core::check(!types.empty(), "its plugin's shape rule gave no result");
  for (const auto& [dtype, shape] : types) {
    core::check(is_dtype(static_cast<int64_t>(dtype)), "its plugin's shape rule gave an unknown dtype");
    core::check_shape(shape);
  }
  return types;
}

core::Results apply_rule(const Backend& backend, const Backend::Visitor& visitor, core::Call& call) {
  const Types types = infer(backend, visitor, call);
  if (std::ranges::any_of(types, [](const core::TensorType& type) { return type.byte_count() > 0; })) {
    return call.builder().append(call.op(), call.arguments(), types);
  }
  core::ValueIds empties;
  for (const core::TensorType& type : types) empties.push_back(call.keep(type));
  return empties;
}

/// `results` lists each one's dtype, rank and sizes.
core::Results make_results(core::Call& call) {
  std::vector<core::TensorType> types;
  for (std::span<const int64_t> rest = call.get<core::Ints>("results"); !rest.empty();
       rest = rest.subspan(2 + rest[1])) {
    core::check(rest.size() >= 2 && is_dtype(rest[0]) && rest[1] >= 0 && rest[1] <= std::ssize(rest) - 2,
                "a result has no valid type");
    types.push_back({static_cast<DType>(rest[0]), {rest.begin() + 2, rest.begin() + 2 + rest[1]}});
  }
  core::check(!types.empty(), "the file has no outputs");
  return call.builder().append(call.op(), call.arguments(), types);
}

}  // namespace

core::Operator payload_file_operator() {
  return {core::Operator::Kind::kCustom,
          std::string(kPayloadFile),
          "Tensor[] inputs, int[] results",
          make_results,
          {.is_opaque = true}};
}

core::OperatorTable custom_operators_of(const std::shared_ptr<const DefaultBackend>& owner) {
  core::OperatorTable table;
  for (const auto& [target, visitor] : owner->backend.visitors()) {
    if (visitor.row.infer == nullptr) continue;
    const auto rule = [owner, visitor](core::Call& call) { return apply_rule(owner->backend, visitor, call); };
    core::in_context(target, [&] {
      table.try_emplace(target, core::Operator::Kind::kCustom, target, text_or_empty(visitor.row.parameters), rule);
    });
  }
  return table;
}

}  // namespace ferrule::host
