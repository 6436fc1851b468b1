#include "host/system/child_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include "ferrule/error.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): POSIX declares it in no header

namespace ferrule::system {

ChildProcess::ChildProcess(const std::filesystem::path& program, std::vector<std::string> arguments, Output output) {
  std::string path = program;
  const auto refuse = [&](int code) {
    return Error(fmt::format("cannot start {}: {}", path, std::generic_category().message(code)));
  };
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw refuse(errno);
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);

  posix_spawn_file_actions_t files{};
  posix_spawn_file_actions_init(&files);
  for (const int file : {kParentSocket, STDIN_FILENO}) posix_spawn_file_actions_adddup2(&files, ends[1], file);
  for (const int file : {STDOUT_FILENO, STDERR_FILENO}) {
    if (output == Output::kDiscarded) posix_spawn_file_actions_addopen(&files, file, "/dev/null", O_WRONLY, 0);
    if (output == Output::kRead) posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, file);
  }
  std::vector<char*> words{path.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  const int failure = posix_spawnp(&process_, path.c_str(), &files, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  socket_ = ends[0];
  if (failure == 0) return;
  close(socket_);
  throw refuse(failure);
}

ChildProcess::~ChildProcess() {
  stop();
  close(socket_);
}

void ChildProcess::write(std::string_view text) const { send(socket_, text.data(), text.size(), MSG_NOSIGNAL); }

std::optional<std::string> ChildProcess::read_line(Clock::time_point deadline) {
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

std::string ChildProcess::read_to_end() {
  shutdown(socket_, SHUT_WR);
  std::array<char, 4096> bytes{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = read(socket_, bytes.data(), bytes.size());
    if (count > 0) unread_.append(bytes.data(), static_cast<size_t>(count));
  }
  if (!end_) wait(0);
  return std::exchange(unread_, "");
}

void ChildProcess::wait(int flags) {
  int status = 0;
  pid_t waited = 0;
  do {
    waited = waitpid(process_, &status, flags);
  } while (waited < 0 && errno == EINTR);
  if (waited < 0) end_ = End{};
  if (waited > 0) end_ = WIFSIGNALED(status) ? End{WTERMSIG(status)} : End{0, WEXITSTATUS(status)};
}

bool ChildProcess::has_ended() {
  if (!end_) wait(WNOHANG);
  return end_.has_value();
}

ChildProcess::End ChildProcess::stop() {
  if (!has_ended()) {
    kill(process_, SIGKILL);
    wait(0);
  }
  return end_.value_or(End{});
}

}  // namespace ferrule::system
