// The commands `plugins` and `ops`.
#include <nlohmann/json.hpp>
#include <set>

#include "commands.hpp"
#include "host/inspect/presentation/capabilities.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

using presentation::dtype_names;
using presentation::execution_text;
using presentation::json_of;

/// The named plugins, or all of them, under the given options.
std::vector<PluginInfo> chosen_plugins(const Registry& registry, const Arguments& arguments) {
  std::vector<std::string> names = arguments.backends;
  if (names.empty()) {
    for (const PluginInfo& plugin : registry.plugins()) names.push_back(plugin.name);
  }
  std::vector<PluginInfo> plugins;
  plugins.reserve(names.size());
  for (const std::string& name : names) plugins.push_back(registry.plugin(name, options_of(arguments)));
  return plugins;
}

void list_signatures(const Arguments& arguments) {
  const Registry registry = find_plugins(arguments).screened();
  std::set<std::string> declared;
  for (const std::string& name : arguments.backends) {
    for (const OperatorInfo& op : registry.plugin(name, options_of(arguments)).operators) declared.insert(op.target);
  }
  Json json{{"signatures", Json::object()}};
  for (const auto& [target, listed] : registry.signatures()) {
    if (!arguments.backends.empty() && !declared.contains(target)) continue;
    Json& entry = json["signatures"][target] = Json::array();
    std::vector<std::string> words;
    for (const auto& [name, type] : listed) {
      entry.push_back({{"name", name}, {"type", type}});
      words.push_back(fmt::format("{} {}", type, name));
    }
    if (!arguments.wants_json) say(fmt::format("{}({})", target, fmt::join(words, ", ")));
  }
  if (arguments.wants_json) say_json(json);
}

}  // namespace

void list_plugins(const Arguments& arguments) {
  const Registry registry = find_plugins(arguments).screened();
  const std::vector<PluginInfo> plugins = chosen_plugins(registry, arguments);
  if (arguments.wants_json) {
    Json json{{"plugins", Json::array()}, {"failed", Json::array()}};
    for (const PluginInfo& plugin : plugins) json["plugins"].push_back(json_of(plugin));
    for (const PluginFailure& failure : registry.failures())
      json["failed"].push_back({{"path", failure.path.string()}, {"reason", failure.reason}});
    say_json(json);
    return;
  }
  std::vector<std::vector<std::string>> rows{{"NAME", "VERSION", "RUNS", "OPERATORS", "DEVICE", "PATH"}};
  for (const PluginInfo& plugin : plugins) {
    rows.push_back({plugin.name, plugin.version, execution_text(plugin.execution),
                    std::to_string(plugin.operators.size()), plugin.device, plugin.path.string()});
  }
  say_table(rows);
  for (const PluginInfo& plugin : plugins) {
    for (const OptionInfo& option : plugin.options) {
      say(fmt::format("option {}.{}: {} (default: {})", plugin.name, option.key, option.help, option.default_value));
    }
  }
  for (const PluginFailure& failure : registry.failures())
    say(fmt::format("not loaded: {}: {}", failure.path.string(), failure.reason));
}

void list_operators(const Arguments& arguments) {
  if (arguments.wants_signatures) return list_signatures(arguments);
  Json json{{"backends", Json::object()}};
  for (const PluginInfo& plugin : chosen_plugins(find_plugins(arguments).screened(), arguments)) {
    json["backends"][plugin.name] = presentation::operators_json(plugin);
    std::vector<std::vector<std::string>> rows;
    rows.reserve(plugin.operators.size());
    for (const OperatorInfo& op : plugin.operators) {
      rows.push_back({op.target, fmt::to_string(fmt::join(dtype_names(op), " "))});
    }
    if (arguments.wants_json) continue;
    say(fmt::format("{} ({})", plugin.name, counted(rows.size(), "operator")));
    say_table(rows, "  ");
  }
  if (arguments.wants_json) say_json(json);
}

}  // namespace ferrule::cli
