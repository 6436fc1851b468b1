// Sound nodes that MPSGraph is reported to get wrong, or to end the process on, on some Mac with macOS 14 or later. The
// numbers are those of issues and pull requests in pytorch/pytorch.
#include <algorithm>

#include "graph.hpp"

namespace ferrule::mps {
namespace {

void avoid(bool is_met, const char* fault) {
  if (is_met) throw Error(std::string("MPSGraph is known to fail on ") + fault);
}

/// The first dim that the node reduces or scans along, if any.
std::optional<int64_t> first_reduced_dim(const wire::KindUnion& kind) {
  switch (kind.type) {
    case Kind::Reduce: return std::ranges::min(kind.AsReduce()->dims);
    case Kind::CumulativeSum: return kind.AsCumulativeSum()->dim;
    case Kind::Softmax: return kind.AsSoftmax()->dim;
    case Kind::LogSoftmax: return kind.AsLogSoftmax()->dim;
    case Kind::LayerNorm: return kind.AsLayerNorm()->first_dim;
    default: return {};
  }
}

}  // namespace

void check_known_faults(const Graph& graph, const Operation& operation) {
  const Tensor& input = *graph.tensors[operation.inputs.front()];
  const Ints& result = graph.tensors[operation.output]->shape;
  if (operation.kind.type == Kind::Convolution) {
    const Ints& weight = graph.tensors[operation.inputs[1]]->shape;
    avoid(std::max(weight[2], weight[3]) >= 256, "a convolution whose kernel is 256 or more long");  // 188359
    avoid(std::ranges::max(result) > 65536, "a convolution whose result has a dim above 65536");     // 129207
  }
  if (operation.kind.type == Kind::MatMul) {
    avoid(input.shape[2] >= 32767, "a product with a depth of 32767 or more");    // 195163
    avoid(std::ranges::max(result) > 32768, "a product with a dim above 32768");  // 117549
  }
  if (operation.kind.type == Kind::Pad) {
    avoid(result.size() >= 5 && element_count(result) >= 65536,
          "padding 65536 or more elements in five or more dims");  // 194922
    avoid(dtype_of(input) == DType::kBool, "padding bools");
  }
  if (const std::optional<int64_t> dim = first_reduced_dim(operation.kind))
    avoid(is_before_last_four(*dim, input.shape), "a reduction along a dim before the last four");  // 154881, 130542
}

}  // namespace ferrule::mps
