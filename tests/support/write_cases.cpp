// Writes conformance cases as `ferrule extract` would, for judges outside Ferrule.
//
// usage: ferrule_write_cases PLUGIN_FOLDER BACKEND KEY=VALUE FILTER COUNT FOLDER
//
// For each declared operator and dtype whose group has FILTER in its name, it writes COUNT cases that the backend runs
// whole. Each folder also has input_N.npy, the backend's output_N.npy and the reference backend's expected_N.npy.
#include <algorithm>
#include <iostream>

#include "core/archives/npy.hpp"
#include "core/data/check.hpp"
#include "host/conformance/cases.hpp"
#include "host/conformance/driver/protocol.hpp"
#include "host/inspect/extract.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::conformance {
namespace {

namespace fs = std::filesystem;

void write_all(const fs::path& folder, const char* stem, const std::vector<core::Tensor>& tensors) {
  for (size_t index = 0; index < tensors.size(); ++index)
    core::write_npy(folder / fmt::format("{}_{}.npy", stem, index), tensors[index]);
}

/// PyTorch's int32 wraps, where other formats leave the result open.
bool may_overflow(const Case& test) {
  std::vector<core::Tensor> tensors = test.inputs[0];
  for (const core::Value& value : test.graph.values) {
    if (value.constant) tensors.push_back({value.type, *value.constant});
  }
  return std::ranges::any_of(tensors, [](const core::Tensor& tensor) {
    return tensor.type.dtype == DType::kInt32 && tensor.buffer.size() > 0 &&
           std::abs(load_as<double>(DType::kInt32, tensor.buffer.data(), 0)) > 1000;
  });
}

bool covers(const core::Lowering& lowering, const std::string& backend, const std::string& group) {
  return std::ranges::any_of(lowering.partitions, [&](const core::Partition& partition) {
    const auto first = lowering.graph.nodes.begin();
    return partition.backend == backend &&
           std::any_of(first + partition.nodes().begin, first + partition.nodes().end,
                       [&](const core::Node& node) { return group_of(lowering.graph, node) == group; });
  });
}

void write_cases(const std::vector<std::string>& arguments) {
  constexpr int kDraws = 5000;
  const auto registry =
      std::make_shared<const host::Registry>(host::find_plugin_files({arguments.at(0)}, Registry::Search::kNamedOnly));
  const std::string& backend = arguments.at(1);
  host::Options options;
  options.backends = {backend};
  options.is_strict = true;
  options.threads = 1;
  const size_t equals = arguments.at(2).find('=');
  options.backend_options[backend][arguments[2].substr(0, equals)] = arguments[2].substr(equals + 1);
  const PluginInfo subject = host::BackendSet(registry, options).get(backend).info();
  host::Options oracle;
  oracle.backends = {"reference"};
  oracle.threads = 1;

  for (const std::string& group : groups_of(subject)) {
    if (group.find(arguments.at(3)) == std::string::npos || group.find('.') == std::string::npos ||
        group.find(kShapeMark) != std::string::npos)
      continue;
    std::seed_seq seed(group.begin(), group.end());
    std::mt19937_64 random(seed);
    int left = std::stoi(arguments.at(4));
    for (int draw = 0; left > 0; ++draw) {
      core::check(draw < kDraws, "found too few cases for {}", group);
      Choices choices(random);
      const std::optional<Case> test = make_case(group, choices, subject, {});
      if (!test || may_overflow(*test)) continue;
      // With a lowering, the graph counts as simplified already, and stays as it was drawn.
      const core::Model model{test->graph, {core::Lowering{}}, {}, ""};
      std::optional<host::Program> compiled;
      try {
        compiled.emplace(model, registry, options);
      } catch (const Error&) {
        continue;
      }
      if (!covers(*compiled->lowering(), backend, group)) continue;
      const fs::path folder = fs::path(arguments.at(5)) / group / std::to_string(--left);
      host::extract(*compiled, folder);
      write_all(folder, "input", test->inputs[0]);
      write_all(folder, "output", host::Runner(compiled->plan()).run(test->inputs[0]));
      write_all(folder, "expected", host::Runner(host::Program(model, registry, oracle).plan()).run(test->inputs[0]));
    }
  }
}

}  // namespace
}  // namespace ferrule::conformance

int main(int argc, char** argv) {
  try {
    ferrule::conformance::write_cases({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
