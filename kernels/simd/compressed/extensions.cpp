#include "kernels/simd/compressed/extensions.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "kernels/simd/strip.hpp"

namespace ferrule::kernels::simd {

#if defined(__x86_64__)

Extensions Extensions::of_this_cpu() {
  struct Leaf {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
  };
  const auto features = [](unsigned part) {
    Leaf leaf;
    __get_cpuid_count(7, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
  };
  const Leaf first = features(0);
  const Leaf second = first.eax >= 1 ? features(1) : Leaf{};
  if (lane_count() == 8) return {.has_byte_dots = (second.eax & bit_AVXVNNI) != 0};
  if (lane_count() != 16) return {};
  // Intel's cores start one vdpbf16ps in the time of two or more float32 multiply-adds, which leaves no gain.
  return {(first.ecx & bit_AVX512VNNI) != 0, (second.eax & bit_AVX512BF16) != 0 && __builtin_cpu_is("amd") != 0};
}

#elif defined(__aarch64__) && defined(__linux__)

Extensions Extensions::of_this_cpu() {
  return {.has_byte_dots = lane_count() == 4 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
}

#elif defined(__aarch64__) && defined(__APPLE__)

Extensions Extensions::of_this_cpu() { return {.has_byte_dots = lane_count() == 4}; }

#else

Extensions Extensions::of_this_cpu() { return {}; }

#endif

}  // namespace ferrule::kernels::simd
