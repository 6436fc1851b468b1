// A threaded loop over broadcast operands of any types, for what has no kernel of its own.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::kernels::simd {

/// A byte from a file may hold any number, which a C++ bool must not.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// The loop is over the output, which must be dense and overlap no input, and then the inputs. The function must not
/// throw.
template <class Out, class... In, class Function>
void map(plugin::Host host, const StridedLoop<sizeof...(In) + 1>& loop, const Function& function, Out* output,
         const Stored<In>*... inputs) {
  const auto row = [&]<size_t... Position>(const auto& offsets, int64_t length, std::index_sequence<Position...>) {
    const auto strides = loop.dims[0].strides;
    const std::tuple from{inputs + offsets[Position + 1]...};
    Out* const __restrict to = output + offsets[0];
    const Function local = function;
    // The compiler vectorises the first loop.
    if (((strides[Position + 1] == 1) && ...)) {
      for (int64_t at = 0; at < length; ++at)
        to[at] = static_cast<Out>(local(static_cast<In>(std::get<Position>(from)[at])...));
      return;
    }
    for (int64_t at = 0; at < length; ++at)
      to[at] = static_cast<Out>(local(static_cast<In>(std::get<Position>(from)[at * strides[Position + 1]])...));
  };
  host.parallel_for(loop.count(), kGrain, [&](int64_t begin, int64_t end) {
    loop.for_each_row(begin, end, [&](const auto& offsets, int64_t length) {
      row(offsets, length, std::index_sequence_for<In...>());
    });
  });
}

}  // namespace ferrule::kernels::simd
