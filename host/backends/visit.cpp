#include "host/backends/visit.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

template <class List, class Item>
bool contains(const List& list, const Item& item) {
  return std::ranges::find(list, item) != list.end();
}

/// Serves the calls that a visitor makes, and holds it to the rules.
class Visit {
 public:
  explicit Visit(const Offer& offer) : offer_(offer), graph_(offer.graph), abi_graph_(offer.graph) {
    extend(offer.node);
  }

  Claim run(const Backend::Visitor& visitor) && {
    FerruleVisit abi{};
    abi.struct_size = sizeof(abi);
    abi.builder = offer_.builder;
    abi.executable = offer_.executable;
    abi.host_data = this;
    abi.set_order = [](const FerruleVisit* visit, const FerruleValue* value, const int32_t* order) noexcept {
      self(visit).set_order(ValueId{value->id}, {order, order + value->rank});
    };
    abi.allow_reuse = [](const FerruleVisit* visit, const FerruleValue* output, const FerruleValue* input) noexcept {
      self(visit).claim_.reuses.push_back({ValueId{output->id}, ValueId{input->id}});
    };
    abi.declare_view = [](const FerruleVisit* visit, const FerruleValue* output, const FerruleValue* input) noexcept {
      self(visit).claim_.reuses.push_back({ValueId{output->id}, ValueId{input->id}, true});
    };
    abi.estimate = [](const FerruleVisit* visit, double cycles) noexcept {
      self(visit).expect(cycles >= 0, "gave an estimate that is negative or no number");
      self(visit).claim_.cycles = cycles;
    };
    abi.user = [](const FerruleVisit* visit, const FerruleValue* value, uint32_t index) noexcept {
      const auto users = self(visit).offer_.users.of(ValueId{value->id});
      return index < users.size() ? self(visit).abi_graph_.node(users[index]) : nullptr;
    };
    abi.is_model_output = [](const FerruleVisit* visit, const FerruleValue* value) noexcept {
      return static_cast<int32_t>(self(visit).offer_.users.is_result(ValueId{value->id}));
    };
    abi.claim = [](const FerruleVisit* visit, const FerruleNode* node) noexcept {
      return static_cast<int32_t>(self(visit).claim(node->id));
    };
    abi.input_index = [](const FerruleVisit* visit, const FerruleValue* value) noexcept {
      const core::ValueIds& inputs = self(visit).claim_.inputs;
      const auto found = std::ranges::find(inputs, ValueId{value->id});
      return static_cast<int32_t>(found == inputs.end() ? -1 : found - inputs.begin());
    };

    ErrorSlot error;
    const FerruleStatus status = visitor.row.visit(visitor.original, &abi, abi_graph_.node(offer_.node), error.abi());
    if (status == FERRULE_OK) {
      complete();
    } else {
      claim_.refusal = (status == FERRULE_DECLINED ? "" : kVisitorFault) + error.message();
      if (offer_.executable != nullptr) *offer_.executable = {};
    }
    return std::move(claim_);
  }

 private:
  static Visit& self(const FerruleVisit* visit) { return *static_cast<Visit*>(visit->host_data); }

  void expect(bool condition, std::string_view breach) {
    if (!condition && claim_.refusal.empty()) claim_.refusal = fmt::format("{}it {}", kVisitorFault, breach);
  }

  void extend(size_t index) {
    const core::Node& node = graph_.nodes[index];
    for_each_input(node, [&](ValueId input) {
      if (!contains(computed_, input)) claim_.inputs.push_back(input);
    });
    for (const ValueId output : node.outputs) {
      expect(!contains(claim_.inputs, output), "claimed nodes out of their order");
      computed_.push_back(output);
    }
    claim_.nodes.push_back(index);
  }

  bool claim(size_t index) {
    const auto is_computed = [&](ValueId input) { return contains(computed_, input); };
    if (contains(claim_.nodes, index) || !offer_.may_claim(index) || graph_.nodes[index].op->name == core::kReorder ||
        graph_.nodes[index].is_quantized != graph_.nodes[offer_.node].is_quantized ||
        std::ranges::none_of(graph_.nodes[index].inputs(), is_computed)) {
      return false;
    }
    extend(index);
    return true;
  }

  void set_order(ValueId value, const DimOrder& order) {
    const core::Shape& shape = graph_[value].type.shape;
    if (!is_dim_order(order, shape.size())) return expect(false, "stated an order that does not list each dim once");
    const DimOrder& stated = claim_.orders.try_emplace(value, order).first->second;
    // No fault of the visitor's: the model passes one tensor for two arguments.
    if (!same_layout(shape, stated, order))
      claim_.refusal = fmt::format("it would need {} in two dim orders", graph_[value].name);
  }

  void complete() {
    const core::Node& last = graph_.nodes[claim_.nodes.back()];
    const auto is_claimed = [&](size_t node) { return contains(claim_.nodes, node); };
    for (const ValueId value : computed_) {
      const bool is_inner = !offer_.users.is_result(value) && std::ranges::all_of(offer_.users.of(value), is_claimed);
      expect(is_inner || contains(last.outputs, value), "claimed a chain whose inner result is needed outside it");
    }
    // A conversion's orders are the host's to say.
    const bool is_conversion = last.op->name == core::kReorder;
    for (const core::ValueIds& side : {claim_.inputs, last.outputs}) {
      for (const ValueId id : side) {
        const core::Value& value = graph_[id];
        const DimOrder& order =
            claim_.orders.try_emplace(id, is_conversion ? value.order : contiguous_order(value.order.size()))
                .first->second;
        expect(!is_conversion || same_layout(value.type.shape, order, value.order),
               "changed the orders of a conversion");
      }
    }
    for (const auto& [output, input, is_view] : claim_.reuses) {
      expect(contains(last.outputs, output) && contains(claim_.inputs, input),
             "allowed reuse between values that are not its own");
    }
  }

  const Offer& offer_;
  const core::Graph& graph_;
  AbiGraph abi_graph_;
  Claim claim_;
  core::ValueIds computed_;
};

}  // namespace

Claim refuse(std::string reason) {
  Claim claim;
  claim.refusal = std::move(reason);
  return claim;
}

Claim visit(const Backend& backend, const Offer& offer) {
  const core::Node& node = offer.graph.nodes[offer.node];
  if (backend.executor() && !backend.compiler()) return refuse("only its executor is installed");
  const auto found = backend.visitors().find(node.op->name);
  if (found == backend.visitors().end() || found->second.row.visit == nullptr) {
    return refuse(fmt::format("it has no visitor for {}", node.op->name));
  }
  const Backend::Visitor& visitor = found->second;
  const DType dtype = dtype_of(offer.graph, node);
  if (((node.is_quantized ? visitor.row.quantized_dtypes : visitor.row.dtypes) & DTypeSet{dtype}.bits) != 0)
    return Visit(offer).run(visitor);
  if ((backend.abi().flags & FERRULE_EXPLAINS_DTYPES) != 0) {
    Claim explained = Visit({offer.graph, offer.users, offer.node, offer.may_claim}).run(visitor);
    if (!explained.refusal.empty()) return explained;
  }
  return refuse(fmt::format("it does not take {} in {}", node.op->name, dtype));
}

}  // namespace ferrule::host
