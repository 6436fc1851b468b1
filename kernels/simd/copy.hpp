#pragma once

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::kernels::simd {

/// A threaded copy between two views of one shape and dtype. A change of layout goes tile by tile.
class StridedCopy {
 public:
  StridedCopy(const TensorView& from, const TensorView& to);

  /// Takes the buffers that the views lie in, and does nothing if they are the same.
  void operator()(plugin::Host host, const void* from, void* to) const;

 private:
  template <class T>
  void copy(plugin::Host host, const T* from, T* to) const;

  StridedLoop<2> loop_;  ///< to, from
  int64_t from_offset_;
  int64_t to_offset_;
  size_t element_size_;
};

}  // namespace ferrule::kernels::simd
