#include "host/plugin_files.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <boost/dll/runtime_symbol_info.hpp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <future>
#include <set>
#include <sstream>
#include <thread>

#include "core/check.hpp"
#include "host/abi_call.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): POSIX declares it in no header

namespace ferrule::host {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) { return text_or_empty(std::getenv(name)); }

void scan(const fs::path& folder, bool must_exist, PluginFiles& found) {
  std::error_code failure;
  const std::set<fs::path> files = folder.extension() == ".so" && fs::is_regular_file(folder, failure)
                                       ? std::set{folder}
                                       : std::set<fs::path>(fs::directory_iterator(folder, failure), {});
  if (failure && (must_exist || failure != std::errc::no_such_file_or_directory))
    found.failures.push_back({folder, "cannot read the folder: " + failure.message()});
  for (const fs::path& file : files) {
    if (file.extension() == ".so") {
      found.paths.push_back(fs::absolute(file));  // It may be opened after the current folder has changed.
    } else if (file.filename().string().starts_with("libferrule_")) {
      found.failures.push_back({file, "not loaded, as its name does not end in .so"});
    }
  }
}

pid_t start_probe(std::string plugin) {
  posix_spawn_file_actions_t files{};
  posix_spawn_file_actions_init(&files);
  for (const int file : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, file, "/dev/null", O_RDWR, 0);
  std::string program = library_folder() / "ferrule/plugin-probe";
  const std::array<char*, 3> arguments{program.data(), plugin.data(), nullptr};
  pid_t process = -1;
  const int failure = posix_spawn(&process, program.c_str(), &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  core::check(failure == 0, "cannot start {}: {}", program, std::generic_category().message(failure));
  return process;
}

/// Empty if the file does no harm, even if it is no plugin.
std::string harm_of(const fs::path& plugin, std::chrono::milliseconds time_limit) {
  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  const pid_t process = start_probe(plugin);
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(process, &status, WNOHANG)) != process;) {
    core::check(ended == 0, "cannot try plugins in a child process while SIGCHLD is ignored");
    if (std::chrono::steady_clock::now() >= deadline) {
      kill(process, SIGKILL);
      waitpid(process, nullptr, 0);
      return fmt::format("it hangs when it is loaded: gave up after {:g} s",
                         std::chrono::duration<double>(time_limit).count());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (WIFSIGNALED(status)) return fmt::format("it crashes when it is loaded: {}", strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == kSurvivedStatus) return "";
  return fmt::format("it ends the process when it is loaded, with status {}", WEXITSTATUS(status));
}

}  // namespace

std::vector<fs::path> environment_folders() {
  std::vector<fs::path> folders;
  std::istringstream list(environment("FERRULE_PLUGIN_PATH"));
  for (std::string folder; std::getline(list, folder, ':');) {
    // To a shell an empty entry means the current folder, which is never searched.
    if (!folder.empty()) folders.emplace_back(folder);
  }
  fs::path data = environment("XDG_DATA_HOME");
  if (!data.is_absolute()) data = fs::path(environment("HOME")) / ".local/share";
  if (data.is_absolute()) folders.push_back(data / "ferrule/plugins");
  return folders;
}

fs::path library_folder() { return fs::canonical(boost::dll::this_line_location()).parent_path(); }

PluginFiles find_plugin_files(const std::vector<fs::path>& named_folders, Registry::Search search) {
  std::vector<fs::path> folders = named_folders;
  if (search == Registry::Search::kEnvironment) std::ranges::move(environment_folders(), std::back_inserter(folders));
  if (search != Registry::Search::kNamedOnly) folders.push_back(library_folder() / "ferrule/plugins");

  PluginFiles found;
  std::set<fs::path> seen;
  for (size_t index = 0; index < folders.size(); ++index) {
    std::error_code failure;
    const fs::path resolved = fs::canonical(folders[index], failure);
    if (failure || seen.insert(resolved).second) scan(folders[index], index < named_folders.size(), found);
  }
  return found;
}

PluginFiles screen(const PluginFiles& files, std::chrono::milliseconds time_limit) {
  constexpr size_t kAtOnce = 16;
  PluginFiles screened{{}, files.failures};
  std::vector<std::future<std::string>> harms;
  for (size_t index = 0; index < files.paths.size(); ++index) {
    while (harms.size() < std::min(index + kAtOnce, files.paths.size()))
      harms.push_back(std::async(std::launch::async, harm_of, files.paths[harms.size()], time_limit));
    if (std::string harm = harms[index].get(); harm.empty()) {
      screened.paths.push_back(files.paths[index]);
    } else {
      screened.failures.push_back({files.paths[index], std::move(harm)});
    }
  }
  return screened;
}

}  // namespace ferrule::host
