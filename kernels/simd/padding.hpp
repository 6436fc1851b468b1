#pragma once

#include <algorithm>
#include <vector>

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/strided_loop.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

/// Copies an image into the middle of a larger one, in the same dim order, with a filler around it.
class Padding {
 public:
  Padding(const Convolution& convolution, std::vector<int64_t> shape, const DimOrder& order)
      : sizes_(shape_in_order(shape, order)), margins_(shape.size()) {
    for (size_t dim = 2; dim < shape.size(); ++dim) {
      margins_[dim] = convolution.axes[dim - 2].padding;
      shape[dim] += 2 * margins_[dim];
    }
    image_ = TensorView::dense(DType::kFloat32, shape, order);
    margins_ = shape_in_order(margins_, order);
    for (; !margins_.empty() && margins_.back() == 0; margins_.pop_back(), sizes_.pop_back()) inner_ *= sizes_.back();
  }

  bool is_needed() const { return !margins_.empty(); }
  const TensorView& image() const { return image_; }

  /// `copy(from, count, to)` may convert.
  template <class From, class To, class Copy>
  void operator()(plugin::Host host, const From* from, To* to, const Copy& copy, To filler = {}) const {
    if (image_.element_count() == 0) return;
    if (!is_needed())
      return host.parallel_for(inner_, kGrain,
                               [&](int64_t begin, int64_t end) { copy(from + begin, end - begin, to + begin); });
    const int64_t margin = margins_.back() * inner_;
    const int64_t length = sizes_.back() * inner_;
    const int64_t padded = length + 2 * margin;
    host.parallel_for(image_.element_count() / padded, grain_for(padded), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t source = source_of(line);
        To* target = to + line * padded;
        std::fill_n(target, source < 0 ? padded : margin, filler);
        if (source < 0) continue;
        copy(from + source * length, length, target + margin);
        std::fill_n(target + margin + length, margin, filler);
      }
    });
  }

 private:
  /// A line runs along the innermost dim that has a margin. Returns -1 for one that lies in the margin of another.
  int64_t source_of(int64_t line) const {
    int64_t source = 0;
    for (int64_t place = std::ssize(sizes_) - 2, stride = 1; place >= 0; stride *= sizes_[place--]) {
      const int64_t padded = sizes_[place] + 2 * margins_[place];
      const int64_t position = line % padded - margins_[place];
      if (position < 0 || position >= sizes_[place]) return -1;
      source += position * stride;
      line /= padded;
    }
    return source;
  }

  std::vector<int64_t> sizes_;  ///< in memory order, up to the last dim with a margin
  std::vector<int64_t> margins_;
  int64_t inner_ = 1;
  TensorView image_;
};

}  // namespace ferrule::kernels::simd
