// The instructions beyond Highway's that products on compressed weights can use.
#pragma once

#include <cstdint>

namespace ferrule::kernels::simd {

struct Extensions {
  bool has_byte_dots = false;      ///< VNNI, AVX-VNNI or Arm's `sdot`
  bool has_bfloat16_dots = false;  ///< AVX512-BF16, where it is faster than float32
  bool is_emulated = false;  ///< those are spelt out in plain instructions, so that any CPU can test their kernels

  /// What this CPU has beside the instruction set that Highway chose.
  static Extensions of_this_cpu();
};

}  // namespace ferrule::kernels::simd
