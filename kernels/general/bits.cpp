// Bit casts and random numbers.
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

void visit_bit_cast(Visit& visit, const Node& node) {
  visit.take(node.value("self"));
  visit.give(node.output(), contiguous_order(node.output().rank()));
  visit.run([size = node.output().byte_count()](const plugin::Call& call) {
    std::memcpy(call.output(), call.input(0), size);
  });
}

/// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
constexpr uint64_t mixed(uint64_t bits) {
  bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27U) * 0x94D049BB133111EB;
  return bits ^ bits >> 31U;
}

/// The state picks where that generator starts. Its n-th number needs none before it, so threads change nothing.
void visit_uniform(Visit& visit, const Node& node) {
  constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  constexpr int64_t kGrain = 16384;
  in_float_type(node.output().dtype(), [&]<class T>(T) {
    run_typed(visit, {node.value("self")}, node.output(),
              [host = visit.host(), count = node.output().element_count()](const TypedBuffers& buffers) {
                constexpr unsigned kDigits = std::numeric_limits<T>::digits;
                const auto* state = buffers.input<uint64_t>(0);
                const uint64_t start = mixed(mixed(state[0] + kStep) + state[1] * kStep);
                host.parallel_for(count, kGrain, [start, to = buffers.output<T>()](int64_t begin, int64_t end) {
                  for (int64_t at = begin; at < end; ++at)
                    to[at] = static_cast<T>(static_cast<int64_t>(mixed(start + (at + 1) * kStep) >> (64 - kDigits))) /
                             static_cast<T>(uint64_t{1} << kDigits);
                });
              });
  });
}

}  // namespace

void add_bit_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.view.dtype", kNumbers, visit_bit_cast});
  visitors.push_back({"ferrule.uniform.default", {DType::kInt64}, visit_uniform});
}

}  // namespace ferrule::kernels
