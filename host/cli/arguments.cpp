#include "arguments.hpp"

#include <utility>

#include "host/inspect/presentation/progress.hpp"
#include "spelling.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

/// A name that comes again starts the next set of shapes.
void add_shapes(Options& options, const std::vector<std::string>& words) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const std::string& word : words) {
    for (const auto& [name, shape] : parse_pairs(word, kShapeForm)) {
      if (shapes.contains(name)) options.shapes(std::exchange(shapes, {}));
      shapes[name] = parse_shape(shape);
    }
  }
  if (!shapes.empty()) options.shapes(shapes);
}

}  // namespace

Registry find_plugins(const Arguments& arguments) {
  return Registry({arguments.plugin_folders.begin(), arguments.plugin_folders.end()}, Registry::Search::kEnvironment);
}

Options options_of(const Arguments& arguments) {
  Options options;
  options.backends(arguments.backends).strict(arguments.is_strict).tune(arguments.tunes).threads(arguments.threads);
  options.model(arguments.model_name).forbid_new_shapes(arguments.forbids_new_shapes);
  add_shapes(options, arguments.shapes);
  options.log([tunes = arguments.tunes](LogLevel level, std::string_view message) {
    if (level == LogLevel::kWarning) tell("warning", message);
    if (level == LogLevel::kInfo && tunes) tell("tune", message);
  });
  for (const std::string& option : arguments.options) {
    const size_t equals = option.find('=');
    options.set(option.substr(0, equals), option.substr(equals + 1));
  }
  for (const std::string& word : arguments.pins) {
    for (const auto& [subject, backend] : parse_pairs(word, kPinForm)) options.pin(subject, backend);
  }
  return options;
}

Program open_model(const Arguments& arguments, Purpose purpose) {
  set_memory_limit(arguments.memory_limit);
  return presentation::showing_progress([&] {
    return compile(find_plugins(arguments), arguments.model,
                   options_of(arguments)
                       .defer_loading(purpose != Purpose::kRunning)
                       .for_executorch(purpose == Purpose::kExecuTorch));
  });
}

void check_spares_model(const Arguments& arguments, const std::string& file, std::string_view flag) {
  std::error_code ignored;
  if (std::filesystem::equivalent(arguments.model, file, ignored))
    throw Error(fmt::format("{} would replace the model {} itself; name another file", flag, arguments.model));
}

}  // namespace ferrule::cli
