// The command `conformance`: decides which cases to try, and keeps the score.
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <random>
#include <set>

#include "commands.hpp"
#include "conformance_report.hpp"
#include "host/conformance/driver/protocol.hpp"
#include "host/conformance/driver/shrink.hpp"
#include "host/conformance/driver/worker_process.hpp"
#include "host/system/stopwatch.hpp"

namespace ferrule::cli {
namespace {

using namespace conformance;

constexpr size_t kDefaultCases = 1000;
/// With every fifth case a graph, each group of an operator still gets every theme.
constexpr size_t kCasesPerGroup = kThemeCount * 5 / 4;
/// More cases for an operator and dtype that has none passing yet, as a backend may rightly decline most.
constexpr int kExtraCases = 300;
constexpr int kHangsPerGroup = 2;
constexpr int kShrunkFailures = 8;
constexpr double kShrinkMilliseconds = 3000;

bool matches(std::string_view group, std::string_view filter) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return filter.empty() || !std::ranges::search(group, filter, {}, lower, lower).empty();
}

Json setup_of(const Arguments& arguments) {
  const auto program =
      std::filesystem::temp_directory_path() / fmt::format("ferrule-conformance-{:08x}.frl", std::random_device()());
  return {{"plugin", arguments.name},
          {"folders", arguments.plugin_folders},
          {"options", arguments.options},
          {"threads", arguments.threads},
          {"program", program.string()}};
}

/// Becomes the worker, so that a debugger on this command has the plugin in its own process.
[[noreturn]] void replay(const Arguments& arguments) {
  const size_t colon = arguments.replay.rfind(':');
  const Json choices = Json::parse('[' + arguments.replay.substr(colon + 1) + ']', nullptr, false);
  if (colon == std::string::npos || !choices.is_array() || !std::ranges::all_of(choices, &Json::is_number_unsigned)) {
    throw Error("--replay takes what a failure printed, such as aten.add.Tensor/float32:1,0,2");
  }
  Json setup = setup_of(arguments);
  setup["replay"] = {{"do", "run"}, {"group", arguments.replay.substr(0, colon)}, {"choices", choices}};
  const std::string path = worker_path();
  execl(path.c_str(), path.c_str(), setup.dump().c_str(), nullptr);
  throw std::system_error(errno, std::generic_category(), "cannot start " + path);
}

class Examiner {
 public:
  explicit Examiner(const Arguments& arguments)
      : arguments_(arguments),
        setup_(setup_of(arguments)),
        worker_(setup_, time_limit()),
        fresh_worker_(setup_, time_limit()) {}

  Examiner(const Examiner&) = delete;
  Examiner& operator=(const Examiner&) = delete;
  ~Examiner() { unlink(setup_.value("program", "").c_str()); }  // NOLINT(bugprone-exception-escape)

  ConformanceReport run() {
    const Stopwatch stopwatch;
    report_.plugin = report_.path = arguments_.name;
    report_.seed = arguments_.seed;
    if (describe()) {
      const size_t total = arguments_.cases.value_or(std::max(kDefaultCases, kCasesPerGroup * groups_.size()));
      run_cases(total);
      if (total > 0) check_coverage();
      if (report_.count(kPassed) == 0 && std::ranges::none_of(report_.entries, &ConformanceEntry::is_bad)) {
        add_fault("plugin", "no cases",
                  arguments_.filter.empty() ? "nothing was run" : "nothing matches the filter " + arguments_.filter);
      }
    }
    show_progress("");
    report_.seconds = stopwatch.milliseconds() / 1000;
    return report_;
  }

 private:
  struct Group {
    std::string name;
    uint32_t tried = 0;
    int hangs = 0;
    bool has_no_cases = false;
    std::set<std::string> faults{};
    std::string reason{};  ///< for its last decline

    bool is_graphs() const { return name.starts_with(std::string(kGraphTarget) + '/'); }
    /// Such cases are slow, so there is only one of each theme.
    bool is_large() const { return name.find(kShapeMark) != std::string::npos; }
    bool is_open() const { return !has_no_cases && hangs < kHangsPerGroup && (!is_large() || tried < kThemeCount); }
  };

  std::chrono::duration<double> time_limit() const { return std::chrono::duration<double>(arguments_.timeout); }

  void add_fault(const std::string& group, const std::string& fault, const std::string& message,
                 const std::string& outcome = kFailed) {
    report_.entries.push_back({group, group, outcome, fault, message});
  }

  bool describe() {
    const Json reply = worker_.ask({{"do", "describe"}});
    if (reply.contains("fault")) {
      add_fault("plugin", reply.at("fault"), reply.at("message"), reply.at("outcome"));
      return false;
    }
    report_.plugin = reply.at("name");
    report_.path = reply.at("path");
    report_.notes = reply.at("notes");
    for (const Json& fault : reply.at("faults")) add_fault("plugin", fault.at(0), fault.at(1));
    for (const std::string name : reply.at("groups")) {
      if (matches(name, arguments_.filter)) groups_.push_back({name});
    }
    return true;
  }

  /// Goes round the groups, with every fifth case a graph.
  void run_cases(size_t total) {
    const auto is_behind = [](const Group& left, const Group& right) {
      return std::pair(!left.is_open(), left.tried) < std::pair(!right.is_open(), right.tried);
    };
    const auto graphs = std::ranges::find_if(groups_, &Group::is_graphs);
    for (size_t done = 0; done < total && std::ranges::any_of(groups_, &Group::is_open); ++done) {
      auto next = std::min_element(groups_.begin(), graphs, is_behind);
      const auto graph = std::min_element(graphs, groups_.end(), is_behind);
      if (graph != groups_.end() && graph->is_open() && (done % 5 == 4 || next == graphs || !next->is_open()))
        next = graph;
      show_progress(fmt::format("case {} of {}: {}", done + 1, total, next->name));
      run_case(*next);
    }
  }

  void check_coverage() {
    for (Group& group : groups_) {
      const auto is_settled = [&] {
        return group.is_graphs() || group.is_large() || covered_.contains(group.name) || !group.faults.empty();
      };
      for (int extra = 0; extra < kExtraCases && group.is_open() && !is_settled(); ++extra) run_case(group);
      if (group.hangs == kHangsPerGroup)
        report_.notes.push_back(fmt::format("{} was given up after {} hangs", group.name, group.hangs));
      if (is_settled()) continue;
      add_fault(group.name, "claims too much",
                group.has_no_cases
                    ? "it is declared, but the host never offers this operator in this dtype; see docs/operators.md"
                    : fmt::format("it is declared, but took none of {} cases; the last reason was: {}", group.tried,
                                  group.reason));
    }
  }

  Json try_case(const Json& request) {
    Json reply = worker_.ask(request);
    if (reply.value("program", false)) {
      const Json reloaded =
          fresh_worker_.ask({{"do", "reload"}, {"group", request.at("group")}, {"choices", reply.at("choices")}});
      if (reloaded.contains("fault")) reply.update(reloaded);
    }
    // Whatever went wrong may have damaged the process, and must not be put down to the next case.
    if (reply.contains("fault")) {
      worker_.stop();
      fresh_worker_.stop();
    }
    return reply;
  }

  /// Returns the reply for the simplest case that fails the same way.
  Json shrunk(const std::string& group, Json reply) {
    const auto rank = [](const ChoiceList& list) { return std::pair(list.size(), list); };
    const auto attempt = [&](const ChoiceList& candidate) -> std::optional<ChoiceList> {
      const Json other = try_case({{"do", "run"}, {"group", group}, {"choices", candidate}});
      if (other.value("fault", "") != reply.value("fault", "") || !other.contains("choices") ||
          rank(other.at("choices")) >= rank(reply.at("choices")))
        return {};
      reply = other;
      return reply.at("choices").get<ChoiceList>();
    };
    const Stopwatch stopwatch;
    show_progress("shrinking a failure of " + group);
    shrink(reply.at("choices"), attempt, [&] { return stopwatch.milliseconds() < kShrinkMilliseconds; });
    return reply;
  }

  void run_case(Group& group) {
    const Stopwatch stopwatch;
    const uint32_t number = group.tried++;
    Json reply = try_case({{"do", "run"}, {"group", group.name}, {"seed", {arguments_.seed, number}}});
    group.has_no_cases = reply.at("outcome") == kInvalid && number == 0;
    if (reply.at("outcome") == kInvalid) return;

    ConformanceEntry entry{group.name, fmt::format("{}/{}", group.name, number), reply.at("outcome"),
                           reply.value("fault", "")};
    entry.seconds = stopwatch.milliseconds() / 1000;
    if (!entry.is_bad()) {
      covered_.merge(reply.at("covers").get<std::set<std::string>>());
      if (!covered_.contains(group.name)) group.reason = reply.at("reason");
      if (entry.outcome == kDeclined) entry.message = reply.at("reason");
      report_.entries.push_back(std::move(entry));
      return;
    }
    group.hangs += static_cast<int>(entry.fault == "hang");
    if (group.faults.insert(entry.fault).second && reply.contains("choices") && shrunk_++ < kShrunkFailures)
      reply = shrunk(group.name, reply);
    entry.message = reply.at("message");
    if (reply.contains("choices")) {
      entry.graph = reply.at("graph");
      entry.replay = replay_command(group.name, reply.at("choices"));
    }
    report_.entries.push_back(std::move(entry));
  }

  std::string replay_command(const std::string& group, const ChoiceList& choices) const {
    std::string command = "ferrule conformance " + shell_word(std::filesystem::absolute(report_.path).string());
    for (const std::string& option : arguments_.options) command += " --option " + shell_word(option);
    if (arguments_.threads > 0) command += fmt::format(" --threads {}", arguments_.threads);
    return command + " --replay " + shell_word(fmt::format("{}:{}", group, fmt::join(choices, ",")));
  }

  const Arguments& arguments_;
  Json setup_;
  WorkerProcess worker_;
  WorkerProcess fresh_worker_;  ///< only ever loads payloads
  std::vector<Group> groups_;   ///< with those of graphs last
  std::set<std::string> covered_;
  int shrunk_ = 0;
  ConformanceReport report_;
};

}  // namespace

void check_conformance(const Arguments& arguments) {
  if (!arguments.replay.empty()) replay(arguments);
  const ConformanceReport report = Examiner(arguments).run();
  arguments.wants_json ? report.print_json() : report.print();
  if (!arguments.output.empty()) report.write_junit(arguments.output);
  if (std::ranges::any_of(report.entries, &ConformanceEntry::is_bad)) throw Error(report.plugin + " does not conform");
}

}  // namespace ferrule::cli
