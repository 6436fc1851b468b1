#include "host/backends/plugin_trial.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <thread>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "host/backends/plugin_files.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): POSIX declares it in no header

namespace ferrule::host {
namespace {

/// A child process that loads one file.
class Probe {
 public:
  Probe(std::string plugin, std::chrono::milliseconds time_limit)
      : time_limit_(time_limit), deadline_(std::chrono::steady_clock::now() + time_limit) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) core::fail("cannot make a pipe: {}", std::generic_category().message(errno));
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    survival_ = ends[0];
    fcntl(survival_, F_SETFL, O_NONBLOCK);

    posix_spawn_file_actions_t files{};
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], kSurvivalDescriptor);
    for (const int file : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&files, file, "/dev/null", O_RDWR, 0);
    std::string program = library_folder() / "ferrule/plugin-probe";
    const std::array<char*, 3> arguments{program.data(), plugin.data(), nullptr};
    const int failure = posix_spawn(&process_, program.c_str(), &files, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (failure == 0) return;
    close(survival_);
    core::fail("cannot start {}: {}", program, std::generic_category().message(failure));
  }

  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  ~Probe() {
    close(survival_);
    if (has_ended_) return;
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }

  /// Waits for the child. Empty if the file does no harm.
  std::string harm() {
    int status = 0;
    pid_t waited = 0;
    while ((waited = waitpid(process_, &status, WNOHANG)) == 0) {
      if (std::chrono::steady_clock::now() >= deadline_) {
        return fmt::format("it hangs when it is loaded: gave up after {:g} s",
                           std::chrono::duration<double>(time_limit_).count());
      }
      core::check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    has_ended_ = true;
    if (WIFSIGNALED(status)) return fmt::format("it crashes when it is loaded: {}", strsignal(WTERMSIG(status)));
    if (char byte = 0; read(survival_, &byte, 1) == 1) return "";
    if (waited != process_) return "it crashes or ends the process when it is loaded";
    return fmt::format("it ends the process when it is loaded, with status {}", WEXITSTATUS(status));
  }

 private:
  std::chrono::milliseconds time_limit_;
  std::chrono::steady_clock::time_point deadline_;
  pid_t process_ = -1;
  int survival_ = -1;
  bool has_ended_ = false;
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
