// Writes the tables that all kinds of graph in a .frl have in common, and collects the segments.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/generic/flow.hpp"
#include "program_generated.h"

namespace ferrule::core {

using flatbuffers::Offset;

class Writer {
 public:
  /// Buffers that share their bytes share a segment.
  int32_t segment_of(const Buffer& buffer);
  /// None if nothing that was added so far has these bytes.
  std::optional<int32_t> find_segment(const Buffer& buffer) const;

  Offset<flatbuffers::String> add(const std::string& text) { return builder.CreateSharedString(text); }
  Offset<frl::Value> add(const Value& value);
  Offset<frl::Argument> add(const Argument& argument);
  Offset<frl::Check> add(const Check& entry);
  std::vector<Offset<frl::Origin>> add(const Origins& origins);

  /// Calls `add_one` on each item in turn, so that the file is the same with any compiler.
  template <class Items, class AddOne>
  static auto add_each(const Items& items, const AddOne& add_one) {
    std::vector<decltype(add_one(items[0]))> offsets;
    offsets.reserve(items.size());
    for (const auto& item : items) offsets.push_back(add_one(item));
    return offsets;
  }
  template <class Items>
  auto add_all(const Items& items) {
    return add_each(items, [&](const auto& item) { return add(item); });
  }

  template <class Number = uint32_t, class Id>
  static std::vector<Number> numbers_of(const std::vector<Id>& ids) {
    return add_each(ids, [](Id id) { return static_cast<Number>(id); });
  }

  flatbuffers::FlatBufferBuilder builder;
  std::vector<frl::Segment> segments;
  std::vector<Buffer> contents;  ///< of each segment
  std::vector<uint64_t> blank_sizes;
  size_t shared_origins = 0;  ///< A graph with just so many has those of the flow, and lists none.

 private:
  std::map<std::pair<const std::byte*, size_t>, int32_t> segment_ids_;
};

Offset<frl::GenericGraph> add_generic_graph(Writer& writer, const GenericGraph& graph);
/// Comes before the lowerings.
Offset<frl::Flow> add_flow(Writer& writer, const Flow& flow);

}  // namespace ferrule::core
