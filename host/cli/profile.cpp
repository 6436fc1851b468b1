#include "profile.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "ferrule/ferrule.hpp"
#include "host/system/median.hpp"

namespace ferrule::cli {
namespace {

struct Row {
  std::string name;
  double milliseconds = 0;
  double operations = 0;
  size_t steps = 0;

  double gigaflops() const { return milliseconds > 0 ? operations / milliseconds / 1e6 : 0; }
};

/// The node that a fused step or a partition is known by.
const NodeInfo& main_node_of(const StepProfile& step) {
  return *std::ranges::max_element(step.nodes, {}, &NodeInfo::operations);
}

/// The steps, with each partition that its backend has timed in its parts.
std::vector<StepProfile> finest_of(const std::vector<StepProfile>& steps) {
  std::vector<StepProfile> finest;
  for (const StepProfile& step : steps) {
    if (step.parts.empty()) finest.push_back(step);
    finest.insert(finest.end(), step.parts.begin(), step.parts.end());
  }
  return finest;
}

Row row_of(const StepProfile& step) {
  Row row{main_node_of(step).name, 1e3 * median_of(step.durations), 0, 1};
  for (const NodeInfo& node : step.nodes) row.operations += node.operations;
  return row;
}

/// Adds each step to the rows that `names_of` its main node gives. The slowest row comes first.
template <class Names>
std::vector<Row> grouped(const std::vector<StepProfile>& steps, const Names& names_of) {
  std::map<std::string, Row> groups;
  for (const StepProfile& step : steps) {
    const Row own = row_of(step);
    for (const std::string& name : names_of(main_node_of(step))) {
      Row& row = groups[name];
      row = {name, row.milliseconds + own.milliseconds, row.operations + own.operations, row.steps + 1};
    }
  }
  std::vector<Row> rows;
  rows.reserve(groups.size());
  for (const auto& [name, row] : groups) rows.push_back(row);
  std::ranges::stable_sort(rows, std::greater(), &Row::milliseconds);
  return rows;
}

/// A module counts all that is inside it.
std::vector<std::string> modules_around(const NodeInfo& node) {
  std::vector<std::string> modules;
  for (size_t end = 0; end < node.module_path.size(); ++end) {
    end = std::min(node.module_path.find('.', end), node.module_path.size());
    modules.push_back(node.module_path.substr(0, end));
  }
  return modules;
}

struct Table {
  const char* key;
  const char* title;
  std::vector<Row> rows;
};

std::vector<Table> tables_of(const std::vector<StepProfile>& steps) {
  const std::vector<StepProfile> finest = finest_of(steps);
  return {{"backends", "BACKEND", grouped(steps, [](const NodeInfo& node) { return std::array{node.backend}; })},
          {"operators", "OPERATOR", grouped(finest, [](const NodeInfo& node) { return std::array{node.target}; })},
          {"modules", "MODULE", grouped(finest, modules_around)}};
}

Json details_of(const StepProfile& step) {
  Json names = Json::array();
  for (const NodeInfo& node : step.nodes) names.push_back(node.name);
  const NodeInfo& node = main_node_of(step);
  return {{"target", node.target},
          {"backend", node.backend},
          {"module", node.module_path},
          {"result", type_text(step.nodes.back().output)},
          {"nodes", names}};
}

Json json_of(const Row& row) { return {{"name", row.name}, {"ms", row.milliseconds}, {"gflops", row.gigaflops()}}; }

Json json_of(const StepProfile& step) {
  Json json = json_of(row_of(step));
  json.update(details_of(step));
  for (const StepProfile& part : step.parts) json["parts"].push_back(json_of(part));
  return json;
}

}  // namespace

void say_profile(const std::vector<StepProfile>& steps) {
  constexpr size_t kShown = 15;
  double total = 0;
  std::multimap<double, const StepProfile*, std::greater<>> slowest;
  const std::vector<StepProfile> finest = finest_of(steps);
  for (const StepProfile& step : steps) total += row_of(step).milliseconds;
  for (const StepProfile& step : finest) slowest.emplace(row_of(step).milliseconds, &step);
  const auto cells_of = [&](const Row& row) -> std::vector<std::string> {
    return {fmt::format("{:8.3f}", row.milliseconds),
            fmt::format("{:4.1f}%", total > 0 ? 100 * row.milliseconds / total : 0),
            row.operations > 0 ? fmt::format("{:7.1f}", row.gigaflops()) : "", row.name};
  };
  const auto say_first = [&](std::vector<std::vector<std::string>> lines, const std::vector<std::string>& titles) {
    const size_t count = lines.size();
    lines.resize(std::min(count, kShown));
    lines.insert(lines.begin(), {"      MS", "SHARE", "GFLOP/S"});
    lines.front().insert(lines.front().end(), titles.begin(), titles.end());
    say("");
    say_table(lines);
    if (count > kShown) say(fmt::format("and {} more, which --json lists", count - kShown));
  };
  for (const auto& [key, title, rows] : tables_of(steps)) {
    std::vector<std::vector<std::string>> lines;
    for (const Row& row : rows) lines.emplace_back(cells_of(row)).push_back(std::to_string(row.steps));
    if (!lines.empty()) say_first(lines, {title, "STEPS"});
  }
  std::vector<std::vector<std::string>> lines;
  for (const auto& [milliseconds, step] : slowest) {
    const NodeInfo& node = main_node_of(*step);
    std::vector<std::string>& cells = lines.emplace_back(cells_of(row_of(*step)));
    if (step->nodes.size() > 1) cells.back() += fmt::format(" +{}", step->nodes.size() - 1);
    if (!node.transfers.empty()) cells.back() += fmt::format(" ({})", node.target);
    cells.insert(cells.end(), {node.backend, type_text(step->nodes.back().output), node.module_path});
  }
  if (!lines.empty()) say_first(lines, {"NODE", "BACKEND", "RESULT", "MODULE"});
}

Json profile_json(const std::vector<StepProfile>& steps) {
  Json json{{"steps", Json::array()}};
  for (const StepProfile& step : steps) json["steps"].push_back(json_of(step));
  for (const auto& [key, title, rows] : tables_of(steps)) {
    json[key] = Json::array();
    for (const Row& row : rows) json[key].push_back(json_of(row));
  }
  return json;
}

std::map<std::string, double> milliseconds_by_node(const std::vector<StepProfile>& steps) {
  std::map<std::string, double> times;
  for (const StepProfile& step : finest_of(steps)) times[main_node_of(step).name] += row_of(step).milliseconds;
  return times;
}

void write_trace(const std::vector<StepProfile>& steps, const std::filesystem::path& path) {
  constexpr size_t kMostCalls = 10;
  Json events = Json::array();
  std::vector<StepProfile> slices = steps;
  for (const StepProfile& step : steps) slices.insert(slices.end(), step.parts.begin(), step.parts.end());
  for (size_t call = 0; !steps.empty() && call < std::min(steps.front().starts.size(), kMostCalls); ++call) {
    for (const StepProfile& step : slices) {
      const NodeInfo& node = main_node_of(step);
      events.push_back({{"name", node.name},
                        {"cat", node.backend},
                        {"ph", "X"},
                        {"ts", 1e6 * step.starts[call]},
                        {"dur", 1e6 * step.durations[call]},
                        {"pid", 1},
                        {"tid", 1},
                        {"args", details_of(step)}});
    }
  }
  write_file(path, presentation::json_text(Json{{"traceEvents", events}}));
}

}  // namespace ferrule::cli
