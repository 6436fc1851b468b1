#include "conformance_report.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "ferrule/ferrule.hpp"
#include "host/conformance/driver/protocol.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

using namespace conformance;

/// XML 1.0 has no way to write most control codes, and a plugin's text need not be UTF-8.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (std::string_view("<>&\"\n").find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", code);
    } else {
      safe += code < 0x20 || code > 0x7E ? '?' : letter;
    }
  }
  return safe;
}

}  // namespace

size_t ConformanceReport::count(std::string_view outcome) const {
  return static_cast<size_t>(std::ranges::count(entries, outcome, &ConformanceEntry::outcome));
}

void ConformanceReport::print() const {
  std::map<std::pair<std::string, std::string>, size_t> repeats;
  for (const ConformanceEntry& entry : entries) ++repeats[{entry.group, entry.fault}];
  for (const ConformanceEntry& entry : entries) {
    const size_t alike = std::exchange(repeats[{entry.group, entry.fault}], 0);
    if (!entry.is_bad() || alike == 0) continue;
    say(fmt::format("FAIL {}: {}: {}", entry.name, entry.fault, entry.message));
    std::istringstream graph(entry.graph);
    for (std::string line; std::getline(graph, line);) say("    " + line);
    if (!entry.replay.empty()) say("  replay: " + entry.replay);
    if (alike > 1) say(fmt::format("  and {} like it", counted(alike - 1, "other")));
    say("");
  }
  constexpr size_t kShownReasons = 5;
  std::map<std::string, size_t> counts;
  for (const ConformanceEntry& entry : entries) {
    if (entry.outcome == kDeclined && !entry.group.starts_with(kGraphTarget)) ++counts[entry.message];
  }
  std::vector<std::pair<std::string, size_t>> reasons(counts.begin(), counts.end());
  std::ranges::stable_sort(reasons, std::greater(), [](const auto& reason) { return reason.second; });
  for (const auto& [reason, times] : std::span(reasons).first(std::min(reasons.size(), kShownReasons)))
    say(fmt::format("declined {}: {}", counted(times, "case"), reason));
  for (const std::string& note : notes) say("note: " + note);
  say(fmt::format("{}: {} passed, {} failed, {} crashed, {} declined (seed {}, {:.1f} s)", plugin, count(kPassed),
                  count(kFailed), count(kCrashed), count(kDeclined), seed, seconds));
}

void ConformanceReport::print_json() const {
  Json json{{"plugin", plugin}, {"path", path}, {"seed", seed}, {"seconds", seconds}};
  for (const char* outcome : {kPassed, kFailed, kCrashed, kDeclined}) json[outcome] = count(outcome);
  json["failures"] = Json::array();
  for (const ConformanceEntry& entry : entries) {
    if (!entry.is_bad()) continue;
    json["failures"].push_back({{"case", entry.name},
                                {"outcome", entry.outcome},
                                {"fault", entry.fault},
                                {"message", entry.message},
                                {"graph", entry.graph},
                                {"replay", entry.replay}});
  }
  json["notes"] = notes;
  say_json(json);
}

void ConformanceReport::write_junit(const std::filesystem::path& file) const {
  std::ostringstream xml;
  xml << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      << fmt::format(R"(<testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">)",
                     escaped(plugin), entries.size(), count(kFailed), count(kCrashed), count(kDeclined), seconds)
      << '\n';
  for (const ConformanceEntry& entry : entries) {
    xml << fmt::format(R"(  <testcase classname="{}" name="{}" time="{:.3f}">)", escaped(entry.group),
                       escaped(entry.name), entry.seconds);
    if (entry.outcome == kDeclined) {
      xml << fmt::format(R"(<skipped message="{}"/>)", escaped(entry.message));
    } else if (entry.is_bad()) {
      xml << fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)", entry.outcome == kFailed ? "failure" : "error",
                         escaped(entry.fault), escaped(entry.message), escaped(entry.graph + '\n' + entry.replay));
    }
    xml << "</testcase>\n";
  }
  xml << "</testsuite>\n</testsuites>\n";
  write_file(file, xml.str());
}

}  // namespace ferrule::cli
