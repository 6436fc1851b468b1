// Matrix products and convolutions whose weights are integers or 16-bit floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/simd/blocking.hpp"
#include "kernels/simd/compressed/extensions.hpp"
#include "kernels/simd/compressed/finish.hpp"
#include "kernels/simd/compressed/weights.hpp"
#include "kernels/simd/product.hpp"

namespace ferrule::kernels::simd {

WeightLayout layout_for(const Product& product, Storage storage, Arithmetic arithmetic, const Extensions& extensions);

/// What one core needs for the product in this arithmetic.
double cycles_in(Arithmetic arithmetic, const Product& product);

/// The left side of a product: float32, or for integer arithmetic int8 or uint8.
struct LeftSide {
  DType dtype = DType::kFloat32;
  const void* numbers = nullptr;
  /// Each list is null, or has a number for each row or, with a stride of 0, for all. Zero points are of the dtype.
  const uint8_t* zero_points = nullptr;
  int64_t zero_point_stride = 0;
  const float* scales = nullptr;
  int64_t scale_stride = 0;

  int32_t zero_point_of(int64_t row) const {
    const uint8_t bits = zero_points != nullptr ? zero_points[row * zero_point_stride] : 0;
    return dtype == DType::kInt8 ? int32_t{static_cast<int8_t>(bits)} : int32_t{bits};
  }
};

/// Turns numbers of a left side into the arithmetic's, which take 4 / numbers_in_a_word bytes each.
void convert_left(Arithmetic arithmetic, DType dtype, int32_t zero_point, const void* from, int64_t count, void* to);

/// What stands for zero among those.
int32_t zero_in(Arithmetic arithmetic, DType dtype, int32_t zero_point);

/// A product, planned for this CPU and the host's threads.
class CompressedMultiplier {
 public:
  /// A left side that the caller has converted is read where it lies, up to a word past each segment. Any other is
  /// converted a block of rows at a time.
  CompressedMultiplier(plugin::Host host, const Product& product, const WeightLayout& layout, bool is_converted);

  size_t scratch_size() const { return static_cast<size_t>(workers_ * blocking_.most_rows() * row_size_); }

  /// For a layout with scales or of 16-bit floats.
  void operator()(const LeftSide& left, const std::byte* packed, const Finish& finish, std::byte* scratch,
                  float* output) const;
  /// For integers without scales. The residual may be the output's buffer.
  void operator()(const LeftSide& left, const std::byte* packed, const Requantization& change,
                  const std::byte* residual, std::byte* scratch, std::byte* output) const;

 private:
  void copy_rows(const LeftSide& left, const Block& block, int64_t* rows, std::byte* copy) const;
  template <class Finishing>
  void run(const LeftSide& left, const std::byte* packed, const int32_t* starts, std::byte* scratch,
           const Finishing& finishing) const;

  plugin::Host host_;
  Product product_;
  WeightLayout layout_;
  bool is_one_stretch_;         ///< whether a row's segments follow each other, in whole words
  int64_t row_size_;            ///< of a converted row in scratch memory, or 0 if rows are read where they lie
  std::vector<int64_t> steps_;  ///< for those, unless a row is one stretch
  int64_t workers_;
  int64_t panel_blocks_;  ///< in each of the blocking's panels
  Blocking blocking_;
};

}  // namespace ferrule::kernels::simd
