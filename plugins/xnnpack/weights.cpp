#include "weights.hpp"

#include <fmt/format.h>

#include <sstream>
#include <utility>

#include "kernels/simd/copy.hpp"

namespace ferrule::xnnpack {

using kernels::TensorView;
using plugin::Value;

/// Stored payloads hold these keys, so their form is part of the format.
std::string key_of(Value constant, const TensorView& view) {
  std::string key = fmt::to_string(constant.id());
  for (int64_t dim = 0; dim < view.rank; ++dim) key += fmt::format(" {}*{}", view.shape[dim], view.strides[dim]);
  return key;
}

void resolve_keys(plugin::Host host, const plugin::Partition& partition, Graph& graph) {
  for (Tensor& tensor : graph.tensors) {
    if (tensor.key.empty()) continue;
    const std::string key = std::exchange(tensor.key, "");
    const auto check = [&](bool holds) { plugin::check_payload(holds, "the key '", key, "' fits no constant"); };
    std::istringstream fields(key);
    uint32_t id = 0;
    check(static_cast<bool>(fields >> id));
    const Value constant = partition.constant(id);
    TensorView view{tensor.type.dtype};
    double last = 0;
    double count = 1;
    int64_t size = 0;
    int64_t stride = 0;
    for (char star = 0; fields >> size >> star >> stride; ++view.rank) {
      check(view.rank < FERRULE_MAX_RANK && size > 0 && stride >= 0);
      view.shape[view.rank] = size;
      view.strides[view.rank] = stride;
      last += static_cast<double>(size - 1) * static_cast<double>(stride);
      count *= static_cast<double>(size);
    }
    check(constant.dtype() == view.dtype && last < static_cast<double>(constant.element_count()) &&
          count * static_cast<double>(size_of(view.dtype)) == static_cast<double>(tensor.byte_count()));

    const TensorView dense =
        TensorView::dense(view.dtype, std::span(view.shape).first(view.rank), contiguous_order(view.rank));
    const auto gather = [&](void* packed) {
      kernels::simd::StridedCopy(view, dense)(host, constant.constant<void>(), packed);
    };
    const void* data = view.is_in_c_order() ? constant.constant<void>()
                                            : host.pack(constant, "xnnpack " + key, tensor.byte_count(), gather);
    tensor.data = {static_cast<const std::byte*>(data), tensor.byte_count()};
  }
}

}  // namespace ferrule::xnnpack
