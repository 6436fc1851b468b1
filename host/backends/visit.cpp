#include "host/backends/visit.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"
#include "core/graph/opset.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;
using Cause = Refusal::Cause;

template <class List, class Item>
bool contains(const List& list, const Item& item) {
  return std::ranges::find(list, item) != list.end();
}

/// Serves the calls that a visitor makes, and holds it to the rules.
class Visit {
 public:
  Visit(const Backend& backend, const Offer& offer)
      : backend_(backend), offer_(offer), graph_(offer.uses.graph()), abi_graph_(graph_, backend.abi_memory()) {
    constexpr size_t kUsualValues = 6;
    claim_.inputs.reserve(kUsualValues);
    claim_.orders.reserve(kUsualValues);
    computed_.reserve(kUsualValues);
    extend(offer.node);
  }

  Verdict run(const Backend::Visitor& visitor) && {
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
    abi.keep_on_host = [](const FerruleVisit* visit, const FerruleValue* value) noexcept {
      self(visit).expect(!self(visit).backend_.info().is_graph_backend,
                         "called keep_on_host, which only a step can; a payload packs its constants in load");
      self(visit).claim_.on_host.push_back(ValueId{value->id});
    };
    abi.estimate = [](const FerruleVisit* visit, double cycles) noexcept {
      self(visit).expect(cycles >= 0, "gave an estimate that is negative or no number");
      self(visit).claim_.cycles = cycles;
    };
    // NOLINTNEXTLINE(bugprone-exception-escape): no argument is a valueless variant
    abi.user = [](const FerruleVisit* visit, const FerruleValue* value, uint32_t index) noexcept {
      return self(visit).user(ValueId{value->id}, index);
    };
    abi.is_model_output = [](const FerruleVisit* visit, const FerruleValue* value) noexcept {
      return static_cast<int32_t>(self(visit).leaves_its_sight(ValueId{value->id}));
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
    if (status != FERRULE_OK) {
      if (offer_.executable != nullptr) *offer_.executable = {};
      if (status != FERRULE_DECLINED) return Refusal{Cause::kVisitorFault, "its visitor failed: " + error.message()};
      return Refusal{error.has_message() ? Cause::kDeclined : Cause::kUnexplained, error.message()};
    }
    complete();
    if (refusal_) return std::move(*refusal_);
    return std::move(claim_);
  }

 private:
  static Visit& self(const FerruleVisit* visit) { return *static_cast<Visit*>(visit->host_data); }

  void expect(bool condition, std::string_view breach) {
    if (!condition && !refusal_) refusal_ = {Cause::kVisitorFault, fmt::format("its visitor failed: it {}", breach)};
  }

  bool is_too_new(size_t node) const { return opset_of(graph_, graph_.nodes[node]) > backend_.opset(); }

  /// A user that is too new for the plugin is left out.
  const FerruleNode* user(ValueId value, uint32_t index) {
    for (const size_t node : offer_.uses.users_of(value)) {
      if (!is_too_new(node) && index-- == 0) return abi_graph_.node(node);
    }
    return nullptr;
  }

  /// True if the value is needed by anything but the users that the plugin can see.
  bool leaves_its_sight(ValueId value) const {
    return offer_.uses.is_result(value) ||
           std::ranges::any_of(offer_.uses.users_of(value), [&](size_t node) { return is_too_new(node); });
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

  const DimOrder* stated_order(ValueId value) const {
    const auto found = std::ranges::find(claim_.orders, value, [](const auto& entry) { return entry.first; });
    return found == claim_.orders.end() ? nullptr : &found->second;
  }

  void set_order(ValueId value, DimOrder order) {
    const core::Value& known = graph_[value];
    if (order != known.order && !is_dim_order(order, known.order.size()))
      return expect(false, "stated an order that does not list each dim once");
    if (const DimOrder* stated = stated_order(value); stated == nullptr) {
      claim_.orders.emplace_back(value, std::move(order));
    } else if (!same_layout(known.type.shape, *stated, order)) {
      // No fault of the visitor's: the model passes one tensor for two arguments.
      refusal_ = {Cause::kDeclined, fmt::format("it would need {} in two dim orders", known.name)};
    }
  }

  void complete() {
    const core::Node& last = graph_.nodes[claim_.nodes.back()];
    const auto is_claimed = [&](size_t node) { return contains(claim_.nodes, node); };
    for (const ValueId value : computed_) {
      expect(contains(last.outputs, value) ||
                 (!offer_.uses.is_result(value) && std::ranges::all_of(offer_.uses.users_of(value), is_claimed)),
             "claimed a chain whose inner result is needed outside it");
    }
    // A conversion's orders are the host's to say.
    const bool is_conversion = last.op->name == core::kReorder;
    const auto settle_order = [&](ValueId id) {
      const core::Value& value = graph_[id];
      if (const DimOrder* stated = stated_order(id)) {
        expect(!is_conversion || value.lies_in(*stated), "changed the orders of a conversion");
      } else {
        claim_.orders.emplace_back(id, is_conversion ? value.order : contiguous_order(value.order.size()));
      }
    };
    std::ranges::for_each(claim_.inputs, settle_order);
    std::ranges::for_each(last.outputs, settle_order);
    if (const Device* device = backend_.device()) {
      const auto check_fits = [&](ValueId id) {
        if (graph_[id].type.byte_count() <= device->abi.largest_buffer || contains(claim_.on_host, id)) return;
        refusal_ = {Cause::kDeclined, fmt::format("{} is larger than its device's largest buffer, of {} bytes",
                                                  graph_[id].name, device->abi.largest_buffer)};
      };
      std::ranges::for_each(claim_.inputs, check_fits);
      std::ranges::for_each(last.outputs, check_fits);
    }
    for (const auto& [output, input, is_view] : claim_.reuses) {
      expect(contains(last.outputs, output) && contains(claim_.inputs, input),
             "allowed reuse between values that are not its own");
    }
  }

  const Backend& backend_;
  const Offer& offer_;
  const core::Graph& graph_;
  AbiGraph abi_graph_;
  Claim claim_;
  std::optional<Refusal> refusal_;
  core::ValueIds computed_;
};

}  // namespace

const DimOrder& Claim::order_of(ValueId value) const {
  return std::ranges::find(orders, value, [](const auto& entry) { return entry.first; })->second;
}

Verdict visit(const Backend& backend, const Offer& offer) {
  const core::Graph& graph = offer.uses.graph();
  const core::Node& node = graph.nodes[offer.node];
  if (backend.executor() && !backend.compiler()) return Refusal{Cause::kNotDeclared, "only its executor is installed"};
  if (const uint32_t opset = opset_of(graph, node); opset > backend.opset()) {
    return Refusal{Cause::kTooNew, fmt::format("it was built for operator set {}, and this {} needs set {}",
                                               backend.opset(), node.op->name, opset)};
  }
  const auto found = backend.visitors().find(node.op->name);
  if (found == backend.visitors().end() || found->second.row.visit == nullptr)
    return Refusal{Cause::kNotDeclared, "it has no visitor for " + node.op->name};
  const Backend::Visitor& visitor = found->second;
  const DType dtype = dtype_of(graph, node);
  if (((node.is_quantized ? visitor.row.quantized_dtypes : visitor.row.dtypes) & DTypeSet{dtype}.bits) != 0)
    return Visit(backend, offer).run(visitor);
  if ((backend.abi().flags & FERRULE_EXPLAINS_DTYPES) != 0) {
    Verdict explained = Visit(backend, {offer.uses, offer.node, offer.may_claim}).run(visitor);
    if (std::holds_alternative<Refusal>(explained)) return explained;
  }
  return Refusal{Cause::kNotDeclared, fmt::format("it does not take {} in {}", node.op->name, dtype)};
}

Claim revisit(const Backend& backend, const core::Uses& uses, core::NodeRange step, void* builder,
              FerruleExecutable* executable) {
  const core::Graph& graph = uses.graph();
  const auto expect = [&](bool holds, std::string_view problem) {
    if (!holds) core::fail("{}: {}", graph.describe(graph.nodes[step.begin]), problem);
  };
  const auto is_in_step = [&](size_t node) { return node >= step.begin && node < step.end; };
  Verdict verdict = visit(backend, {uses, step.begin, is_in_step, builder, executable});
  if (const auto* refusal = std::get_if<Refusal>(&verdict)) expect(false, refusal->reason);
  auto& claim = std::get<Claim>(verdict);
  expect(claim.nodes.size() == step.end - step.begin && std::ranges::is_sorted(claim.nodes),
         "its visitor claims other nodes than before");
  const auto check_order = [&](ValueId id) {
    if (!graph[id].lies_in(claim.order_of(id)))
      expect(false, fmt::format("its visitor wants {} in another order than before", graph[id].name));
  };
  std::ranges::for_each(claim.inputs, check_order);
  std::ranges::for_each(graph.nodes[step.end - 1].outputs, check_order);
  return std::move(claim);
}

}  // namespace ferrule::host
