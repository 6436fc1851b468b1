// Prints this machine's float32 multiply-add peak, in GFLOP/s.
//
// usage: ferrule_peak THREADS
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// Enough independent sums to keep every unit busy. The result depends on all of them, so that none is optimised away.
double gigaflops(float factor) {
  constexpr int64_t kSums = 12;
  constexpr int64_t kSteps = 10'000'000;
  std::array<Vector, kSums> sums;
  FERRULE_UNROLL for (int64_t at = 0; at < kSums; ++at) sums[at] = splat(static_cast<float>(at));
  const auto start = std::chrono::steady_clock::now();
  for (int64_t step = 0; step < kSteps; ++step) {
    FERRULE_UNROLL for (Vector& sum : sums) sum = hn::MulAdd(sum, splat(factor), splat(1));
  }
  Vector total = splat(0);
  FERRULE_UNROLL for (const Vector sum : sums) total = total + sum;
  if (hn::GetLane(total) < 0) return 0;
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kLanes * kSums * kSteps / time.count();
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {
HWY_EXPORT(gigaflops);
double peak_of_this_thread() { return HWY_DYNAMIC_DISPATCH(gigaflops)(0.5F); }
}  // namespace ferrule::kernels::simd

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  std::vector<double> peaks(argc > 1 ? std::stoul(argv[1]) : 1);
  {
    std::vector<std::jthread> threads;
    threads.reserve(peaks.size());
    // The first pass gives the threads time to spread over the cores.
    for (double& peak : peaks) {
      threads.emplace_back([&peak] {
        for (int pass = 0; pass < 2; ++pass) peak = ferrule::kernels::simd::peak_of_this_thread();
      });
    }
  }
  double total = 0;
  for (const double peak : peaks) total += peak;
  std::printf("%.1f\n", total);
}
#endif
