#include "graph.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace ferrule::mps {
namespace {

using plugin::check_payload;
using plugin::Value;

/// The verifier leaves out the alignment of 8-byte items, and unpacking copies a list for each table that shares it.
void check_lists(const wire::Graph& graph, size_t allowance) {
  const auto check_one = [&]<class Item>(const flatbuffers::Vector<Item>* list) {
    if (list == nullptr || list->size() == 0) return;
    check_payload(reinterpret_cast<uintptr_t>(list->Data()) % alignof(Item) == 0, "a list is not aligned");
    check_payload(list->size() <= allowance, "its tables repeat each other");
    allowance -= list->size();
  };
  const auto check = [&](const auto*... lists) { (check_one(lists), ...); };
  check_payload(graph.tensors() != nullptr, "it has no tensors");
  for (const wire::Tensor* tensor : *graph.tensors()) check(tensor->data(), tensor->shape());
  if (graph.nodes() == nullptr) return;
  for (const wire::Node* node : *graph.nodes()) {
    check(node->inputs());
    if (const auto* kind = node->kind_as_Convolution()) check(kind->stride(), kind->padding(), kind->dilation());
    if (const auto* kind = node->kind_as_Pool())
      check(kind->kernel(), kind->stride(), kind->padding(), kind->dilation());
    if (const auto* kind = node->kind_as_Reduce()) check(kind->dims());
    if (const auto* kind = node->kind_as_Transpose()) check(kind->dims());
    if (const auto* kind = node->kind_as_Pad()) check(kind->before());
  }
}

Graph decode(const plugin::Payload& payload) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(payload.bytes.data());
  check_payload(payload.bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "it is too large");
  flatbuffers::Verifier verifier(bytes, payload.bytes.size());
  check_version(payload, kPayloadVersion, "mps");
  check_payload(wire::VerifyGraphBuffer(verifier), "its FlatBuffer does not verify");
  check_lists(*wire::GetGraph(bytes), payload.bytes.size());
  Graph graph;
  wire::GetGraph(bytes)->UnPackTo(&graph);
  check_payload(graph.version == payload.version, "it has the wrong version");
  return graph;
}

/// A finite weight stays finite: a mask of the lowest float32 must not turn a softmax into NaN.
const void* in_half_precision(plugin::Host host, Value constant) {
  return host.pack(constant, "mps float16", constant.byte_count() / 2, [&](void* packed) {
    const float* first = constant.constant<float>();
    std::transform(first, first + constant.element_count(), static_cast<Float16*>(packed),
                   [](float x) { return Float16(std::isfinite(x) ? std::clamp(x, -kLargestHalf, kLargestHalf) : x); });
  });
}

const void* elements_of(plugin::Host host, const Tensor& tensor, const plugin::Partition& partition) {
  if (tensor.host_id < 0) {
    check_payload(tensor.data.empty() || tensor.data.size() == byte_count(tensor), "a constant has the wrong size");
    return tensor.data.empty() ? nullptr : tensor.data.data();
  }
  const Value constant = partition.constant(static_cast<uint64_t>(tensor.host_id));
  check_payload(constant.element_count() == element_count(tensor.shape), "a constant has the wrong size");
  if (constant.dtype() == dtype_of(tensor)) return constant.constant<void>();
  check_payload(constant.dtype() == DType::kFloat32 && dtype_of(tensor) == DType::kFloat16,
                "a constant has the wrong type");
  return in_half_precision(host, constant);
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::vector<std::byte> write_payload(const Graph& graph) {
  size_t size = 0;
  for (const auto& tensor : graph.tensors) size += tensor->data.size() + 1024;
  if (size >= FLATBUFFERS_MAX_BUFFER_SIZE) throw Error("the partition does not fit the 2 GiB of a FlatBuffer");
  flatbuffers::FlatBufferBuilder builder;
  wire::FinishGraphBuffer(builder, wire::Graph::Pack(builder, &graph));
  const auto* first = reinterpret_cast<const std::byte*>(builder.GetBufferPointer());
  return {first, first + builder.GetSize()};
}

LoadedGraph::LoadedGraph(plugin::Host host, const plugin::Partition& partition, const plugin::Payload& payload)
    : graph(decode(payload)) {
  std::vector<bool> is_defined;
  for (const auto& tensor : graph.tensors) {
    check_tensor(*tensor);
    is_defined.push_back(constants.emplace_back(elements_of(host, *tensor, partition)) != nullptr);
  }
  const auto define = [&](TensorId id) {
    check_payload(id < is_defined.size() && !is_defined[id], "a tensor is written twice");
    is_defined[id] = true;
  };
  const auto use = [&](TensorId id) {
    check_payload(id < is_defined.size() && is_defined[id], "a tensor is read before it is written");
  };
  std::ranges::for_each(graph.inputs, define);
  for (const auto& operation : graph.nodes) {
    std::ranges::for_each(operation->inputs, use);
    define(operation->output);
    check_operation(graph, *operation);
  }
  std::ranges::for_each(graph.outputs, use);
  const auto fits = [&](TensorId id, Value value) {
    return dtype_of(*graph.tensors[id]) == value.dtype() && graph.tensors[id]->shape == value.shape();
  };
  check_border(partition, graph.inputs, graph.outputs, fits);
}

std::vector<std::byte> write_self_contained(LoadedGraph loaded) {
  for (size_t id = 0; id < loaded.constants.size(); ++id) {
    Tensor& tensor = *loaded.graph.tensors[id];
    if (std::exchange(tensor.host_id, -1) < 0) continue;
    const auto* first = static_cast<const uint8_t*>(loaded.constants[id]);
    tensor.data.assign(first, first + byte_count(tensor));
  }
  return write_payload(loaded.graph);
}

}  // namespace ferrule::mps
