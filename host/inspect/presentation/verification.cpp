#include "verification.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "explanation.hpp"

namespace ferrule::presentation {
namespace {

struct CauseWords {
  const char* key;
  const char* sentence;
};

CauseWords words_for(Departure::Cause cause) {
  constexpr std::array<CauseWords, 5> kWords{{
      {"wrong_result", "given the same inputs, the reference backend has another result"},
      {"changes_input", "it writes to one of its inputs"},
      {"only_together", "it is right on its own, but not in one partition with the nodes before it"},
      {"declared_limit",
       "it overflows float16 or loses a NaN, as its backend declares, and the model's outputs are off"},
      {"rounding", "the model's outputs are off though every node is within its tolerance; this one is the noisiest"},
  }};
  return kWords.at(static_cast<size_t>(cause));
}

std::string error_text(const Difference& difference) {
  return fmt::format("{:.4g} at [{}], which is {:.7g} and should be {:.7g}", difference.largest_error,
                     fmt::join(difference.position, ", "), difference.actual, difference.expected);
}

std::string snr_text(const Difference& difference) { return fmt::format("{:.1f} dB", difference.snr); }

Rows rows_of(const Departure& departure) {
  const NodeInfo& node = departure.node;
  const std::string line = fmt::format("{}:{}: {}", node.source_file, node.source_line, node.source_code);
  Rows rows{{"cause", words_for(departure.cause).sentence},
            {"operator", fmt::format("{} -> {}", node.target, type_text(node.output))},
            {"backend", fmt::format("{}, in partition {}", node.backend, node.partition)},
            {"module", node.module_path.empty() ? "the model itself" : node.module_path},
            {"source", node.source_file.empty() ? "the export has no stack trace" : line}};
  if (const std::vector<NodeInfo>& others = departure.run_with; !others.empty())
    rows.push_back({"run with", others.size() == 1
                                    ? others[0].name
                                    : fmt::format("the {} nodes from {} on", others.size(), others[0].name)});
  rows.push_back({"error", error_text(departure.difference)});
  rows.push_back({"SNR", snr_text(departure.difference)});
  return rows;
}

/// JSON has no infinity and no NaN, so those are "inf", "-inf" and "nan".
Json number_json(double number) {
  if (std::isnan(number)) return "nan";
  return std::isinf(number) ? Json(fmt::to_string(number)) : Json(number);
}

Json json_of(const Difference& difference) {
  return {{"error", number_json(difference.largest_error)},
          {"position", difference.position},
          {"actual", number_json(difference.actual)},
          {"expected", number_json(difference.expected)},
          {"snr_db", number_json(difference.snr)}};
}

}  // namespace

Text verification_text(const Verification& verification) {
  Text text;
  if (const auto& departure = verification.departure) {
    text.line(fmt::format("node {} departs from the reference backend", departure->node.name))
        .table(rows_of(*departure), "  ");
  } else if (verification.has_passed) {
    text.line(fmt::format("no node departs from the reference backend ({} checked)", verification.checked_nodes));
  } else {
    text.line("the outputs depart from the reference backend's, but no node that could be checked does");
  }
  if (verification.unchecked_nodes > 0) {
    text.line(fmt::format("{} not checked: a custom operator has no reference, and some nodes cannot run alone",
                          counted(verification.unchecked_nodes, "node")));
  }
  for (size_t index = 0; index < verification.outputs.size(); ++index) {
    const Difference& output = verification.outputs[index];
    text.line(fmt::format("output_{}: {}", index,
                          output.largest_error == 0
                              ? "identical"
                              : fmt::format("SNR {}, largest error {}", snr_text(output), error_text(output))));
  }
  return text;
}

Json verification_json(const Verification& verification) {
  Json json{{"passed", verification.has_passed},
            {"checked", verification.checked_nodes},
            {"unchecked", verification.unchecked_nodes},
            {"departure", nullptr},
            {"outputs", Json::array()}};
  for (const Difference& output : verification.outputs) json["outputs"].push_back(json_of(output));
  if (const auto& departure = verification.departure) {
    Json others = Json::array();
    for (const NodeInfo& node : departure->run_with) others.push_back(node.name);
    json["departure"] = {{"cause", words_for(departure->cause).key},
                         {"node", json_of(departure->node)},
                         {"run_with", others},
                         {"reproduced", departure->is_reproduced}};
    json["departure"].update(json_of(departure->difference));
  }
  return json;
}

}  // namespace ferrule::presentation
