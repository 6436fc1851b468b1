// Uses only the public API. The `threads` preset builds this under ThreadSanitizer.
#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "ferrule/ferrule.hpp"

namespace ferrule {
namespace {

constexpr int kThreads = 8;

std::string bytes_of(const std::vector<Tensor>& tensors) {
  std::string bytes;
  for (const Tensor& tensor : tensors)
    bytes.append(static_cast<const char*>(tensor.data()), tensor.element_count() * size_of(tensor.dtype()));
  return bytes;
}

Tensor ramp(DType dtype, std::vector<int64_t> shape) {
  Tensor tensor(dtype, std::move(shape));
  for (int64_t at = 0; at < tensor.element_count(); ++at) store_as(dtype, tensor.data(), at, at % 7);
  return tensor;
}

/// The body's result on each of eight threads, which start together.
template <class Body>
std::vector<std::string> at_once(const Body& body) {
  std::vector<std::string> results(kThreads);
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::string& result : results) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      result = body();
    });
  }
  threads.clear();
  return results;
}

class Threads : public testing::TestWithParam<std::string> {
 protected:
  static Program compiled(const char* path) {
    Program program = compile(Registry(), path, Options().backends({GetParam()}).threads(2));
    EXPECT_THAT(program.explain(), testing::Contains(testing::Field(&NodeInfo::backend, GetParam())));
    return program;
  }
};

TEST_P(Threads, EightRunnersGiveIdenticalResultsWhileShapesComeAndGo) {
  const Program program = compiled(FIXTURES "/files/free.pt2");
  const auto calls = [&] {
    Runner runner(program);
    std::string all;
    // More lengths than a program keeps, and one image large enough for a call's own threads.
    for (int64_t length = 3; length < 24; ++length) {
      const int64_t size = length == 3 ? 130 : 9;
      all += bytes_of(runner.run({ramp(DType::kFloat32, {2, 3, size, size}), ramp(DType::kInt64, {2, length}),
                                  ramp(DType::kFloat32, {2 * length + 1})}));
    }
    return all;
  };
  const std::vector<std::string> results = at_once(calls);
  EXPECT_EQ(std::ranges::count(results, calls()), kThreads);
}

TEST_P(Threads, AStoredProgramIsLoadedSharedAndExplainedByAllAtOnce) {
  const std::vector<std::byte> file = compiled(FIXTURES "/files/network.pt2").serialize();
  const Registry registry;
  const Program shared = compile(registry, file, Options().threads(2));
  const auto calls = [&] {
    const Program own = compile(registry, file, Options().threads(2));
    Runner runner(shared);
    std::string all = shared.explain().front().name + registry.plugins().front().name;
    for (int call = 0; call < 20; ++call) all += bytes_of(runner.run(shared.sample_inputs()));
    return all + bytes_of(Runner(own).run(own.sample_inputs()));
  };
  const std::vector<std::string> results = at_once(calls);
  EXPECT_EQ(std::ranges::count(results, calls()), kThreads);
}

INSTANTIATE_TEST_SUITE_P(On, Threads, testing::Values("cpu", "onednn", "xnnpack", "tosa", "mps", "reference"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ferrule
