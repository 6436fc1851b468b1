#include <map>

#include "kernels/movement.hpp"
#include "kernels/operand.hpp"
#include "kernels/reference/kernels.hpp"
#include "visitors.hpp"

namespace ferrule::reference {
namespace {

using kernels::Input;
using kernels::Output;
using plugin::Call;
using plugin::Node;
using plugin::Visit;
namespace loops = kernels::reference;

void visit_movement(Visit& visit, const Node& node) {
  visit.run([moves = kernels::plan_moves(visit, node)](const Call& call) {
    for (const kernels::Move& move : moves) loops::copy(move.from.at(move.source(call)), move.to.at(call.output()));
  });
}

void visit_index_select(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"));
  const Input index(visit, node.value("index"));
  const Output output(visit, node.output());
  visit.run([=, dim = node.integer("dim")](const Call& call) {
    loops::index_select(input.in(call), dim, index.in(call), output.in(call));
  });
}

void visit_update(Visit& visit, const Node& node) {
  using enum loops::Update;
  const std::map<std::string_view, loops::Update> updates{
      {"sum", kSum}, {"prod", kProduct}, {"amax", kMaximum}, {"amin", kMinimum}};
  const loops::Update update = node.target() == "aten.index_copy.default" ? kCopy : updates.at(node.text("reduce"));
  const Input input(visit, node.value("self"));
  const Input index(visit, node.value("index"));
  const Input source(visit, node.value("source"));
  const Output output(visit, node.output(), node.value("self").order());
  visit.allow_reuse(node.output(), node.value("self"));
  visit.run([=, dim = node.integer("dim")](const Call& call) {
    if (call.input(input.index) != call.output()) loops::copy(input.in(call), output.in(call));
    loops::update_slices(update, source.in(call), dim, index.in(call), output.in(call));
  });
}

void visit_argsort(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"));
  const Output output(visit, node.output());
  visit.run([=, descends = node.flag("descending")](const Call& call) {
    loops::argsort(input.in(call), descends, output.in(call));
  });
}

template <loops::Reduction Kind>
void visit_reduction(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"));
  Output output(visit, node.output());
  const bool has_one_dim = node.argument("dim").kind == FERRULE_ARGUMENT_INT;
  for (const int64_t dim : has_one_dim ? std::vector{node.integer("dim")} : node.integers("dim")) {
    if (!node.flag("keepdim")) output.view = output.view.unsqueezed(dim);
  }
  visit.run([=](const Call& call) { loops::reduce(Kind, input.in(call), output.in(call)); });
}

void visit_cumulative_sum(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"));
  const Output output(visit, node.output());
  visit.run([=, dim = node.integer("dim")](const Call& call) {
    loops::cumulative_sum(input.in(call), dim, output.in(call));
  });
}

void visit_bmm(Visit& visit, const Node& node) {
  const Input left(visit, node.value("self"));
  const Input right(visit, node.value("mat2"));
  const Output output(visit, node.output());
  visit.run([=](const Call& call) { loops::multiply_matrices(left.in(call), right.in(call), output.in(call)); });
}

void visit_convolution(Visit& visit, const Node& node) {
  const Input input(visit, node.value("input"));
  const Input weight(visit, node.value("weight"));
  const std::optional<Input> bias = Input::optional(visit, node.optional_value("bias"));
  const Output output(visit, node.output());
  visit.run([=, convolution = kernels::convolution_of(node)](const Call& call) {
    loops::convolve(convolution, input.in(call), weight.in(call), bias ? std::optional(bias->in(call)) : std::nullopt,
                    output.in(call));
  });
}

void visit_pool(Visit& visit, const Node& node) {
  const Input input(visit, node.value("self"));
  const Output output(visit, node.output());
  visit.run([=, pooling = kernels::pooling_of(node)](const Call& call) {
    loops::pool(pooling, input.in(call), output.in(call));
  });
}

}  // namespace

void add_structure_visitors(std::vector<plugin::Visitor>& visitors) {
  using enum loops::Reduction;
  for (const char* target : kernels::kMovementTargets) visitors.push_back({target, kAllDTypes, visit_movement});
  visitors.insert(visitors.end(), {
                                      {"aten.index_select.default", kAllDTypes, visit_index_select},
                                      {"aten.index_copy.default", kAllDTypes, visit_update},
                                      {"aten.index_reduce.default", kNumbers, visit_update},
                                      {"aten.argsort.stable", kNumbers, visit_argsort},
                                      {"aten.sum.dim_IntList", kNumbers, visit_reduction<kSum>},
                                      {"aten.amax.default", kAllDTypes, visit_reduction<kMaximum>},
                                      {"aten.amin.default", kAllDTypes, visit_reduction<kMinimum>},
                                      {"aten.argmax.default", kNumbers, visit_reduction<kIndexOfMaximum>},
                                      {"aten.argmin.default", kNumbers, visit_reduction<kIndexOfMinimum>},
                                      {"aten.cumsum.default", kNumbers, visit_cumulative_sum},
                                      {"aten.bmm.default", kNumbers, visit_bmm},
                                      {"aten.convolution.default", kFloats, visit_convolution},
                                      {"aten.max_pool2d.default", kNumbers, visit_pool},
                                      {"aten.avg_pool2d.default", kFloats, visit_pool},
                                      {"aten._adaptive_avg_pool2d.default", kFloats, visit_pool},
                                  });
}

}  // namespace ferrule::reference
