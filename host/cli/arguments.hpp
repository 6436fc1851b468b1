#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule::cli {

inline constexpr const char* kPinForm = "WHAT=BACKEND";
inline constexpr const char* kShapeForm = "NAME=1x128";

/// What the command line said. Each command reads the fields that it has flags for.
struct Arguments {
  std::string model;
  std::string name;  ///< of a plugin
  std::string kind = "step";
  std::vector<std::string> plugin_folders;
  std::vector<std::string> backends;
  std::vector<std::string> options;  ///< BACKEND.KEY=VALUE
  std::vector<std::string> pins;     ///< each a list of MODULE=BACKEND or OPERATOR=BACKEND
  std::vector<std::string> inputs;   ///< [NAME=]FILE
  std::vector<std::string> shapes;   ///< each a list of NAME=1x128
  std::string model_name;
  std::string output;
  std::string trace;
  std::optional<double> minimum_snr;
  size_t memory_limit = 0;
  int threads = 0;
  int repeat = 0;
  std::optional<uint64_t> random_seed;
  bool is_strict = false;
  bool tunes = false;
  bool profiles = false;
  bool forbids_new_shapes = false;
  bool wants_json = false;
  bool wants_signatures = false;

  std::string filter;
  std::string replay;
  std::optional<size_t> cases;
  uint32_t seed = 1;
  double timeout = 10;
};

Registry find_plugins(const Arguments& arguments);
Options options_of(const Arguments& arguments);
enum class Purpose : uint8_t { kRunning, kPlacing, kExecuTorch };
Program open_model(const Arguments& arguments, Purpose purpose = Purpose::kRunning);
/// Throws if the file that the flag names is the model.
void check_spares_model(const Arguments& arguments, const std::string& file, std::string_view flag);

}  // namespace ferrule::cli
