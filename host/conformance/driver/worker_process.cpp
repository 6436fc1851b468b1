#include "host/conformance/driver/worker_process.hpp"

#include <cstring>

#include "ferrule/ferrule.hpp"
#include "host/conformance/driver/protocol.hpp"

namespace ferrule::conformance {

std::filesystem::path worker_path() { return installation_prefix() / "lib/ferrule" / kWorkerName; }

WorkerProcess::WorkerProcess(const Json& setup, std::chrono::duration<double> time_limit)
    : setup_(setup.dump()), time_limit_(time_limit) {}

Json WorkerProcess::ask(const Json& request) {
  using Clock = system::ChildProcess::Clock;
  system::ChildProcess& child =
      child_ ? *child_ : child_.emplace(worker_path(), std::vector{setup_}, system::ChildProcess::Output::kInherited);
  child.write(request.dump() + '\n');
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(time_limit_);
  Json merged{{"stage", "starting"}};
  while (const std::optional<std::string> line = child.read_line(deadline)) {
    if (const Json reply = Json::parse(*line, nullptr, false); reply.is_object()) merged.update(reply);
    if (merged.contains("error")) throw Error(merged.at("error").get<std::string>());
    if (merged.contains("done")) return merged;
  }

  const bool has_hung = Clock::now() >= deadline;
  const auto [signal, exit_status] = child.stop();
  stop();
  const std::string stage = merged.at("stage");
  // The worker explains an access to guarded memory before it dies.
  merged["outcome"] = merged.contains("fault") ? kFailed : kCrashed;
  if (merged.contains("fault")) {
    merged["message"] = fmt::format("{} (while {})", merged.value("message", ""), stage);
  } else if (has_hung) {
    merged.update(
        {{"fault", "hang"}, {"message", fmt::format("it was still {} after {:g} s", stage, time_limit_.count())}});
  } else {
    const std::string end =
        signal != 0 ? strsignal(signal) : fmt::format("exit with status {}", exit_status.value_or(0));
    merged.update({{"fault", "crash"}, {"message", fmt::format("{} while {}", end, stage)}});
  }
  if (stage == kDamagedStage) merged.update({{"outcome", kFailed}, {"fault", kTrustsItsPayload}});
  return merged;
}

}  // namespace ferrule::conformance
