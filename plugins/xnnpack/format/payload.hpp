// Between a graph and a payload: a header, the FlatBuffer, and the constants that have no key.
#pragma once

#include "format/graph.hpp"

namespace ferrule::xnnpack {

/// All numbers are little-endian, and the two parts start at multiples of 16.
#pragma pack(push, 1)
struct Header {
  uint32_t zero = 0;
  std::array<char, 4> magic{'X', 'H', '0', '0'};
  uint16_t size = sizeof(Header);
  uint32_t graph_offset = 0;
  uint32_t graph_size = 0;
  uint32_t constants_offset = 0;
  uint64_t constants_size = 0;
};
#pragma pack(pop)
static_assert(sizeof(Header) == 30);

std::vector<std::byte> write_payload(const Graph& graph);

/// Throws unless the payload is whole and its graph well formed. The constants' data point into it.
Graph read_payload(std::span<const std::byte> bytes);

}  // namespace ferrule::xnnpack
