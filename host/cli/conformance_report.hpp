#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ferrule::cli {

/// One case, or one fault of the plugin as a whole.
struct ConformanceEntry {
  std::string group;  ///< "aten.add.Tensor/float32", or "plugin"
  std::string name;
  std::string outcome;
  std::string fault{};    ///< its kind, in a few words
  std::string message{};  ///< of a fault, or the reason for declining
  std::string graph{};
  std::string replay{};
  double seconds = 0;

  bool is_bad() const { return !fault.empty(); }
};

struct ConformanceReport {
  std::string plugin;
  std::string path;
  uint32_t seed = 0;
  double seconds = 0;
  std::vector<ConformanceEntry> entries;
  std::vector<std::string> notes;

  size_t count(std::string_view outcome) const;

  void print() const;
  void print_json() const;
  void write_junit(const std::filesystem::path& file) const;
};

}  // namespace ferrule::cli
