// The process in which `ferrule conformance` loads a plugin. Its one argument is JSON: "plugin", "folders", "options",
// "threads" and "program", a file that it may write. It serves the protocol, or with "replay" runs that one case.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/data/check.hpp"
#include "host/conformance/cases.hpp"
#include "host/conformance/driver/protocol.hpp"
#include "host/conformance/fault.hpp"
#include "host/conformance/guarded_memory.hpp"
#include "host/conformance/subject.hpp"
#include "host/system/child_process.hpp"

namespace ferrule::conformance {
namespace {

using Json = nlohmann::json;

class Worker {
 public:
  Worker(Json setup, std::function<void(const Json&)> send) : setup_(std::move(setup)), send_(std::move(send)) {}

  /// Returns the last reply.
  Json answer(const Json& request) {
    try {
      if (!subject_) load_subject();
      forget_guarded_memory();
      return request.at("do") == "describe" ? describe_subject(*subject_) : try_case(*subject_, request);
    } catch (const Fault& fault) {
      return {{"outcome", kFailed}, {"fault", fault.kind}, {"message", fault.what()}};
    } catch (const Error& error) {
      return {{"error", error.what()}};
    }
  }

 private:
  void load_subject() {
    const auto named = setup_.at("folders").get<std::vector<std::string>>();
    std::vector<std::filesystem::path> folders = host::environment_folders();
    folders.insert(folders.begin(), named.begin(), named.end());
    folders.push_back(host::library_folder() / "plugins");  // This program holds the host's code, and lies beside them.
    host::Options options;
    options.threads = setup_.at("threads");
    for (const std::string option : setup_.at("options")) {
      const size_t equals = option.find('=');
      options.set_option(std::string_view(option).substr(0, equals), option.substr(equals + 1));
    }
    subject_ = std::make_unique<Subject>(setup_.at("plugin"), folders, options,
                                         [this](const char* stage) { send_({{"stage", stage}}); });
  }

  static Json describe_subject(const Subject& subject) {
    const PluginInfo& info = subject.info();
    const Subject::Findings findings = subject.inspect();
    return {{"outcome", kPassed},         {"name", info.name},         {"version", info.version},
            {"path", info.path.string()}, {"groups", groups_of(info)}, {"faults", findings.faults},
            {"notes", findings.notes}};
  }

  /// From a seed, draws until the operator's rule accepts the case.
  std::optional<Case> make(const Subject& subject, const Json& request) const {
    constexpr int kDraws = 300;
    const std::string group = request.at("group");
    const bool is_seeded = request.contains("seed");
    std::vector<uint32_t> seeds = request.value("seed", std::vector<uint32_t>{});
    // A case's first choice is its theme. Taking those in turn gives every group each of them.
    const int64_t theme = seeds.empty() ? 0 : seeds.back() % kThemeCount;
    seeds.insert(seeds.end(), group.begin(), group.end());
    std::seed_seq sequence(seeds.begin(), seeds.end());
    std::mt19937_64 random(sequence);
    send_({{"stage", "calling its shape rule"}});
    for (int draw = 0; draw < (is_seeded ? kDraws : 1); ++draw) {
      Choices choices = is_seeded ? Choices(theme, random) : Choices(request.at("choices").get<std::vector<int64_t>>());
      if (std::optional<Case> test = make_case(group, choices, subject.info(), subject.custom_operators())) {
        send_({{"choices", choices.made()}, {"graph", describe(*test)}});
        return test;
      }
    }
    return {};
  }

  Json try_case(const Subject& subject, const Json& request) const {
    const std::optional<Case> test = make(subject, request);
    if (!test) return {{"outcome", kInvalid}};
    const std::string program = setup_.at("program");
    if (request.at("do") == "reload") {
      subject.reload(*test, program);
      return {{"outcome", kPassed}};
    }
    const Trial trial = subject.run(*test, program);
    // A case's conversions, and the parts of an operator that was declined, do not make it one that the plugin took.
    const std::string group = request.at("group");
    const std::string target = group.substr(0, group.find_first_of({'/', kShapeMark}));
    const bool is_taken = std::ranges::any_of(trial.covers, [&](const std::string& covered) {
      return target == kGraphTarget ? !covered.starts_with(core::kReorder) : covered.starts_with(target + '/');
    });
    return {{"outcome", is_taken ? kPassed : kDeclined},
            {"covers", trial.covers},
            {"reason", trial.reason},
            {"program", trial.wrote_program}};
  }

  Json setup_;
  std::function<void(const Json&)> send_;
  std::unique_ptr<Subject> subject_;
};

int serve(const Json& setup) {
  // Crashes are expected here, and the plugin's own prints must not get into the report.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  explain_crashes_to(system::kParentSocket);
  std::FILE* replies = fdopen(system::kParentSocket, "w");
  const auto send = [&](const Json& reply) {
    fmt::print(replies, "{}\n", reply.dump(-1, ' ', true, Json::error_handler_t::replace));
    std::fflush(replies);
  };
  Worker worker(setup, send);
  for (std::string line; std::getline(std::cin, line);) {
    Json reply = worker.answer(Json::parse(line));
    reply["done"] = true;
    send(reply);
  }
  return 0;
}

int replay(const Json& setup) {
  explain_crashes_to(STDERR_FILENO);
  Worker worker(setup, [](const Json& reply) {
    if (reply.contains("graph"))
      std::cout << reply.at("graph").get<std::string>() << std::endl;  // NOLINT(performance-avoid-endl)
  });
  Json request = setup.at("replay");
  Json reply = worker.answer(request);
  request["do"] = "reload";
  if (reply.value("program", false)) reply = worker.answer(request);
  std::filesystem::remove(setup.at("program").get<std::string>());
  core::check(!reply.contains("error"), "{}", reply.value("error", ""));
  const std::string outcome = reply.at("outcome");
  core::check(outcome != kInvalid, "that is no case for this plugin and these options");
  std::string detail = outcome == kDeclined ? ": " + reply.value("reason", "") : "";
  if (outcome == kFailed) detail = fmt::format(": {}: {}", reply.value("fault", ""), reply.value("message", ""));
  std::cout << outcome << detail << '\n';
  return outcome == kFailed ? 1 : 0;
}

}  // namespace
}  // namespace ferrule::conformance

int main(int argc, char** argv) {
  using namespace ferrule;
  try {
    core::check(argc == 2, "this program is started by `ferrule conformance`");
    const auto setup = conformance::Json::parse(argv[1]);
    return setup.contains("replay") ? conformance::replay(setup) : conformance::serve(setup);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
