// The .frl file: a header, a FlatBuffer, then aligned segments. Every part has its own checksum.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "core/graph/operator.hpp"
#include "core/program/model.hpp"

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

/// Version 1 stored a model with free dims as PyTorch's JSON, with the weights by path. This gives the model its
/// generic graph from those, which only an importer can do.
using StoredExportReader = std::function<void(std::string_view json, const std::map<std::string, Tensor>& weights,
                                              const OperatorTable& custom_operators, Model& model)>;

/// Verifies every byte. Weights and payloads share the file's memory, and are watched.
Model read_program(const Buffer& file, const OperatorTable& custom_operators,
                   const StoredExportReader& read_export = {});

/// Hands the whole file to the sink, in one call.
void write_program(const Model& model, const std::function<void(Parts)>& sink);
/// A failure leaves an earlier file whole.
void write_program(const std::filesystem::path& path, const Model& model);

}  // namespace ferrule::core
