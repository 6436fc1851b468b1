// The .frl file: a header, a FlatBuffer, then aligned segments. Every part has its own checksum.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <set>

#include "core/program/model.hpp"
#include "core/graph/operator.hpp"

namespace ferrule::core {

struct ProgramHeader {
  static constexpr std::string_view kMagic =
      "\x89"
      "FERRULE";
  /// Changes only if an older reader would misread a newer file.
  static constexpr uint32_t kVersion = 2;

  std::array<char, 8> magic;
  uint32_t version;
  uint32_t checksum;  ///< of the FlatBuffer
  uint64_t size;      ///< of the FlatBuffer, which follows at once
  uint64_t file_size;
};

bool is_program_file(const Buffer& file);

/// The names share the file's memory.
struct ProgramNeeds {
  std::set<std::string_view> backends;
  std::set<std::string_view> operators;
};

ProgramNeeds needs_of_program(const Buffer& file);

/// Verifies every byte. Weights and payloads share the file's memory, and are watched.
Model read_program(const Buffer& file, const OperatorTable& custom_operators);

/// Hands the whole file to the sink, in one call.
void write_program(const Model& model, const std::function<void(Parts)>& sink);
/// A failure leaves an earlier file whole.
void write_program(const std::filesystem::path& path, const Model& model);

}  // namespace ferrule::core
