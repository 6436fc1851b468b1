// Memory is flat under load. Uses only the public API.
#include <gmock/gmock.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "ferrule/ferrule.hpp"

namespace ferrule {
namespace {

struct Usage {
  int64_t heap = 0;
  int64_t resident = 0;
};

Usage usage_now() {
  const auto heap = mallinfo2();
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), pages * sysconf(_SC_PAGESIZE)};
}

class Memory : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    // oneDNN keeps its last 1,024 primitives, whose code takes some megabytes more or less with their shapes.
    setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16", 1);
    if (usage_now().heap == 0) GTEST_SKIP() << "the sanitizer has its own heap, and its own check for leaks";
  }

  static Program compiled(const char* path) {
    Program program = compile(Registry(), path, Options().backends({GetParam()}).threads(1));
    EXPECT_THAT(program.explain(), testing::Contains(testing::Field(&NodeInfo::backend, GetParam())));
    return program;
  }

  /// After some rounds that fill the caches, a leak of 100 bytes in each of a thousand would show.
  template <class Body>
  static void expect_flat(int warm_up, int rounds, const Body& body) {
    for (int round = 0; round < warm_up; ++round) body(round);
    const Usage before = usage_now();
    for (int round = warm_up; round < warm_up + rounds; ++round) body(round);
    const Usage after = usage_now();
    RecordProperty("heap_growth", static_cast<int>(after.heap - before.heap));
    RecordProperty("resident_growth", static_cast<int>(after.resident - before.resident));
    EXPECT_LT(after.heap - before.heap, 100'000);
    EXPECT_LT(after.resident - before.resident, 4'000'000);
  }
};

TEST_P(Memory, IsFlatOverAHundredThousandCalls) {
  const Program program = compiled(FIXTURES "/operators/fuse_relu_with_second_user.pt2");
  const std::vector<Tensor> inputs = program.sample_inputs();
  Runner runner(program);
  expect_flat(10, 100'000, [&](int) { runner.run(inputs); });
}

TEST_P(Memory, IsFlatOverAThousandLoads) {
  const std::vector<std::byte> file = compiled(FIXTURES "/files/network.pt2").serialize();
  expect_flat(10, 1000, [&](int) {
    const Program program = compile(Registry(), file, Options().threads(1));
    Runner(program).run(program.sample_inputs());
  });
}

TEST_P(Memory, IsFlatOverAThousandShapes) {
  Runner runner(compiled(FIXTURES "/files/free.pt2"));
  const auto call = [&](int64_t height, int64_t width) {
    runner.run(
        {Tensor(DType::kFloat32, {1, 3, height, width}), Tensor(DType::kInt64, {1, 3}), Tensor(DType::kFloat32, {7})});
  };
  expect_flat(1000, 1000, [&](int round) {
    // No two of these are the same, and each thousand ends in the same twenty, which stay in the caches.
    const int place = round % 1000 < 980 ? round * 7 % 3000 : round % 1000;
    call(7 + place / 60 + (round % 1000 < 980 ? 0 : 50), 7 + place % 60);
  });
}

TEST_P(Memory, IsFlatOverTenThousandShapes) {
  if (GetParam() == "onednn") GTEST_SKIP() << "the model has no layer that it takes";
  const Program program = compiled(FIXTURES "/files/even.pt2");
  Runner runner(program);
  // The longest comes first, so that the arena has its final size.
  expect_flat(2000, 10'000, [&](int round) { runner.run({Tensor(DType::kFloat32, {2 * (12'004 - round)})}); });
  EXPECT_EQ(program.shape_cache().misses, 12'000);
}

INSTANTIATE_TEST_SUITE_P(On, Memory, testing::Values("cpu", "onednn", "xnnpack", "tosa", "mps", "reference"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ferrule
