// The calls into a graph backend's compiler. `uses` is that of a lowering's graph. Each throws the plugin's reason.
#pragma once

#include "core/graph/uses.hpp"
#include "core/program/model.hpp"
#include "host/backends/backend.hpp"

namespace ferrule::host {

inline FerrulePayload abi_of(const core::Payload& payload) {
  return {sizeof(FerrulePayload), payload.version, payload.bytes.data(), payload.bytes.size()};
}

core::Payload write_payload(const Backend& backend, const core::Uses& uses, const core::Partition& partition);

struct ExtractedPayload {
  core::Buffer bytes;
  bool is_self_contained;  ///< If the plugin cannot extract, this is the stored payload, which may need the constants.
};

ExtractedPayload extract_payload(const Backend& backend, const core::Uses& uses, core::NodeRange nodes,
                                 const core::Payload& payload);

}  // namespace ferrule::host
