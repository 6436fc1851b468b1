// NumPy's .npy files.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/data/atomic_file.hpp"
#include "core/data/tensor.hpp"

namespace ferrule::core {

struct Array : Tensor {
  bool is_complex = false;  ///< Its last dim then holds the two parts.
};

/// Reads either element order and either byte order, and wide unsigned integers as int64. The result is on the heap.
Array read_npy(const Buffer& file);

/// The bytes behind the header, whatever their dtype.
Buffer data_of_npy(const Buffer& file);

std::map<std::string, Array> read_npz(const Buffer& file);

/// NumPy has no bfloat16, so that is written as float32. A complex tensor has its parts in its last dim.
void write_npy(StagedFiles& files, const std::filesystem::path& path, const Tensor& tensor, bool is_complex = false);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace ferrule::core
