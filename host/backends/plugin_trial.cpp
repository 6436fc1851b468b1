#include "host/backends/plugin_trial.hpp"

#include <cstring>
#include <deque>
#include <thread>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "host/backends/plugin_files.hpp"
#include "host/system/child_process.hpp"

namespace ferrule::host {
namespace {

using system::ChildProcess;

/// A child process that loads one file.
class Probe {
 public:
  Probe(const std::string& plugin, std::chrono::milliseconds time_limit)
      : time_limit_(time_limit),
        deadline_(ChildProcess::Clock::now() + time_limit),
        child_(library_folder() / "ferrule/plugin-probe", {plugin}, ChildProcess::Output::kDiscarded) {}

  /// Waits for the child. Empty if the file does no harm.
  std::string harm() {
    while (!child_.has_ended()) {
      if (ChildProcess::Clock::now() >= deadline_)
        return fmt::format("it hangs when it is loaded: gave up after {:g} s",
                           std::chrono::duration<double>(time_limit_).count());
      core::check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    const auto [signal, exit_status] = child_.stop();
    if (signal != 0) return fmt::format("it crashes when it is loaded: {}", strsignal(signal));
    if (child_.read_line(ChildProcess::Clock::now() + core::kInterruptInterval)) return "";
    if (!exit_status) return "it crashes or ends the process when it is loaded";
    return fmt::format("it ends the process when it is loaded, with status {}", *exit_status);
  }

 private:
  std::chrono::milliseconds time_limit_;
  ChildProcess::Clock::time_point deadline_;
  ChildProcess child_;
};

}  // namespace

std::vector<PluginFailure> find_harmful(std::span<const std::filesystem::path> files,
                                        std::chrono::milliseconds time_limit) {
  constexpr size_t kAtOnce = 16;
  std::vector<PluginFailure> harmful;
  std::deque<Probe> probes;
  size_t started = 0;
  for (const std::filesystem::path& file : files) {
    while (probes.size() < kAtOnce && started < files.size()) probes.emplace_back(files[started++], time_limit);
    if (std::string harm = probes.front().harm(); !harm.empty()) harmful.push_back({file, std::move(harm)});
    probes.pop_front();
  }
  return harmful;
}

}  // namespace ferrule::host
