#pragma once

#include <filesystem>
#include <string_view>

#include "core/program/model.hpp"

namespace ferrule::core {

inline bool is_pte(const Buffer& file) { return file.size() >= 8 && file.text().substr(4, 4) == "ET12"; }

/// Reads one method of an ExecuTorch program: by default `forward`, or the only one. The path tells where its .ptd
/// files lie, and may be empty. The model does not refer to the file.
Model import_pte(const Buffer& file, const std::filesystem::path& path, std::string_view method = {});

}  // namespace ferrule::core
