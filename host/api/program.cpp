#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <range/v3/view/zip.hpp>
#include <utility>

#include "access.hpp"
#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/data/progress.hpp"
#include "core/formats/pt2/signature.hpp"
#include "core/generic/flow_examples.hpp"
#include "core/generic/input_shapes.hpp"
#include "fork_gate.hpp"
#include "host/inspect/extract.hpp"
#include "host/inspect/node_info.hpp"
#include "host/inspect/verify.hpp"
#include "host/program/open.hpp"

namespace ferrule {
namespace {

std::vector<TensorInfo> infos_of(const core::Graph& graph, const core::ValueIds& ids) {
  return ids | ranges::views::transform([&](core::ValueId id) { return host::info_of(graph[id]); }) |
         ranges::to<std::vector>;
}

/// `path` may be empty.
Program compile_file(const Registry& registry, const core::Buffer& file, const Options& options,
                     const std::string& path) {
  const ForkGate::Pass pass;
  const host::Registry& plugins = *Access::impl(registry);
  const host::Options& chosen = *Access::impl(options);
  const auto about_the_file = [&](const auto& body) {
    try {
      return path.empty() ? body() : core::in_context(path, body);
    } catch (const std::bad_alloc&) {
      core::fail("out of memory");
    }
  };
  about_the_file([&] { open_plugins_for(file, plugins); });
  for (const std::string& name : chosen.backends) plugins.find(name);
  for (const auto& [plugin, reason, is_shadowed] : plugins.failures()) {
    if (!is_shadowed)
      host::Services(chosen).log(LogLevel::kWarning, fmt::format("skipped {}: {}", plugin.string(), reason));
  }
  // A wrong name is no fault of the file, and should not wait for it to be read.
  for (const std::string& name : chosen.backends) plugins.at(name);
  return about_the_file(
      [&] { return Access::make_program(read_model(file, plugins, chosen.model_name, path), registry, options); });
}

}  // namespace

Program Access::make_program(core::Model model, const Registry& registry, const Options& options) {
  auto impl = std::make_shared<Program::Impl>(std::move(model), registry.impl_, *options.impl_);
  const core::Graph& graph = impl->border();
  impl->inputs = infos_of(graph, graph.inputs);
  impl->outputs = infos_of(graph, graph.outputs);
  impl->signature = impl->model().signature.empty() ? flat_signature_of(graph) : impl->model().signature;
  for (const core::InputWrite& write : graph.input_writes) impl->inputs[write.input].is_written = true;
  for (const host::Device* device : impl->host::Program::devices()) impl->devices.push_back(make_device(*device));
  for (const uint32_t place : impl->model().complex_inputs) impl->inputs[place].is_complex = true;
  for (const uint32_t place : impl->model().complex_outputs) impl->outputs[place].is_complex = true;
  if (const auto& flow = impl->model().flow) {
    const auto from_data = dims_from_data(*flow);
    for (const auto& [output, dims] : ranges::views::zip(impl->outputs, from_data)) {
      for (const size_t dim : dims) output.free_dims.push_back({dim});
    }
  }
  if (const core::GenericGraph* generic = impl->model().generic_border()) {
    const auto free_dims = free_dims_of(*generic);
    for (const auto& [input, dims] : ranges::views::zip(impl->inputs, free_dims)) {
      for (const auto& [dim, range] : dims) input.free_dims.push_back({dim, range.minimum, range.maximum});
    }
  }
  return Program(std::move(impl));
}

Program compile(const Registry& registry, const std::filesystem::path& model, const Options& options) {
  const core::Buffer file = core::in_context(model.string(), [&] { return core::Buffer::map(model); });
  return compile_file(registry, file, options, model.string());
}

Program compile(const Registry& registry, std::span<const std::byte> model, const Options& options) {
  return compile_file(registry, core::Buffer::copy_of(model), options, "");
}

void pause_compiling() { ForkGate::close(); }
void resume_compiling() { ForkGate::open(); }

void interruptibly(const std::function<void()>& check, const std::function<void()>& work) {
  const core::InterruptScope scope(check);
  work();
}

void with_progress(const std::function<void(std::string_view, size_t, size_t)>& handler,
                   const std::function<void()>& work) {
  const core::ProgressScope scope(&handler);
  work();
}

Program::Program(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::vector<TensorInfo>& Program::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Program::outputs() const { return impl_->outputs; }

std::vector<TensorInfo> Program::outputs_for(const std::vector<std::vector<int64_t>>& input_shapes) const {
  const ForkGate::Pass pass;
  const auto outputs_of = [&](const core::Graph& graph) {
    std::vector<TensorInfo> outputs = infos_of(graph, graph.outputs);
    for (const uint32_t place : impl_->model().complex_outputs) outputs[place].is_complex = true;
    return outputs;
  };
  const auto& flow = impl_->model().flow;
  if (!flow) return outputs_of(impl_->plan_for(input_shapes)->graph());
  core::check(std::ranges::all_of(impl_->outputs, [](const TensorInfo& output) { return output.free_dims.empty(); }) &&
                  std::ranges::none_of(flow->border.inputs, &core::GenericInput::is_number),
              "the shapes of the model's outputs depend on more than its inputs' shapes, so only a call can tell them");
  return outputs_of(border_graph(*flow, input_shapes));
}

ShapeCacheInfo Program::shape_cache() const {
  const ForkGate::Pass pass;
  return impl_->shape_cache();
}

std::vector<Tensor> Program::sample_inputs() const {
  const core::Model& model = impl_->model();
  core::check(model.sample_problem.empty(), "the model has no usable sample inputs: {}", model.sample_problem);
  std::vector<Tensor> samples;
  samples.reserve(model.samples.size());
  for (const auto& [type, buffer] : model.samples)
    samples.push_back(Access::make_tensor(core::Tensor{type, core::Buffer::copy_of(buffer.bytes())}));
  return samples;
}

std::vector<NodeInfo> Program::explain() const {
  const ForkGate::Pass pass;
  std::vector<NodeInfo> all;
  for (const auto& lowering : impl_->first_lowerings()) {
    std::vector<NodeInfo> nodes = host::describe_nodes(*lowering);
    for (auto& [node, transfer] : impl_->transfers(*lowering)) nodes[node].transfers.push_back(std::move(transfer));
    // Each stage of a flow goes on counting where the one before it ended.
    for (NodeInfo& node : nodes) {
      node.partition += all.empty() ? 0 : all.back().partition + 1;
      node.step += all.empty() ? 0 : all.back().step + 1;
      for (size_t& producer : node.producers) producer += all.size();
    }
    std::ranges::move(nodes, std::back_inserter(all));
  }
  return all;
}

const std::string& Program::signature() const { return impl_->signature; }
const std::vector<Device>& Program::devices() const { return impl_->devices; }
bool Program::has_state() const { return !impl_->model().graph.states.empty(); }

Verification Program::verify(std::span<const Tensor> inputs, const VerifyOptions& options) const {
  check_count("input", impl_->inputs, inputs);
  const core::Graph& graph = impl_->model().graph;
  std::vector<core::Tensor> tensors;
  for (size_t index = 0; index < inputs.size(); ++index) {
    core::Value expected = graph[graph.inputs[index]];
    if (impl_->model().generic_border() != nullptr) expected.type.shape = inputs[index].shape();  // Lowering checks it.
    check_type("input", expected, tensors.emplace_back(Access::as_core(inputs[index])).type);
  }
  const ForkGate::Pass pass;
  return impl_->reading([&] { return host::verify(*impl_, tensors, options); });
}

void Program::save(const std::filesystem::path& path) const {
  const ForkGate::Pass pass;
  impl_->save(path);
}

std::vector<std::byte> Program::serialize() const {
  const ForkGate::Pass pass;
  return impl_->serialize();
}

std::vector<std::filesystem::path> Program::extract(const std::filesystem::path& folder) const {
  const ForkGate::Pass pass;
  return host::extract(*impl_, folder);
}

}  // namespace ferrule
