#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "host/inspect/presentation/text.hpp"

namespace ferrule::cli {

using presentation::Json;

std::filesystem::path worker_path();

/// A conformance worker, started when it is first needed and again whenever it has been stopped.
class WorkerProcess {
 public:
  WorkerProcess(const Json& setup, std::chrono::duration<double> time_limit);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  /// Returns all the replies merged into one. If the worker dies or runs out of time, that is the outcome.
  Json ask(const Json& request);
  /// Returns how the process ended, as waitpid tells it.
  int stop();

 private:
  using Clock = std::chrono::steady_clock;

  void start();
  /// Nothing if the worker is gone or the time is up.
  std::optional<std::string> read_line(Clock::time_point deadline);

  std::string setup_;
  std::chrono::duration<double> time_limit_;
  pid_t process_ = -1;
  int socket_ = -1;
  std::string unread_;
};

}  // namespace ferrule::cli
