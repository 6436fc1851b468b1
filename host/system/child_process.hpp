// The one way in which Ferrule starts another program. It uses posix_spawn, since a fork would copy the page tables of
// a large model, and wait for the threads that are compiling.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::system {

/// Where a child finds its end of the socket to its parent.
inline constexpr int kParentSocket = 3;

/// A child that is killed when this goes.
class ChildProcess {
 public:
  using Clock = std::chrono::steady_clock;
  enum class Output : uint8_t { kInherited, kDiscarded, kRead };

  /// Its standard input is the socket too. A bare name is looked for on the PATH. Throws an Error if it cannot be
  /// started.
  ChildProcess(const std::filesystem::path& program, std::vector<std::string> arguments, Output output);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// If the child is gone already, the next read finds that out.
  void write(std::string_view text) const;
  /// Without its end. Nothing if the time is up, or if the socket was closed first.
  std::optional<std::string> read_line(Clock::time_point deadline);

  struct End {
    int signal = 0;                    ///< that ended it, if one did
    std::optional<int> exit_status{};  ///< Unknown after a signal, or if this process ignores SIGCHLD.
  };
  bool has_ended();
  /// Returns all that is unread, once the child has closed the socket and ended.
  std::string read_to_end();
  /// Kills the child unless it has ended, and says how it ended.
  End stop();

 private:
  /// `flags` are those of waitpid.
  void wait(int flags);

  pid_t process_ = -1;
  int socket_ = -1;
  std::optional<End> end_;
  std::string unread_;
};

}  // namespace ferrule::system
