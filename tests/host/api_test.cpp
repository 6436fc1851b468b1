// Uses only the public API.
#include <sys/wait.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>
#include <thread>

#include "ferrule/ferrule.hpp"
#include "support/expectations.hpp"

namespace {
std::atomic<size_t> allocations;
}  // namespace

#ifndef __SANITIZE_ADDRESS__
void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace ferrule {
namespace {

using testing::FloatNear;
using testing::Pointwise;

std::vector<float> floats_of(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

class Api : public testing::Test {
 protected:
  Registry registry_;
  Program network_ = compile(registry_, FIXTURES "/files/network.pt2", Options().threads(2));
  Tensor input_ = Tensor::load(FIXTURES "/files/network_input.npy");
  std::vector<float> expected_ = floats_of(Tensor::load(FIXTURES "/files/network_output.npy"));
};

TEST_F(Api, ListsCapabilitiesWithoutAModel) {
  const PluginInfo onednn = registry_.plugin("onednn");
  EXPECT_EQ(onednn.execution, Execution::kNative);
  EXPECT_THAT(onednn.operators, testing::Contains(testing::Field(&OperatorInfo::target, "aten.convolution.default")));
  EXPECT_REFUSAL(registry_.plugin("acme"),
                 "unknown backend 'acme'; the installed ones are: cpu, mps, onednn, reference, tosa, vulkan, xnnpack");
}

TEST_F(Api, WritesIntoTheCallersMemoryAndNowhereElse) {
  std::array<float, 6> memory{7, 0, 0, 0, 0, 7};
  const Tensor output = Tensor::borrow(DType::kFloat32, {1, 4}, &memory[1]);
  Runner(network_).run({&input_, 1}, {&output, 1});
  EXPECT_THAT(floats_of(output), Pointwise(FloatNear(1e-5F), expected_));
  EXPECT_EQ(memory.front() + memory.back(), 14);
}

TEST_F(Api, AnOutputMayBeAnInputsOwnMemory) {
  const Program program = compile(registry_, FIXTURES "/operators/partition_would_cycle.pt2");
  const Program chain = compile(registry_, FIXTURES "/files/chain.pt2");
  for (const Program& model : {program, chain}) {
    const std::vector<Tensor> inputs = model.sample_inputs();
    Runner runner(model);
    const std::vector<float> expected = floats_of(runner.run(inputs)[0]);
    runner.run(inputs, {inputs.data(), 1});
    EXPECT_EQ(floats_of(inputs[0]), expected);
  }
}

TEST_F(Api, AWrittenInputMayOverlapNoOtherTensor) {
  Runner runner(compile(registry_, FIXTURES "/calls/write_then_read.pt2"));
  std::array<int64_t, 9> memory{};
  const auto at = [&](size_t start) { return Tensor::borrow(DType::kInt64, {3}, &memory.at(start)); };
  EXPECT_REFUSAL(runner.run({at(0), at(0)}), "must not share memory with the input inputs_1");
  EXPECT_REFUSAL(runner.run({at(2), at(0)}), "must not share memory with the input inputs_1");
  EXPECT_REFUSAL(runner.run(std::array{at(0), at(6)}, std::array{at(2)}), "must not share memory with output 0");
  EXPECT_THAT(memory, testing::Each(0));
  runner.run(std::array{at(0), at(3)}, std::array{at(3)});
  EXPECT_THAT(memory, testing::ElementsAre(1, 1, 1, 1, 1, 1, 0, 0, 0));
}

TEST_F(Api, TwoOutputsMayNotOverlap) {
  const Program program = compile(registry_, FIXTURES "/operators/input_written.pt2");
  const Tensor output(DType::kFloat32, {2, 3});
  EXPECT_REFUSAL(Runner(program).run(program.sample_inputs(), std::array{output, output}),
                 "outputs 0 and 1 must not share memory");
}

TEST_F(Api, AnOutputWhoseSizeDependsOnDataFitsOnlyATensorOfThatSize) {
  const Program program = compile(registry_, FIXTURES "/flows/detections.pt2");
  Runner runner(program);
  const std::vector<Tensor> inputs = program.sample_inputs();
  const std::vector<Tensor> found = runner.run(inputs);
  ASSERT_GT(found[1].element_count(), 1);
  const std::array own{Tensor(DType::kFloat32, found[0].shape()), Tensor(DType::kFloat32, found[1].shape())};
  runner.run(inputs, own);
  EXPECT_TRUE(std::ranges::equal(own[1].values<float>(), found[1].values<float>()));

  const std::array nothing{inputs[0], Tensor(DType::kFloat32, inputs[1].shape())};
  EXPECT_REFUSAL(runner.run(nothing, own), "let the call make its own tensors");
  EXPECT_THAT(runner.run(nothing)[0].shape(), testing::ElementsAre(0, 4));
}

/// Stops the work at its first check, then at its second, and so on until it ends. Returns how often it was stopped.
int interrupt_everywhere(const std::function<void()>& work) {
  struct Stop : std::exception {};
  for (int stops = 0;; ++stops) {
    int checks = 0;
    const auto check = [&] {
      if (checks++ == stops) throw Stop();
    };
    try {
      interruptibly(check, work);
      EXPECT_LE(checks, stops) << "an interrupt was swallowed";
      return stops;
    } catch (const Stop&) {
      continue;
    }
  }
}

TEST_F(Api, CompilingVerifyingAndRunningCanBeInterruptedAnywhere) {
  for (const char* backend : {"cpu", "tosa"}) {
    const Options options = Options().backends({backend}).strict();
    std::optional<Program> program;
    EXPECT_GT(interrupt_everywhere([&] { program = compile(registry_, FIXTURES "/files/network.pt2", options); }), 0);
    if (!program) FAIL();
    Runner runner(*program);
    std::vector<Tensor> outputs;
    EXPECT_GT(interrupt_everywhere([&] { outputs = runner.run({input_}); }), 2) << backend;
    EXPECT_THAT(floats_of(outputs.at(0)), Pointwise(FloatNear(1e-5F), expected_));
  }
  EXPECT_GT(interrupt_everywhere([&] { EXPECT_TRUE(network_.verify({&input_, 1}).has_passed); }), 2);
}

TEST_F(Api, TheLoweringOfANewShapeCanBeInterruptedOrCancelled) {
  const Program program = compile(registry_, FIXTURES "/files/even.pt2");
  Runner runner(program);
  const Tensor input(DType::kFloat32, {10});
  EXPECT_REFUSAL(interruptibly([&] { runner.cancel(); }, [&] { runner.run({input}); }), "cancelled");
  EXPECT_GT(interrupt_everywhere([&] { program.outputs_for({{12}}); }), 0);
  EXPECT_THAT(floats_of(runner.run({input})[0]), testing::Each(1));
  EXPECT_THAT(floats_of(runner.run({Tensor(DType::kFloat32, {12})})[0]), testing::Each(1));
}

TEST_F(Api, RefusesTensorsThatDoNotFit) {
  Runner runner(network_);
  const Tensor wrong(DType::kFloat32, {4});
  EXPECT_REFUSAL(runner.run({}), "the model has 1 input (input), but got 0");
  EXPECT_REFUSAL(runner.run({input_.to(DType::kFloat64)}), "must be float32[1, 3, 8, 8], but is float64[1, 3, 8, 8]");
  EXPECT_REFUSAL(runner.run({&input_, 1}, {&wrong, 1}), "must be float32[1, 4], but is float32[4]");
  EXPECT_REFUSAL(wrong.values<int32_t>(), "float32");
}

TEST_F(Api, AnInputIsNarrowedOnlyIfItsValuesSurvive) {
  const auto fitted = [](double last, DType given, DType wanted) {
    const Tensor tensor(given, {40});
    store_as(given, tensor.data(), 39, last);
    return load_as<double>(wanted, tensor.fitted_to({"x", wanted, {40}}).data(), 39);
  };
  EXPECT_EQ(fitted(-128, DType::kInt64, DType::kInt8), -128);
  EXPECT_EQ(fitted(2049, DType::kFloat64, DType::kFloat16), 2048);
  EXPECT_EQ(fitted(-INFINITY, DType::kFloat64, DType::kFloat32), -INFINITY);
  EXPECT_TRUE(std::isnan(fitted(NAN, DType::kFloat32, DType::kBFloat16)));
  EXPECT_REFUSAL(fitted(-1, DType::kInt8, DType::kUInt8), "do not fit uint8");
  EXPECT_REFUSAL(fitted(2, DType::kInt32, DType::kBool), "do not fit bool");
  EXPECT_REFUSAL(fitted(1e5, DType::kBFloat16, DType::kFloat16), "do not fit float16");
}

TEST_F(Api, ACallAllocatesNothingOnceWarm) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer has its own operator new";
#endif
  for (const auto& file : std::filesystem::directory_iterator(FIXTURES "/operators")) {
    if (file.path().extension() != ".pt2") continue;
    // Not on onednn: the library itself allocates in every call.
    for (const char* backend : {"cpu", "reference"}) {
      const Program program = compile(registry_, file.path(), Options().backends({backend}));
      const std::vector<Tensor> inputs = program.sample_inputs();
      Runner runner(program);
      const size_t cold = allocations;
      const std::vector<Tensor> outputs = runner.run(inputs);
      const size_t warm = allocations;
      runner.run(inputs, outputs);
      ASSERT_EQ(allocations.load(), warm) << file << " on " << backend;
      ASSERT_GT(warm, cold) << "allocations are not being counted";
    }
  }
}

TEST_F(Api, RunnersOfOneProgramWorkAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      Runner runner(network_);
      for (int call = 0; call < 20; ++call)
        EXPECT_THAT(floats_of(runner.run({input_})[0]), Pointwise(FloatNear(1e-5F), expected_));
    });
  }
}

TEST_F(Api, EachRunnerHasItsOwnStateAndCanResetIt) {
  const Program program = compile(registry_, FIXTURES "/operators/state_accumulates.pt2");
  const Tensor step(DType::kFloat32, {3});
  step.values<float>()[0] = 1;
  Runner runner(program);
  const auto first_of = [&](Runner& which) { return which.run({step})[0].values<float>()[0]; };
  EXPECT_EQ(first_of(runner), 4);
  EXPECT_EQ(first_of(runner), 6);
  Runner other(program);
  EXPECT_EQ(first_of(other), 4);
  other.set_state(runner.state());
  runner.reset();
  EXPECT_EQ(first_of(runner), 4);
  EXPECT_EQ(first_of(other), 8);
  EXPECT_REFUSAL(other.set_state({&input_, 1}), "must be float32[3]");
}

TEST_F(Api, ARunnerOutlivesItsProgramAndRegistry) {
  Runner runner(compile(Registry(), FIXTURES "/files/network.pt2"));
  EXPECT_THAT(floats_of(runner.run({input_})[0]), Pointwise(FloatNear(1e-5F), expected_));
}

TEST_F(Api, AChildForkedAfterARunCanRunToo) {
  Runner runner(network_);
  const std::vector<float> before = floats_of(runner.run({input_})[0]);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(floats_of(runner.run({input_})[0]) == before ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Api, AForkWaitsForAnotherThreadsCompile) {
  std::atomic<bool> has_started = false;
  std::atomic<bool> has_chosen = false;
  const auto log = [&](LogLevel, std::string_view message) {
    has_started = true;
    if (message.starts_with("chose")) has_chosen = true;
  };
  const std::jthread tuner([&] { compile(registry_, FIXTURES "/files/network.pt2", Options().tune().log(log)); });
  while (!has_started) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    Runner runner(compile(registry_, FIXTURES "/files/network.pt2", Options().threads(1)));
    _exit(has_chosen && runner.run({input_}).size() == 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ferrule
