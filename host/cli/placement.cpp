// The commands that are about a model's placement: `explain`, `compile` and `extract`.
#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "host/inspect/presentation/explanation.hpp"
#include "inputs.hpp"
#include "profile.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

using Milliseconds = std::map<std::string, double>;

Milliseconds measure(const Program& program, const Arguments& arguments) {
  constexpr size_t kCalls = 11;
  const std::vector<Tensor> inputs = read_inputs(program, arguments);
  Runner runner(program);
  runner.run(inputs);
  return milliseconds_by_node(runner.profile(inputs, kCalls));
}

}  // namespace

void explain_model(const Arguments& arguments) {
  check_spares_model(arguments, arguments.output, "--html");
  const Program program = open_model(arguments, arguments.profiles ? Purpose::kRunning : Purpose::kPlacing);
  const std::vector<NodeInfo> nodes = program.explain();
  if (!arguments.output.empty()) {
    write_file(arguments.output,
               presentation::explanation_page(nodes, std::filesystem::path(arguments.model).filename().string(),
                                              arguments.profiles ? measure(program, arguments) : Milliseconds()));
  }
  if (arguments.wants_json) {
    say_json(presentation::explanation_json(nodes));
  } else if (arguments.output.empty()) {
    say(presentation::explanation_text(nodes));
  } else {
    say(fmt::format("wrote {}: {}", arguments.output, presentation::headline_of(nodes)));
  }
}

void compile_model(const Arguments& arguments) {
  // A .frl may be placed anew over itself.
  const std::string extension = boost::to_lower_copy(std::filesystem::path(arguments.output).extension().string());
  if (extension == ".pt2" || extension == ".pte") check_spares_model(arguments, arguments.output, "-o");
  const Program program = open_model(arguments, extension == ".pte" ? Purpose::kExecuTorch : Purpose::kPlacing);
  program.save(arguments.output);
  say(fmt::format("wrote {}: {}", arguments.output, presentation::headline_of(program.explain())));
  const auto is_portable = [](const NodeInfo& node) { return node.backend == "executorch"; };
  if (extension == ".pte" && arguments.backends.empty() && std::ranges::all_of(program.explain(), is_portable))
    tell("note", "ExecuTorch's own kernels are slow; name a backend that has a delegate, as in --backends xnnpack");
}

void extract_payloads(const Arguments& arguments) {
  // A payload can be a model itself, and would go with the other files of its extraction.
  const std::filesystem::path model = arguments.model;
  if (model.stem().string().find_first_not_of("0123456789") == std::string::npos && model.extension() != ".pt2" &&
      model.extension() != ".frl" && model.extension() != ".pte")
    check_spares_model(arguments, arguments.output / model.filename(), "-o");
  const std::vector<std::filesystem::path> files = open_model(arguments, Purpose::kPlacing).extract(arguments.output);
  for (const std::filesystem::path& file : files) say(file.string());
  say((std::filesystem::path(arguments.output) / "manifest.json").string());
  if (files.empty()) tell("note", "only graph backends have payloads, and none took a node; name one with --backends");
}

}  // namespace ferrule::cli
