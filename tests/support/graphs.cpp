#include "support/graphs.hpp"

#include <utility>

#include "host/compiler/lowering.hpp"
#include "host/runtime/runner.hpp"
#include "plugins/tape.hpp"

namespace ferrule::test {

core::Tensor TestGraph::random(const core::TensorType& type) {
  core::Tensor tensor = core::Tensor::allocate(type);
  for (int64_t index = 0; index < core::element_count(type.shape); ++index) {
    store_as(type.dtype, tensor.buffer.mutable_data(), index, std::uniform_real_distribution(-1.0, 1.0)(random_));
  }
  return tensor;
}

core::Traced TestGraph::input(core::Shape shape, DType dtype) {
  const core::Tensor& sample = model_.samples.emplace_back(random({dtype, std::move(shape)}));
  return builder_[graph().inputs.emplace_back(graph().add_value("input", sample.type))];
}

core::Traced TestGraph::constant(core::Shape shape) {
  return builder_.constant(random({DType::kFloat32, std::move(shape)}));
}

core::Traced TestGraph::integers(core::Shape shape, DType dtype, int64_t low, int64_t high) {
  core::Tensor tensor = core::Tensor::allocate({dtype, std::move(shape)});
  for (int64_t index = 0; index < core::element_count(tensor.type.shape); ++index)
    store_as(dtype, tensor.buffer.mutable_data(), index, std::uniform_int_distribution(low, high)(random_));
  return builder_.constant(std::move(tensor));
}

core::Traced through_integers(core::Traced x, double scale, int64_t zero_point, DType stored) {
  const std::vector<core::Argument> rest{scale, zero_point, lowest_of(stored), highest_of(stored), stored};
  return x.call("quantized_decomposed.quantize_per_tensor.default", rest)
      .call("quantized_decomposed.dequantize_per_tensor.default", rest);
}

core::Model TestGraph::returning(const core::ValueIds& outputs) {
  graph().outputs = outputs;
  return model_;
}

std::shared_ptr<const host::Registry> registry(const std::vector<const FerrulePlugin*>& more) {
  auto found = std::make_shared<host::Registry>(
      host::find_plugin_files({PLUGINS, TEST_PLUGINS "/simulated"}, Registry::Search::kNamedOnly));
  found->open_all();
  std::vector plugins{plugin_of([] { return plugin::Plugin{"tape_a", "1", tape::create, tape::options()}; }),
                      plugin_of([] { return plugin::Plugin{"tape_b", "1", tape::create, tape::options()}; })};
  plugins.insert(plugins.end(), more.begin(), more.end());
  for (const FerrulePlugin* plugin : plugins) found->add(host::PluginLibrary::from_abi(plugin, "in this process"));
  return found;
}

host::Options on(std::vector<std::string> backends) {
  host::Options options;
  options.backends = std::move(backends);
  options.log = [](LogLevel, std::string_view message) {
    throw std::logic_error("unexpected: " + std::string(message));
  };
  return options;
}

std::vector<float> run(host::Program& model) {
  std::vector<float> all;
  for (const auto& [type, buffer] : host::Runner(model.plan()).run(model.model().samples)) {
    for (int64_t index = 0; index < core::element_count(type.shape); ++index)
      all.push_back(load_as<float>(type.dtype, buffer.data(), index));
  }
  return all;
}

std::vector<float> run_on_reference(const core::Model& model) {
  // Lowered as it is, so that no pass has a hand in the expected values.
  host::BackendSet backends(registry(), on({}));
  core::Model lowered = model;
  lowered.lowerings = {*lower(model.graph, backends, {.backends = {"reference"}}).lowering};
  host::Program compiled(lowered, registry(), on({}));
  return run(compiled);
}

core::Model as_first_release(const host::Program& model) {
  core::Model stored = model.model();
  stored.lowerings = {*model.lowering()};
  stored.format_version = 1;
  return stored;
}

std::vector<std::string> operators_of(const core::Graph& graph) {
  std::vector<std::string> names;
  for (const core::Node& node : graph.nodes) {
    const size_t start = node.op->name.find('.') + 1;
    names.push_back(node.op->name.substr(start, node.op->name.rfind('.') - start));
  }
  return names;
}

std::vector<std::string> placement_of(const host::Program& model) {
  std::vector<std::string> names = operators_of(model.lowering()->graph);
  for (const core::Partition& partition : model.lowering()->partitions) {
    for (size_t node = partition.nodes().begin; node < partition.nodes().end; ++node)
      names[node] += "@" + partition.backend;
  }
  return names;
}

}  // namespace ferrule::test
