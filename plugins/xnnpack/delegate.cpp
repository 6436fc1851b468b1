#include "delegate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "format/payload.hpp"
#include "weights.hpp"

namespace ferrule::xnnpack {

void write_delegate(plugin::Host host, const plugin::Partition& partition, const plugin::Payload& payload,
                    plugin::DelegateSink sink) {
  Graph graph = read_payload(payload.bytes);
  resolve_keys(host, partition, graph);
  // ExecuTorch shares packed weights by their names among all programs in a process. So a name stands for the contents,
  // and for all else that goes into the packing.
  for (const Operation& operation : graph.operations) {
    const Type& input = graph.tensors[operation.inputs.front()].type;
    const Type& output = graph.tensors[operation.output].type;
    for (const TensorId id : operation.inputs) {
      Tensor& tensor = graph.tensors[id];
      if (tensor.data.empty()) continue;
      const std::string use =
          fmt::format("{} {} {} {} {} {} {} {}", wire::EnumNameKind(operation.kind), operation.flags, operation.groups,
                      operation.window.stride, tensor.shape, input.scales, input.zero_point, output.scales);
      const uint64_t seed = XXH3_64bits_withSeed(tensor.type.scales.data(), tensor.type.scales.size() * sizeof(float),
                                                 XXH3_64bits(use.data(), use.size()));
      const XXH128_hash_t hash = XXH3_128bits_withSeed(tensor.data.data(), tensor.data.size(), seed);
      tensor.key = fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
      sink.add_named_data(tensor.key, std::exchange(tensor.data, {}));
    }
  }
  sink.set_payload(write_payload(graph));
}

}  // namespace ferrule::xnnpack
