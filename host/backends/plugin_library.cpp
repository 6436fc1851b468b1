#include "host/backends/plugin_library.hpp"

#include <dlfcn.h>

#if __has_include(<elf.h>)
#include <elf.h>
#endif

#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <deque>
#include <mutex>
#include <span>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/input_file.hpp"
#include "host/backends/abi_call.hpp"

namespace ferrule::host {
namespace {

using core::check;

constexpr const char* kEntry = "ferrule_plugin_entry";

/// The dynamic loader crashes on a library that was only half copied.
void check_is_whole([[maybe_unused]] const core::InputFile& file) {
#if __has_include(<elf.h>)
  Elf64_Ehdr header{};
  check(
      file.read(0, std::as_writable_bytes(std::span(&header, 1))) && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0,
      "not a shared library");
  check(header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shoff <= file.status().size, "the library is truncated");
#endif
}

}  // namespace

bool is_plugin_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

bool is_loaded(const std::filesystem::path& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

PluginLibrary PluginLibrary::open(const std::filesystem::path& path) {
  namespace mode = boost::dll::load_mode;
  check_is_whole(core::InputFile(path));
  // Never freed: unloading would pull the code from under a library's threads and exit handlers.
  static auto* const loaded = new std::deque<boost::dll::shared_library>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  boost::dll::shared_library& library = loaded->emplace_back();
  std::error_code failure;
  const bool is_new = !is_loaded(std::filesystem::absolute(path));
  library.load(std::filesystem::absolute(path), mode::rtld_now | mode::rtld_local, failure);
  if (failure) core::fail("cannot be loaded: {}", text_or_empty(dlerror()));
  if (is_new) has_new_library = true;
  check(library.has(kEntry), "not a Ferrule plugin: it does not export {}", kEntry);
  return from_abi(library.get<decltype(ferrule_plugin_entry)>(kEntry)(FERRULE_ABI_MAJOR, FERRULE_ABI_MINOR), path);
}

PluginLibrary PluginLibrary::from_abi(const FerrulePlugin* described, std::filesystem::path path) {
  if (described == nullptr)
    core::fail("the plugin refuses this host's ABI version, {}.{}", FERRULE_ABI_MAJOR, FERRULE_ABI_MINOR);
  const FerrulePlugin abi = read_struct(*described);
  check(abi.abi_major == FERRULE_ABI_MAJOR,
        "the plugin was built for ABI version {}, and this Ferrule has version {}; rebuild it", abi.abi_major,
        FERRULE_ABI_MAJOR);
  check(abi.opset >= 1 && abi.create != nullptr, "the plugin's description lacks its operator set or create function");
  PluginLibrary library{text_or_empty(abi.name), text_or_empty(abi.version), std::move(path), {}, abi};
  check(is_plugin_name(library.name), "the plugin's name '{}' must be lower-case letters, digits and underscores",
        library.name);
  for (const FerruleOption* declared : std::span(abi.options, abi.option_count)) {
    const FerruleOption option = read_struct(*declared);
    library.options.push_back({text_or_empty(option.key), text_or_empty(option.default_value),
                               text_or_empty(option.help), option.stage == FERRULE_OPTION_COMPILE_TIME});
  }
  return library;
}

}  // namespace ferrule::host
