// What a file may ask for. docs/untrusted-input.md lists these for users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferrule/error.hpp"

namespace ferrule::core {

/// With this limit no count of elements or bytes can overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40U;
inline constexpr size_t kMaxNodes = 500'000;
inline constexpr size_t kMaxValues = 2 * kMaxNodes;
inline constexpr size_t kMaxStages = 20'000;
inline constexpr size_t kMaxInputs = 10'000;
inline constexpr size_t kMaxNameSize = 4096;
inline constexpr int kMaxNesting = 64;
inline constexpr int kMaxExpressionDepth = 200;
inline constexpr size_t kMaxExpressionSize = size_t{16} << 10U;
inline constexpr size_t kMaxJsonSize = size_t{256} << 20U;
inline constexpr size_t kMaxJsonItems = 16'000'000;
inline constexpr int kMaxJsonDepth = 512;
inline constexpr size_t kMaxPickleSize = size_t{16} << 20U;
/// An archive may unpack to the larger of this size and this many times its own.
inline constexpr size_t kAlwaysUnpacked = size_t{1} << 30U;
inline constexpr size_t kMaxUnpackingRatio = 16;

/// A refusal after which there is no use in going on with the rest of the model.
struct PastLimit : Error {
  using Error::Error;
};

/// For the whole process. 0, the default, means all that the machine or its container allows.
void set_memory_limit(size_t bytes);
size_t memory_limit();

/// Throws unless so many more bytes are within the limit.
void check_memory(size_t bytes);
/// Checks, and counts the bytes as used until they are released.
void claim_memory(size_t bytes);
void release_memory(size_t bytes);

void check_graph_size(size_t nodes, size_t values);

/// Checks the size, the depth and the number of items of a text before it is parsed.
void check_json(std::string_view text);

}  // namespace ferrule::core
