// Backends with their own memory, on the simulated accelerator.
#include <array>

#include "ferrule/ferrule.h"
#include "ferrule/generator.hpp"
#include "host/runtime/runner.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr const char* kSimulated = TEST_PLUGINS "/simulated";

Options strictly_simulated() { return Options().backends({"simulated"}).strict(); }

Program on_device(const std::string& file, const Options& options = strictly_simulated()) {
  return compile(Registry({kSimulated}), FIXTURES "/files/" + file, options);
}

std::vector<float> numbers_of(const Tensor& tensor) {
  const Tensor copy = tensor.to(DType::kFloat32);
  return {copy.values<float>().begin(), copy.values<float>().end()};
}

Tensor filled(DType dtype, std::vector<int64_t> shape, double first, double step = 1) {
  Tensor tensor(dtype, std::move(shape));
  for (int64_t at = 0; at < tensor.element_count(); ++at)
    store_as(dtype, tensor.data(), at, first + step * static_cast<double>(at));
  return tensor;
}

/// What the work asks of the device.
template <class Work>
DeviceCounters traffic_of(const Device& device, const Work& work) {
  const DeviceCounters before = device.counters();
  work();
  const DeviceCounters after = device.counters();
  return {after.uploads - before.uploads,     after.uploaded_bytes - before.uploaded_bytes,
          after.downloads - before.downloads, after.downloaded_bytes - before.downloaded_bytes,
          after.copies - before.copies,       after.waits - before.waits};
}

std::array<uint64_t, 4> counts_of(const DeviceCounters& all) {
  return {all.uploads, all.downloads, all.copies, all.waits};
}

class Devices : public testing::Test {
 protected:
  Program network_ = on_device("network.pt2");
  Device device_ = network_.devices().at(0);
  Tensor input_ = Tensor::load(FIXTURES "/files/network_input.npy");
  std::vector<float> expected_ = numbers_of(Tensor::load(FIXTURES "/files/network_output.npy"));
};

TEST_F(Devices, ACallMakesOneUploadOneDownloadAndOneWaitAsExplainSays) {
  EXPECT_THAT(network_.explain(), Each(Field(&NodeInfo::backend, "simulated")));
  Runner runner(network_);
  const DeviceCounters traffic = traffic_of(
      device_, [&] { EXPECT_THAT(numbers_of(runner.run({input_})[0]), Pointwise(FloatNear(1e-4F), expected_)); });
  EXPECT_THAT(counts_of(traffic), ElementsAre(1, 1, 0, 1));
  const std::vector<NodeInfo> nodes = network_.explain();
  EXPECT_THAT(nodes.front().transfers, ElementsAre(Field(&Transfer::bytes, traffic.uploaded_bytes)));
  EXPECT_THAT(nodes.back().transfers,
              ElementsAre(AllOf(Field(&Transfer::is_upload, false), Field(&Transfer::bytes, 16))));
}

TEST_F(Devices, TheCallersDeviceTensorsAreNotCopiedAndPassBetweenPrograms) {
  const Tensor there = input_.to(device_);
  Runner runner(on_device("network.pt2"));
  std::vector<Tensor> results;
  EXPECT_THAT(counts_of(traffic_of(device_, [&] { results = runner.run_to(device_, {&there, 1}); })),
              ElementsAre(0, 0, 0, 1));
  EXPECT_EQ(results[0].device(), device_);
  EXPECT_REFUSAL(results[0].data(), "to_host");
  EXPECT_THAT(numbers_of(results[0]), Pointwise(FloatNear(1e-4F), expected_));
  EXPECT_EQ(numbers_of(there), numbers_of(input_));
}

TEST_F(Devices, ATensorMayLieInAnyMemoryWhateverThePlacement) {
  const Device other = on_device("network.pt2", Options().backends({"simulated_graph"})).devices().at(0);
  const auto in = [&](const Tensor& tensor, int place) {
    return place == 0 ? tensor : tensor.to(place == 1 ? device_ : other);
  };
  for (const Options& options :
       {strictly_simulated(), Options().backends({"cpu"}), Options().backends({"cpu"}).pin("aten.relu", "simulated")}) {
    Runner runner(on_device("network.pt2", options));
    for (int places = 0; places < 9; ++places) {
      const std::array inputs{in(input_, places / 3)};
      const std::array outputs{in(Tensor(DType::kFloat32, {1, 4}), places % 3)};
      runner.run(inputs, outputs);
      EXPECT_THAT(numbers_of(outputs[0]), Pointwise(FloatNear(1e-4F), expected_)) << places;
    }
  }
}

TEST_F(Devices, ABorrowedBufferThatIsNotPaddedIsCopiedWithinTheDevice) {
  const Tensor whole = filled(DType::kFloat32, {input_.element_count() + 1}, 0, 0);
  std::ranges::copy(input_.values<float>(), whole.values<float>().begin() + 1);
  const Tensor owner = whole.to(device_);
  const Tensor part = device_.borrow(DType::kFloat32, input_.shape(), owner.buffer(), sizeof(float));
  Runner runner(network_);
  const auto call = [&] { EXPECT_THAT(numbers_of(runner.run({part})[0]), Pointwise(FloatNear(1e-4F), expected_)); };
  EXPECT_THAT(counts_of(traffic_of(device_, call)), ElementsAre(0, 1, 1, 1));
  EXPECT_REFUSAL(device_.borrow(DType::kFloat32, {1}, owner.buffer(), 2), "not aligned");
}

TEST_F(Devices, WeightsGoUpOnceForThreeShapesAndTwoRunners) {
  const Program program = on_device("convolutions_free.pt2");
  std::array runners{Runner(program), Runner(program)};
  for (const int64_t size : {5, 9, 12}) {
    for (Runner& runner : runners) {
      const Tensor image = filled(DType::kFloat32, {1, 3, size, size}, -1, 0.01);
      const DeviceCounters traffic = traffic_of(device_, [&] { runner.run({image}); });
      EXPECT_EQ(traffic.uploaded_bytes, image.element_count() * sizeof(float)) << size;
    }
  }
  EXPECT_EQ(program.shape_cache().misses, 3);
}

TEST_F(Devices, ADecodersTokenMovesNoPartOfItsCache) {
  Generator generator(on_device("llama.pt2"));
  const auto answers = Tensor::load_all(FIXTURES "/files/llama.npz");
  generator.start(answers.at("text").values<int64_t>().first(45), {.max_new_tokens = 12});
  EXPECT_EQ(generator.next(), answers.at("after_45").values<int64_t>()[0]);
  const auto logits = static_cast<uint64_t>(on_device("llama.pt2").outputs()[0].shape.back());
  for (const int64_t expected : answers.at("after_45").values<int64_t>().subspan(1, 3)) {
    const DeviceCounters traffic = traffic_of(device_, [&] { EXPECT_EQ(generator.next(), expected); });
    EXPECT_THAT(counts_of(traffic), ElementsAre(2, 1, 0, 1));
    EXPECT_EQ(traffic.uploaded_bytes, 2 * sizeof(int64_t));
    EXPECT_EQ(traffic.downloaded_bytes, logits * sizeof(float));
  }
}

TEST_F(Devices, ALateErrorNamesItsNodeAndLeavesTheRunnerAndItsStateUsable) {
  Runner runner(on_device("decoder.pt2"));
  Runner on_cpu(on_device("decoder.pt2", Options().backends({"cpu"})));
  const Tensor rows = filled(DType::kFloat32, {2, 4}, 1);
  for (const double position : {0, 2}) {
    const std::array inputs{rows, filled(DType::kInt64, {2}, position)};
    EXPECT_EQ(numbers_of(runner.run(inputs)[0]), numbers_of(on_cpu.run(inputs)[0]));
    EXPECT_REFUSAL(runner.run({rows, filled(DType::kInt64, {2}, 63)}),
                   "simulated failed in node index_copy_: the index 64 is out of range");
  }
  EXPECT_EQ(numbers_of(runner.state()[0]), numbers_of(on_cpu.state()[0]));
  runner.reset();
  EXPECT_THAT(numbers_of(runner.state()[0]), Each(0));
  runner.set_state(std::array{on_cpu.state()[0].to(device_)});
  EXPECT_EQ(numbers_of(runner.state()[0]), numbers_of(on_cpu.state()[0]));
}

TEST_F(Devices, AModelsOwnCheckIsEnforced) {
  Runner runner(on_device("counting.pt2"));
  Runner on_cpu(on_device("counting.pt2", Options().backends({"cpu"})));
  EXPECT_THROW(runner.run({filled(DType::kFloat32, {3}, -1)}), Error);
  EXPECT_EQ(numbers_of(runner.run({filled(DType::kFloat32, {3}, 1)})[0]),
            numbers_of(on_cpu.run({filled(DType::kFloat32, {3}, 1)})[0]));
}

TEST_F(Devices, ACallThatIsStoppedAnywhereLeavesNothingQueued) {
  struct Stop : std::exception {};
  Runner runner(network_);
  for (int allowed = 1; allowed < 4; ++allowed) {
    int checks = 0;
    const auto stop_or_cancel = [&] {
      if (++checks < allowed) return;
      allowed % 2 == 0 ? runner.cancel() : throw Stop();
    };
    EXPECT_ANY_THROW(interruptibly(stop_or_cancel, [&] { runner.run({input_}); }));
    const auto call = [&] { EXPECT_THAT(numbers_of(runner.run({input_})[0]), Pointwise(FloatNear(1e-4F), expected_)); };
    EXPECT_THAT(counts_of(traffic_of(device_, call)), ElementsAre(1, 1, 0, 1));
  }
}

TEST_F(Devices, RunningOutOfDeviceMemoryIsAnErrorInWordsThatCanBeRecoveredFrom) {
  const Program program = on_device("convolutions_free.pt2", strictly_simulated().set("simulated.memory", "small"));
  Runner runner(program);
  const Tensor small = filled(DType::kFloat32, {1, 3, 5, 5}, -1, 0.01);
  const std::vector<float> first = numbers_of(runner.run({small})[0]);
  // Its tensors fit the device's buffers only one at a time.
  const Tensor large = filled(DType::kFloat32, {1, 3, 40, 40}, -1, 0.001);
  std::vector<Tensor> hoard;
  EXPECT_REFUSAL(for (;;) hoard.push_back(program.devices()[0].allocate(DType::kInt8, {4096})), "memory is full");
  EXPECT_REFUSAL(runner.run({large}), "bytes of device memory: the accelerator's memory is full");
  hoard.clear();
  EXPECT_EQ(numbers_of(runner.run({small})[0]), first);
  EXPECT_THAT(
      numbers_of(runner.run({large})[0]),
      Pointwise(FloatNear(1e-4F), numbers_of(Runner(on_device("convolutions_free.pt2", Options())).run({large})[0])));
  EXPECT_REFUSAL(runner.run({filled(DType::kFloat32, {1, 3, 100, 100}, 0)}), "larger than its device's largest buffer");
}

TEST_F(Devices, VerifyAndTheProfileSeeEachStep) {
  const Verification verification = network_.verify({&input_, 1});
  EXPECT_TRUE(verification.has_passed);
  EXPECT_EQ(verification.checked_nodes, network_.explain().size());
  const std::vector<StepProfile> steps = Runner(network_).profile({&input_, 1}, 2);
  EXPECT_EQ(steps.size(), network_.explain().size() + 2);
  EXPECT_EQ(steps.front().nodes.at(0).target, "upload");
  EXPECT_EQ(steps.back().nodes.at(0).target, "download");
}

TEST_F(Devices, TheCApiPassesDeviceTensors) {
  FerruleRegistry* registry = ferrule_registry_new(&kSimulated, 1, FERRULE_SEARCH_INSTALLED);
  FerruleOptions* options = ferrule_options_new();
  ferrule_options_backends(options, std::array{"simulated"}.data(), 1);
  FerruleProgram* program = ferrule_compile(registry, FIXTURES "/files/network.pt2", options);
  const FerruleDeviceMemory* device = ferrule_program_device(program, 0);
  EXPECT_STREQ(ferrule_device_info(device)->name, "simulated");
  EXPECT_EQ(ferrule_program_device(program, 1), nullptr);
  FerruleRunner* runner = ferrule_runner_new(program);
  FerruleTensor* image = ferrule_tensor_load(FIXTURES "/files/network_input.npy");
  FerruleTensor* input = ferrule_tensor_to(image, device);
  FerruleTensor* output =
      ferrule_device_tensor_new(device, FERRULE_FLOAT32, std::array<int64_t, 2>{1, 4}.data(), 2, nullptr, 0);
  const auto call = [&] { EXPECT_EQ(ferrule_runner_run(runner, &input, 1, &output, 1), FERRULE_OK); };
  EXPECT_THAT(counts_of(traffic_of(device_, call)), ElementsAre(0, 0, 0, 1));
  ferrule_runner_free(runner);
  ferrule_program_free(program);
  ferrule_options_free(options);
  ferrule_registry_free(registry);

  EXPECT_EQ(ferrule_tensor_data(output), nullptr);
  EXPECT_NE(ferrule_tensor_buffer(output, nullptr), nullptr);
  FerruleTensor* result = ferrule_tensor_to(output, nullptr);
  EXPECT_NEAR(*static_cast<float*>(ferrule_tensor_data(result)), expected_[0], 1e-4);
  for (FerruleTensor* tensor : {image, input, output, result}) ferrule_tensor_free(tensor);
}

TEST(DevicePlacement, AnIslandGoesToTheDeviceOnlyIfItPaysOrTheUserInsists) {
  const auto placement = [](int64_t size, host::Options options) {
    test::TestGraph test;
    const core::Traced x = test.input({1, size, size}).call("aten.tanh.default");
    const core::Traced product = x.call("aten.bmm.default", {test.constant({1, size, size})});
    options.set_option("simulated.without", "aten.tanh.default");
    test.graph().nodes.back().debug_handle = test.graph().origins.add({"product", "aten.bmm.default", ""});
    const host::Program program(test.returning({product.call("aten.tanh.default")}), test::registry(), options);
    std::string reasons;
    for (const auto& [backend, reason] : program.lowering()->declines[1]) reasons += reason;
    return test::placement_of(program)[1] + reasons;
  };
  host::Options options = test::on({"simulated"});
  EXPECT_EQ(placement(256, options), "bmm@simulated");
  EXPECT_EQ(placement(16, options),
            "bmm@cpureaching its device would cost more than it saves: 2 transfers of 2048 bytes in all, for an island "
            "of 1 step");
  options.pins = {{"aten.bmm", "simulated"}};
  EXPECT_EQ(placement(16, options), "bmm@simulated");
  options = test::on({"simulated", "cpu"});
  options.is_strict = true;
  EXPECT_EQ(placement(16, options), "bmm@simulated");
}

TEST(DevicePlacement, APayloadUpdatesStateInPlaceOnItsDevice) {
  test::TestGraph test;
  const core::Traced step = test.input({4096});
  core::Graph& graph = test.graph();
  const core::Traced total = test.builder()[graph.add_value("total", step.type())];
  const core::Traced sum = total + step;
  graph.states.push_back({total, sum, core::Buffer::zeros(4096 * sizeof(float))});
  host::Program program(test.returning({sum * sum}), test::registry(), test::on({"simulated_graph"}));
  EXPECT_THAT(test::placement_of(program), ElementsAre("add@simulated_graph", "mul@simulated_graph"));
  EXPECT_EQ(program.plan().memory.updates_in_place.at(0).size(), 2);

  host::Runner runner(program.plan());
  const host::Device::Counters& counters = program.devices().at(0)->counters;
  const uint64_t before = counters.uploads + counters.downloads + counters.copies;
  const float first = *reinterpret_cast<const float*>(program.model().samples[0].buffer.data());
  for (const float calls : {1.0F, 2.0F, 3.0F}) {
    const core::Tensor square = runner.run(program.model().samples)[0];
    EXPECT_FLOAT_EQ(*reinterpret_cast<const float*>(square.buffer.data()), calls * calls * first * first);
  }
  EXPECT_EQ(counters.uploads + counters.downloads + counters.copies - before, 6);
}

TEST(DevicePlacement, AStepsOperandsInHostMemoryNeedNoTransfer) {
  test::TestGraph test;
  const core::Traced x = test.input({6, 5});
  const core::Traced best = x.call("aten.argmax.default", {1});
  const core::Model model = test.returning({x.call("aten.index_select.default", {1, best}), best});
  host::Options options = test::on({"simulated"});
  options.set_option("simulated.indices", "host");
  host::Program program(model, test::registry(), options);
  EXPECT_THAT(test::placement_of(program), ElementsAre("argmax@simulated", "index_select@simulated"));
  EXPECT_EQ(program.transfers(*program.lowering()).size(), 2);
  EXPECT_EQ(std::ranges::count_if(program.plan().tasks, &host::Task::is_transfer), 2);
  EXPECT_EQ(test::run(program), test::run_on_reference(model));
}

TEST(Visitors, OneThatThrowsGivesOneWarningThatListsTheRightNames) {
  const FerrulePlugin* careless = test::plugin_of([] {
    return plugin::Plugin{"careless", "1", [](plugin::Host, const plugin::Options&) {
                            const auto visit = [](plugin::Visit&, const plugin::Node& node) { node.value("input"); };
                            return plugin::Backend{.visitors = {{"aten.tanh.default", {DType::kFloat32}, visit}}};
                          }};
  });
  test::TestGraph test;
  const core::Traced twice = test.input({3}).call("aten.tanh.default").call("aten.tanh.default");
  std::vector<std::string> warnings;
  host::Options options = test::on({"careless"});
  options.log = [&](LogLevel, std::string_view message) { warnings.emplace_back(message); };
  const host::Program program(test.returning({twice}), test::registry({careless}), options);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("aten.tanh.default has no argument called input; it has self")));
  EXPECT_THAT(test::placement_of(program), Each("tanh@cpu"));
}

}  // namespace
}  // namespace ferrule
