// The commands that place a model without running it: `explain`, `compile` and `extract`.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

/// "70 nodes in 4 partitions: onednn 66, cpu 4"
std::string summary_of(const std::vector<NodeInfo>& nodes) {
  if (nodes.empty()) return "no nodes: the model returns only its inputs and constants";
  std::map<std::string, size_t> counts;
  for (const NodeInfo& node : nodes) ++counts[node.backend];
  std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> shares;
  shares.reserve(sorted.size());
  for (const auto& [backend, count] : sorted) shares.push_back(fmt::format("{} {}", backend, count));
  return fmt::format("{} in {}: {}", counted(nodes.size(), "node"), counted(nodes.back().partition + 1, "partition"),
                     fmt::join(shares, ", "));
}

Json json_of(const NodeInfo& node) {
  Json declined = Json::object();
  for (const auto& [backend, reason] : node.declined) declined[backend] = reason;
  return {{"name", node.name},
          {"target", node.target},
          {"backend", node.backend},
          {"partition", node.partition},
          {"step", node.step},
          {"module", node.module_path},
          {"source", {{"name", node.source_name}, {"target", node.source_target}}},
          {"dtype", name_of(node.output.dtype)},
          {"shape", node.output.shape},
          {"operations", node.operations},
          {"declined", declined}};
}

}  // namespace

void explain_model(const Arguments& arguments) {
  const std::vector<NodeInfo> nodes = open_model(arguments).explain();
  if (arguments.wants_json) {
    Json json{{"nodes", Json::array()}};
    for (const NodeInfo& node : nodes) json["nodes"].push_back(json_of(node));
    say_json(json);
    return;
  }
  say(summary_of(nodes));
  std::vector<std::vector<std::string>> rows{{}, {"PART", "BACKEND", "NODE", "OPERATOR", "RESULT", "MODULE"}};
  for (size_t index = 0; index < nodes.size(); ++index) {
    const NodeInfo& node = nodes[index];
    const bool is_fused = index > 0 && nodes[index - 1].step == node.step;
    rows.push_back({std::to_string(node.partition), node.backend, (is_fused ? "+ " : "") + node.name, node.target,
                    type_text(node.output), node.module_path});
    for (const auto& [backend, reason] : node.declined)
      rows.push_back({"", "", fmt::format("  not {}: {}", backend, reason)});
  }
  if (!nodes.empty()) say_table(rows);
}

void compile_model(const Arguments& arguments) {
  const Program program = open_model(arguments);
  std::error_code ignored;
  if (std::filesystem::path(arguments.output).extension() == ".pt2" &&
      std::filesystem::equivalent(arguments.model, arguments.output, ignored)) {
    throw Error(fmt::format("-o would replace the model {} itself; name a .frl file", arguments.model));
  }
  program.save(arguments.output);
  say(fmt::format("wrote {}: {}", arguments.output, summary_of(program.explain())));
}

void extract_payloads(const Arguments& arguments) {
  const std::vector<std::filesystem::path> files = open_model(arguments).extract(arguments.output);
  for (const std::filesystem::path& file : files) say(file.string());
  say((std::filesystem::path(arguments.output) / "manifest.json").string());
  if (files.empty()) tell("note", "only graph backends have payloads, and none took a node; name one with --backends");
}

}  // namespace ferrule::cli
