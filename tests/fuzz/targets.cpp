#include "fuzz/targets.hpp"

#include <algorithm>

#include "core/archives/npy.hpp"
#include "core/archives/zip.hpp"
#include "core/formats/pt2/numbers.hpp"
#include "core/formats/pt2/pickle.hpp"
#include "core/formats/pt2/signature.hpp"
#include "core/formats/pt2/size_parser.hpp"
#include "core/formats/pt2/translate.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/graph/work.hpp"
#include "core/passes/passes.hpp"
#include "fuzz/operator_call.hpp"
#include "host/inspect/node_info.hpp"
#include "host/program/open.hpp"
#include "host/program/program.hpp"
#include "host/runtime/flow_runner.hpp"

namespace ferrule::fuzz {
namespace {

using core::Buffer;

/// Small, so that whatever is allowed is also quick.
constexpr size_t kMemoryLimit = size_t{2} << 20U;

host::Options quietly_on(std::vector<std::string> backends) {
  host::Options options;
  options.backends = std::move(backends);
  options.threads = 1;
  options.log = [](LogLevel, std::string_view) {};
  return options;
}

bool is_quick(const host::Plan& plan) {
  constexpr double kMostOperations = 2e6;
  double operations = 0;
  for (const NodeInfo& node : host::describe_nodes(*plan.lowering)) operations += node.operations;
  return operations <= kMostOperations;
}

std::vector<core::Tensor> inputs_for(const core::Graph& graph) {
  std::vector<core::Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const core::ValueId input : graph.inputs) inputs.push_back(small_numbers(graph[input].type));
  return inputs;
}

void call(const host::Plan& plan) {
  if (is_quick(plan)) host::Runner(plan).run(inputs_for(plan.graph()));
}

/// A loop may rightly never end, so the call is stopped after a while.
void call_flow(host::Program& program) {
  struct Enough : std::exception {};
  const core::Model& model = program.model();
  host::Runner runner(*model.flow);
  host::FlowRunner flow(*model.flow, model.graph, runner, [&](const core::Variant& variant) {
    std::shared_ptr<const host::Plan> plan = program.plan_of(variant);
    if (!is_quick(*plan)) throw Enough();
    return plan;
  });
  const std::function<void()> check = [checks = 0]() mutable {
    if (++checks > 3000) throw Enough();
  };
  try {
    const core::InterruptScope scope(check);
    flow.run(model.samples.empty() ? inputs_for(model.graph) : model.samples);
  } catch (const Enough&) {  // NOLINT(bugprone-empty-catch)
  }
}

void compile_and_call(const core::Model& model, std::vector<std::string> backends) {
  host::Program compiled(model, registry(), quietly_on(std::move(backends)));
  if (model.flow) return call_flow(compiled);
  call(compiled.plan());
  if (!model.generic) return;
  core::Shapes shapes = model.graph.input_shapes();
  const auto free_dims = free_dims_of(*model.generic);
  for (size_t input = 0; input < shapes.size(); ++input) {
    for (const auto& [dim, range] : free_dims.at(input)) {
      if (dim < shapes[input].size()) shapes[input][dim] += 2;
    }
  }
  call(*compiled.plan_for(shapes));
}

void any_file(const Buffer& file) {
  open_plugins_for(file, *registry());
  compile_and_call(read_model(file, *registry()), {});
}

/// A .frl also keeps a graph to place anew.
void program(const Buffer& file) {
  const core::Model model = read_model(file, *registry());
  compile_and_call(model, {});
  compile_and_call(model, {"cpu"});
}

void graph(const Buffer& json) {
  core::ExportedProgram exported = core::parse_exported_program(json.text());
  std::map<std::string, core::Tensor> weights;
  for (const auto& [name, path] : exported.weights) weights[path] = small_numbers(exported.tensor(name).fixed_type());
  add_number_outputs(exported);
  const core::Model model = model_of(translate(exported, weights, {}));
  signature_of(exported);
  compile_and_call(model, {"cpu"});
}

void operator_call(const Buffer& input) {
  const auto [model, backend] = operator_call_of(input.text());
  compile_and_call(model, {backend});
}

/// Many times quicker without the call, and so it gets deeper into the rules.
void rule(const Buffer& input) { core::validate(operator_call_of(input.text()).model.graph); }

void size_expression(const Buffer& text) {
  const core::SizeExpression largest = core::SizeExpression::of(static_cast<double>(INT64_MAX));
  const core::SizeExpression size = core::parse_size(
      text.text(), {[](std::string_view name) -> size_t { return name == "s0"   ? 0
                                                                 : name == "s1" ? 1
                                                                                : 2; },
                    [&](const std::string&, int64_t) -> const core::SizeExpression& { return largest; }});
  core::nearest_integer(size.at({7, 0, std::nullopt}));
}

void pickle(const Buffer& input) {
  const std::string storage(256, '\1');
  const std::string zip =
      plain_zip({{"a/data.pkl", std::string(input.text())}, {"a/data/0", storage}, {"a/data/1", storage}});
  const Buffer file = Buffer::copy_of(std::as_bytes(std::span(zip)));
  core::read_saved_tensors(file);
  for (const auto& [path, tensor] : core::read_saved_dictionary(file)) tensor.gather();
}

void npy(const Buffer& file) {
  if (core::Zip::is_zip(file)) {
    core::read_npz(file);
  } else {
    core::read_npy(file).to(DType::kFloat32);
  }
}

}  // namespace

const std::map<std::string, Target, std::less<>>& targets() {
  static const std::map<std::string, Target, std::less<>> all{{"archive", any_file},
                                                              {"graph", graph},
                                                              {"operator", operator_call},
                                                              {"rule", rule},
                                                              {"size_expression", size_expression},
                                                              {"pickle", pickle},
                                                              {"npy", npy},
                                                              {"program", program},
                                                              {"pte", any_file},
                                                              {"tosa", any_file},
                                                              {"xnnpack", any_file},
                                                              {"mps", any_file}};
  return all;
}

bool accepts(Target target, std::string_view input) {
  const Buffer bytes = Buffer::copy_of(std::as_bytes(std::span(input)));
  core::set_memory_limit(kMemoryLimit);
  bool is_accepted = true;
  try {
    target(bytes);
  } catch (const Error&) {
    is_accepted = false;
  }
  core::set_memory_limit(0);
  return is_accepted;
}

const std::shared_ptr<const host::Registry>& registry() {
  static const auto shipped =
      std::make_shared<const host::Registry>(host::find_plugin_files({PLUGINS}, Registry::Search::kNamedOnly));
  return shipped;
}

std::string plain_zip(const std::map<std::string, std::string>& entries) {
  const auto field = [](uint64_t number, size_t size) {
    return std::string(reinterpret_cast<const char*>(&number), size);
  };
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  std::string file;
  std::string directory;
  for (const auto& [name, contents] : entries) {
    const std::string sizes = field(contents.size(), 4) + field(contents.size(), 4) + field(name.size(), 4);
    directory += fmt::format("PK\1\2{}{}{}{}{}", zeros(16), sizes, zeros(10), field(file.size(), 4), name);
    file += fmt::format("PK\3\4{}{}{}{}", zeros(14), sizes, name, contents);
  }
  return fmt::format("{}{}PK\5\6{}{}{}{}{}", file, directory, zeros(6), field(entries.size(), 2),
                     field(directory.size(), 4), field(file.size(), 4), zeros(2));
}

}  // namespace ferrule::fuzz
