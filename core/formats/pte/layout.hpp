// What the reader and the writer of a .pte share besides the schema.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "ferrule/dtype.hpp"

namespace ferrule::core::pte {

/// It lies inside the FlatBuffer, behind the root offset and the identifier. Numbers are little-endian.
struct Header {
  static constexpr size_t kOffset = 8;

  std::array<char, 4> magic{'e', 'h', '0', '0'};
  uint32_t size = 32;
  uint64_t program_size = 0;  ///< from the start of the file
  uint64_t segments_offset = 0;
  uint64_t segments_size = 0;  ///< missing before ExecuTorch 1.0
};

inline constexpr auto kDTypeCodes = std::to_array<std::pair<DType, int8_t>>({{DType::kUInt8, 0},
                                                                             {DType::kInt8, 1},
                                                                             {DType::kInt16, 2},
                                                                             {DType::kInt32, 3},
                                                                             {DType::kInt64, 4},
                                                                             {DType::kFloat16, 5},
                                                                             {DType::kFloat32, 6},
                                                                             {DType::kFloat64, 7},
                                                                             {DType::kBool, 11},
                                                                             {DType::kBFloat16, 15}});

}  // namespace ferrule::core::pte
