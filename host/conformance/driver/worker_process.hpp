#pragma once

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "host/inspect/presentation/text.hpp"
#include "host/system/child_process.hpp"

namespace ferrule::conformance {

using presentation::Json;

std::filesystem::path worker_path();

/// A conformance worker, started when it is first needed and again whenever it has been stopped.
class WorkerProcess {
 public:
  WorkerProcess(const Json& setup, std::chrono::duration<double> time_limit);

  /// Returns all the replies merged into one. If the worker dies or runs out of time, that is the outcome.
  Json ask(const Json& request);
  void stop() { child_.reset(); }

 private:
  std::string setup_;
  std::chrono::duration<double> time_limit_;
  std::optional<system::ChildProcess> child_;
};

}  // namespace ferrule::conformance
