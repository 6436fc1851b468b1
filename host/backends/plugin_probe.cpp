// The child process in which one plugin file is tried.
#include <sys/resource.h>
#include <unistd.h>

#include "host/backends/plugin_trial.hpp"
#include "host/backends/registry.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a crash on loading too
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  ferrule::host::Registry({.paths = {argv + 1, argv + argc}, .failures = {}}).open_all();
  return write(ferrule::host::kSurvivalDescriptor, "", 1) == 1 ? 0 : 1;
}
