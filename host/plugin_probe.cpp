// The process in which Registry::screened loads one file.
#include <sys/resource.h>

#include "plugin_files.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a crash on loading too
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  ferrule::Registry({argv + 1, argv + argc}, ferrule::Registry::Search::kNamedOnly).plugins();
  return ferrule::host::kSurvivedStatus;
}
