// The command `new-plugin`.
#include <fstream>
#include <regex>
#include <sstream>

#include "commands.hpp"
#include "terminal.hpp"

namespace ferrule::cli {

void write_new_plugin(const Arguments& arguments) {
  namespace fs = std::filesystem;
  const std::string& name = arguments.name;
  if (!std::regex_match(name, std::regex("[a-z][a-z0-9_]{0,63}"))) {
    throw Error(fmt::format(
        "'{}' cannot name a plugin: use lower-case letters, digits and underscores, starting with a letter", name));
  }
  const fs::path prefix = installation_prefix();
  const fs::path folder = prefix / "share/ferrule/template";
  std::vector<fs::path> templates{fs::directory_iterator(folder / arguments.kind), {}};
  templates.insert(templates.end(), {folder / "CMakeLists.txt", folder / "README.md"});
  if (fs::exists(name)) throw Error(fmt::format("{} exists already", name));
  fs::create_directory(name);
  for (const fs::path& source : templates) {
    std::ostringstream text;
    text << std::ifstream(source).rdbuf();
    std::ofstream file(name / source.filename());
    file << std::regex_replace(text.str(), std::regex("acme"), name);
    file.close();
    if (!file) throw Error(fmt::format("cannot write {}", (name / source.filename()).string()));
  }
  say(fmt::format("wrote {}/. To build and test it:", name));
  say(fmt::format("  cmake -S {0} -B {0}/build -DCMAKE_PREFIX_PATH={1}", name, shell_word(prefix.string())));
  say(fmt::format("  cmake --build {}/build", name));
  say(fmt::format("  ferrule conformance {0}/build/libferrule_{0}.so", name));
}

}  // namespace ferrule::cli
