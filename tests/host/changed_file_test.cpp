// A model's file is written over, cut short, deleted or replaced while the model is loaded.
#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>
#include <fstream>

#include "core/program/program_file.hpp"
#include "ferrule/ferrule.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::host {
namespace {

namespace fs = std::filesystem;
using test::on;
using test::TestGraph;
using testing::Contains;
using testing::EndsWith;

constexpr const char* kChanged = "has changed on disk";
/// A square of floats this wide is too large for its file to be read whole.
constexpr int64_t kWide = 1200;

/// In place, and with the size and the time of writing as they were, which `cp -p` can leave too.
void overwrite(const fs::path& path) {
  const fs::file_time_type written = fs::last_write_time(path);
  const std::string junk(fs::file_size(path), 'A');
  std::fstream(path) << junk;
  fs::last_write_time(path, written);
}

void cut_short(const fs::path& path) { fs::resize_file(path, 0); }

std::vector<float> call(ferrule::Runner& runner, const ferrule::Program& program) {
  std::vector<float> all;
  for (const Tensor& output : runner.run(program.sample_inputs()))
    std::ranges::copy(output.values<float>(), std::back_inserter(all));
  return all;
}

std::vector<float> first_call(const ferrule::Program& program) {
  ferrule::Runner runner(program);
  return call(runner, program);
}

/// One weight is packed, one is also read as it is, one is returned, and one is a state's first value.
core::Model with_every_use_of_a_weight() {
  TestGraph test;
  const core::Traced tied = test.constant({64, kWide});
  const core::Traced hidden =
      test.input({1, kWide}).call("aten.linear.default", {test.constant({kWide, kWide}), test.constant({kWide})});
  const core::Traced state = test.constant({64, kWide});
  const core::Traced total = state + tied * hidden;
  auto& initial = test.graph()[state].constant;
  test.graph().states.push_back({state, total, std::exchange(initial, {}).value_or(core::Buffer())});
  return test.returning({hidden.call("aten.linear.default", {tied}), total, test.constant({9000})});
}

int64_t private_memory() {
  int64_t resident = 0;
  int64_t shared = 0;
  std::ifstream("/proc/self/statm") >> resident >> resident >> shared;
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

class ChangedFile : public testing::Test {
 protected:
  void store(const core::Model& model, const std::string& backend) const {
    Program compiled(model, test::registry(), on({backend}));
    ASSERT_THAT(test::placement_of(compiled), Contains(EndsWith("@" + backend)));
    compiled.save(path_);
  }

  const test::TemporaryFile file_{};
  const fs::path path_ = file_.path;
  const ferrule::Registry registry_{};
};

TEST_F(ChangedFile, AProgramKeepsItsAnswersOnEveryBackend) {
  const core::Model model = with_every_use_of_a_weight();
  for (const char* backend : {"cpu", "onednn", "xnnpack", "tosa", "mps", "reference"}) {
    for (const auto change : {overwrite, cut_short}) {
      store(model, backend);
      const std::vector<float> expected = first_call(compile(registry_, path_));
      const ferrule::Program program = compile(registry_, path_);
      change(path_);
      ferrule::Runner runner(program);
      EXPECT_TRUE(call(runner, program) == expected) << backend;
      EXPECT_TRUE(first_call(program) == expected) << "a second runner on " << backend;
      runner.reset();
      EXPECT_TRUE(call(runner, program) == expected) << "after a reset on " << backend;
    }
  }
}

TEST_F(ChangedFile, WhatNeedsTheFileAgainIsRefusedUntilItIsRestored) {
  for (const auto change : {overwrite, cut_short}) {
    store(with_every_use_of_a_weight(), "cpu");
    const ferrule::Program program = compile(registry_, path_);
    const ferrule::Program deferred = compile(registry_, path_, ferrule::Options().defer_loading());
    const std::vector<std::byte> whole = program.serialize();
    change(path_);
    const fs::path other = path_.string() + "_other";
    EXPECT_REFUSAL(program.serialize(), path_.string() + " " + kChanged);
    EXPECT_REFUSAL(program.save(other), kChanged);
    EXPECT_FALSE(fs::exists(other));
    EXPECT_REFUSAL(program.extract(other), kChanged);
    EXPECT_TRUE(fs::remove(other)) << "the folder is empty";
    EXPECT_REFUSAL(program.verify(program.sample_inputs()), kChanged);
    EXPECT_REFUSAL(ferrule::Runner{deferred}, kChanged);

    std::ofstream(path_).write(reinterpret_cast<const char*>(whole.data()), std::ssize(whole));
    EXPECT_TRUE(program.serialize() == whole);
    EXPECT_TRUE(first_call(deferred) == first_call(program));
  }
}

TEST_F(ChangedFile, DeletingRenamingOverAndGrowingChangeNothing) {
  const auto changes = std::to_array<void (*)(const fs::path&)>({
      [](const fs::path& path) { fs::remove(path); },
      [](const fs::path& path) { write_file(path, "another"); },
      [](const fs::path& path) { std::ofstream(path, std::ios::app) << "more"; },
  });
  for (const auto change : changes) {
    store(with_every_use_of_a_weight(), "cpu");
    const ferrule::Program program = compile(registry_, path_);
    const std::vector<std::byte> whole = program.serialize();
    change(path_);
    EXPECT_TRUE(program.serialize() == whole);
  }
}

TEST_F(ChangedFile, ANewShapeIsRefusedAndAKnownOneStillRuns) {
  const auto registry = test::registry();
  core::Model model = read_model(core::Buffer::map(FIXTURES "/files/decoder.pt2"), *registry);
  auto generic = std::make_shared<core::GenericGraph>(*model.generic);
  const core::Tensor ballast = core::Tensor::allocate({DType::kFloat32, {kWide, kWide}});
  std::fill_n(ballast.buffer.mutable_data(), ballast.buffer.size(), std::byte{1});
  generic->weights.push_back({static_cast<core::ValueId>(generic->tensors.size()), "ballast", ballast});
  generic->tensors.push_back({"ballast"});
  model.generic = generic;
  store(model, "cpu");
  const ferrule::Program program = compile(registry_, path_);
  const auto rows = [&](int64_t count) {
    return ferrule::Runner(program).run({Tensor(DType::kFloat32, {count, 4}), Tensor(DType::kInt64, {count})});
  };
  rows(3);
  overwrite(path_);
  EXPECT_EQ(rows(3).at(0).values<float>()[0], 0);
  EXPECT_REFUSAL(rows(4), kChanged);
}

TEST_F(ChangedFile, ASmallFileIsNeverNeededAgain) {
  compile(registry_, FIXTURES "/files/network.pt2").save(path_);
  const ferrule::Program program = compile(registry_, path_);
  const std::vector<std::byte> whole = program.serialize();
  cut_short(path_);
  EXPECT_TRUE(program.serialize() == whole);
}

TEST_F(ChangedFile, PackedWeightsAreInMemoryOnce) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizer takes memory of its own";
#endif
  constexpr int64_t kSide = 3000;
  TestGraph test;
  store(test.returning({test.input({1, kSide}).call("aten.linear.default", {test.constant({kSide, kSide})})}), "cpu");
  const int64_t before = private_memory();
  const ferrule::Program program = compile(registry_, path_);
  first_call(program);
  EXPECT_LT(private_memory() - before, 1.5 * kSide * kSide * sizeof(float));
}

TEST_F(ChangedFile, APluginThatMayReadWhatItReleasedStillCan) {
  const auto create = [](plugin::Host, const plugin::Options&) {
    const auto copy_other = [](plugin::Visit& visit, const plugin::Node& node) {
      if (!visit.is_dry_run()) visit.host().release_constant(node.value("other"));
      visit.run([count = node.output().element_count()](const plugin::Call& call) {
        std::copy_n(call.input<float>(1), count, call.output<float>());
      });
    };
    return plugin::Backend{.visitors = {{"aten.mul.Tensor", {DType::kFloat32}, copy_other}}};
  };
  static const plugin::Plugin reader{"reader", "1", create};
  const auto registry = test::registry({test::plugin_of([] { return reader; })});
  TestGraph test;
  store(test.returning({test.input({kWide, kWide}) * test.constant({kWide, kWide})}), "cpu");
  Program model(read_model(core::Buffer::map(path_), *registry), registry, on({"reader"}));
  ASSERT_THAT(test::placement_of(model), Contains("mul@reader"));
  const std::vector<float> expected = test::run(model);
  overwrite(path_);
  EXPECT_TRUE(test::run(model) == expected);
}

TEST_F(ChangedFile, AChangeInTheMiddleOfReadingIsAnErrorAndNoSignal) {
  for (const auto change : {overwrite, cut_short}) {
    store(with_every_use_of_a_weight(), "cpu");
    const core::Buffer file = core::Buffer::map(path_);
    const core::Model model = read_model(file, *test::registry());
    const auto read_all = [&] {
      change(path_);
      return core::checksum(file.bytes());
    };
    EXPECT_REFUSAL(file.while_unchanged(read_all), kChanged);
  }
}

TEST_F(ChangedFile, ABusErrorElsewhereStillEndsTheProcess) {
  store(with_every_use_of_a_weight(), "cpu");
  const core::Buffer file = core::Buffer::map(path_);
  const auto read_another_mapping = [&] {
    const void* other = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, open(path_.c_str(), O_RDONLY), 0);
    cut_short(path_);
    return *static_cast<const volatile char*>(other);
  };
  EXPECT_DEATH(file.while_unchanged(read_another_mapping), "");
}

TEST_F(ChangedFile, ALoadedTensorIsACopy) {
  const Tensor ones(DType::kFloat32, {kWide, kWide});
  std::ranges::fill(ones.values<float>(), 1);
  ones.save(path_);
  const Tensor loaded = Tensor::load(path_);
  overwrite(path_);
  EXPECT_TRUE(std::ranges::equal(loaded.values<float>(), ones.values<float>()));
}

}  // namespace
}  // namespace ferrule::host
