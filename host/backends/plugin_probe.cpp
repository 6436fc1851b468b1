// The child process in which one plugin file is tried.
#include <sys/resource.h>
#include <unistd.h>

#include "host/backends/registry.hpp"
#include "host/system/child_process.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a crash on loading too
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  ferrule::host::Registry({.paths = {argv + 1, argv + argc}, .failures = {}}).open_all();
  // This line says that it survived. The exit status would not do: a plugin may exit with any, and a parent that
  // ignores SIGCHLD never learns it.
  return write(ferrule::system::kParentSocket, "\n", 1) == 1 ? 0 : 1;
}
