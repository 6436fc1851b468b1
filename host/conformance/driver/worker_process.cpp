#include "host/conformance/driver/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

#include "host/conformance/driver/protocol.hpp"
#include "ferrule/ferrule.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): POSIX declares it in no header

namespace ferrule::cli {

std::filesystem::path worker_path() { return installation_prefix() / "lib/ferrule" / conformance::kWorkerName; }

WorkerProcess::WorkerProcess(const Json& setup, std::chrono::duration<double> time_limit)
    : setup_(setup.dump()), time_limit_(time_limit) {}

void WorkerProcess::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  socket_ = ends[0];
  fcntl(socket_, F_SETFD, FD_CLOEXEC);
  posix_spawn_file_actions_t files{};
  posix_spawn_file_actions_init(&files);
  for (const int file : {STDIN_FILENO, conformance::kSocket}) posix_spawn_file_actions_adddup2(&files, ends[1], file);
  std::string path = worker_path();
  const std::array<char*, 3> arguments{path.data(), setup_.data(), nullptr};
  pid_t started = -1;
  const int failure = posix_spawn(&started, path.c_str(), &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (failure != 0) throw std::system_error(failure, std::generic_category(), "cannot start " + path);
  process_ = started;
}

int WorkerProcess::stop() {
  int status = 0;
  if (process_ < 0) return status;
  kill(process_, SIGKILL);
  waitpid(process_, &status, 0);
  close(socket_);
  process_ = -1;
  unread_.clear();
  return status;
}

std::optional<std::string> WorkerProcess::read_line(Clock::time_point deadline) {
  while (unread_.find('\n') == std::string::npos) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd waiting{socket_, POLLIN, 0};
    if (left <= 0) return {};
    if (poll(&waiting, 1, static_cast<int>(left)) <= 0) continue;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(socket_, bytes.data(), bytes.size());
    if (count <= 0) return {};
    unread_.append(bytes.data(), static_cast<size_t>(count));
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

Json WorkerProcess::ask(const Json& request) {
  if (process_ < 0) start();
  const std::string text = request.dump() + '\n';
  // If the worker is gone already, the read below finds that out.
  send(socket_, text.data(), text.size(), MSG_NOSIGNAL);
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(time_limit_);
  Json merged{{"stage", "starting"}};
  while (const std::optional<std::string> line = read_line(deadline)) {
    if (const Json reply = Json::parse(*line, nullptr, false); reply.is_object()) merged.update(reply);
    if (merged.contains("error")) throw Error(merged.at("error").get<std::string>());
    if (merged.contains("done")) return merged;
  }

  const bool has_hung = Clock::now() >= deadline;
  const int status = stop();
  const std::string stage = merged.at("stage");
  // The worker explains an access to guarded memory before it dies.
  merged["outcome"] = merged.contains("fault") ? conformance::kFailed : conformance::kCrashed;
  if (merged.contains("fault")) {
    merged["message"] = fmt::format("{} (while {})", merged.value("message", ""), stage);
  } else if (has_hung) {
    merged.update(
        {{"fault", "hang"}, {"message", fmt::format("it was still {} after {:g} s", stage, time_limit_.count())}});
  } else {
    const std::string end =
        WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit with status {}", WEXITSTATUS(status));
    merged.update({{"fault", "crash"}, {"message", fmt::format("{} while {}", end, stage)}});
  }
  return merged;
}

}  // namespace ferrule::cli
