#include "explanation.hpp"

#include <nlohmann/json.hpp>

#include "page_template.hpp"
#include "summary.hpp"

namespace ferrule::presentation {
namespace {

std::string percent(double part, double whole) { return whole > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "-"; }

std::string bytes_text(double bytes) {
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return bytes >= 1e3 ? fmt::format("{:.1f} kB", bytes / 1e3) : counted(static_cast<size_t>(bytes), "byte");
}

std::string borders_text(const Summary& summary) {
  if (summary.border_tensors == 0) return "borders: none";
  return fmt::format("borders: {} ({}) from one backend to another", counted(summary.border_tensors, "tensor"),
                     bytes_text(summary.border_bytes));
}

std::string conversions_text(const Summary& summary) {
  return fmt::format("conversions: {} of layout, {} of dtype, {} to or from quantized", summary.layout_conversions,
                     summary.dtype_conversions, summary.quantize_conversions);
}

std::string transfers_text(const Summary& summary) {
  const auto count = [&](bool is_upload, const char* noun) {
    size_t transfers = 0;
    double bytes = 0;
    for (const Transfer& transfer : summary.transfers) {
      transfers += transfer.is_upload == is_upload ? 1 : 0;
      bytes += transfer.is_upload == is_upload ? static_cast<double>(transfer.bytes) : 0;
    }
    return fmt::format("{} ({})", counted(transfers, noun), bytes_text(bytes));
  };
  return fmt::format("transfers: {} and {} in each call", count(true, "upload"), count(false, "download"));
}

Json json_of(const std::vector<Transfer>& transfers) {
  Json json = Json::array();
  for (const auto& [tensor, backend, is_upload, bytes] : transfers)
    json.push_back({{"name", tensor.name},
                    {"backend", backend},
                    {"direction", is_upload ? "upload" : "download"},
                    {"bytes", bytes}});
  return json;
}

void add_summary(Text& text, const Summary& summary) {
  Rows shares{{"BACKEND", "NODES", "SHARE", "ARITHMETIC", "PARTITIONS"}};
  for (const auto& [backend, nodes, partitions, operations] : summary.shares) {
    shares.push_back({backend, std::to_string(nodes),
                      percent(static_cast<double>(nodes), static_cast<double>(summary.total.nodes)),
                      percent(operations, summary.total.operations), std::to_string(partitions)});
  }
  text.line("").table(shares).line("").line(borders_text(summary)).line(conversions_text(summary));
  Rows transfers{{"TRANSFER", "BACKEND", "BYTES", "TENSOR", "TYPE"}};
  for (const auto& [tensor, backend, is_upload, bytes] : summary.transfers)
    transfers.push_back(
        {is_upload ? "upload" : "download", backend, std::to_string(bytes), tensor.name, type_text(tensor)});
  if (!summary.transfers.empty()) text.line(transfers_text(summary)).line("").table(transfers);
  Rows reasons{{"DECLINED", "BY", "REASON"}};
  for (const auto& [backend, example, count, varies] : summary.reasons)
    reasons.push_back({std::to_string(count), backend, varies ? example + " (or other numbers)" : example});
  if (!summary.reasons.empty()) text.line("").table(reasons);
}

Json json_of(const Summary& summary) {
  Json backends = Json::array();
  for (const auto& [backend, nodes, partitions, operations] : summary.shares)
    backends.push_back({{"name", backend}, {"nodes", nodes}, {"partitions", partitions}, {"operations", operations}});
  Json declined = Json::array();
  for (const auto& [backend, example, count, varies] : summary.reasons)
    declined.push_back({{"backend", backend}, {"reason", example}, {"count", count}, {"varies", varies}});
  return {{"backends", backends},
          {"borders", {{"tensors", summary.border_tensors}, {"bytes", summary.border_bytes}}},
          {"conversions",
           {{"layout", summary.layout_conversions},
            {"dtype", summary.dtype_conversions},
            {"quantization", summary.quantize_conversions}}},
          {"transfers", json_of(summary.transfers)},
          {"declined", declined}};
}

}  // namespace

std::string headline_of(const std::vector<NodeInfo>& nodes) {
  if (nodes.empty()) return "no nodes: the model returns only its inputs and constants";
  const Summary summary(nodes);
  std::vector<std::string> shares;
  shares.reserve(summary.shares.size());
  for (const Summary::Share& share : summary.shares) shares.push_back(fmt::format("{} {}", share.backend, share.nodes));
  return fmt::format("{} in {}: {}", counted(nodes.size(), "node"), counted(summary.total.partitions, "partition"),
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
          {"source",
           {{"name", node.source_name},
            {"target", node.source_target},
            {"file", node.source_file},
            {"line", node.source_line},
            {"code", node.source_code}}},
          {"dtype", name_of(node.output.dtype)},
          {"shape", node.output.shape},
          {"operations", node.operations},
          {"producers", node.producers},
          {"declined", declined}};
}

Text explanation_text(const std::vector<NodeInfo>& nodes) {
  Text text;
  text.line(headline_of(nodes));
  if (nodes.empty()) return text;
  add_summary(text, Summary(nodes));
  Rows rows{{}, {"PART", "BACKEND", "NODE", "OPERATOR", "RESULT", "MODULE"}};
  for (size_t index = 0; index < nodes.size(); ++index) {
    const NodeInfo& node = nodes[index];
    const bool is_fused = index > 0 && nodes[index - 1].step == node.step;
    rows.push_back({std::to_string(node.partition), node.backend, (is_fused ? "+ " : "") + node.name, node.target,
                    type_text(node.output), node.module_path});
    for (const auto& [backend, reason] : node.declined)
      rows.push_back({"", "", fmt::format("  not {}: {}", backend, reason)});
  }
  text.table(rows);
  return text;
}

Json explanation_json(const std::vector<NodeInfo>& nodes) {
  Json listed = Json::array();
  for (const NodeInfo& node : nodes) listed.push_back(json_of(node));
  return {{"summary", json_of(Summary(nodes))}, {"nodes", std::move(listed)}};
}

std::string explanation_page(const std::vector<NodeInfo>& nodes, std::string_view title,
                             const std::map<std::string, double>& milliseconds) {
  const Summary summary(nodes);
  Json json = explanation_json(nodes);
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (milliseconds.contains(nodes[index].name)) json["nodes"][index]["ms"] = milliseconds.at(nodes[index].name);
  }
  json.update({{"title", title},
               {"headline", headline_of(nodes)},
               {"notes", Json::array({borders_text(summary), conversions_text(summary)})}});
  if (!summary.transfers.empty()) json["notes"].push_back(transfers_text(summary));
  // Without a `<`, no name can end the element that holds the data.
  std::string data;
  for (const char letter : json_text(json)) data += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
  constexpr std::string_view kSlot = "{{data}}";
  std::string page(kPageTemplate);
  return page.replace(page.find(kSlot), kSlot.size(), data);
}

}  // namespace ferrule::presentation
