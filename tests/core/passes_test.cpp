#include "core/passes/passes.hpp"

#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::core {
namespace {

using test::TestGraph;
using testing::ElementsAre;

Traced norm(TestGraph& test, Traced x) {
  const auto numbers = [&] { return test.constant({x.size(1)}); };
  return x.call("aten.batch_norm.default", {numbers(), numbers(), numbers(), numbers() + 2, false, 0.1, 1e-5});
}

/// Returns the operators that are left, once it has checked that the results are the same.
std::vector<std::string> simplified(const Model& model) {
  host::Program compiled(model, test::registry(), test::on({"reference"}));
  EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(1e-5F), test::run_on_reference(model)));
  validate(compiled.model().graph);
  return test::operators_of(compiled.model().graph);
}

TEST(Passes, ANormFoldsIntoTheLayerBeforeIt) {
  TestGraph test;
  const Traced image = norm(test, test.input({2, 3, 4, 4}).call("aten.conv2d.default", {test.constant({5, 3, 2, 2})}));
  const Traced vector =
      norm(test, image.view({2, -1}).call("aten.linear.default", {test.constant({6, 45}), test.constant({6})}));
  EXPECT_THAT(simplified(test.returning({vector})), ElementsAre("convolution", "view", "linear"));
}

TEST(Passes, FoldedWeightsLieSideBySideButLiveEachByItself) {
  constexpr size_t kSize = 1'000'001;
  Slabs slabs;
  std::vector<Buffer> buffers(4);
  for (Buffer& buffer : buffers) buffer = slabs.allocate(kSize);
  EXPECT_EQ(buffers[3].data() - buffers[2].data(), aligned_size(kSize) + FERRULE_ALIGNMENT);
  const auto lifetime = buffers[2].lifetime();
  buffers[2] = {};
  EXPECT_TRUE(lifetime.expired());
}

TEST(Passes, ANormStaysIfTheLayerIsNeededAsItIsOrHasRunTimeWeights) {
  TestGraph test;
  const Traced image = test.input({1, 3, 4, 4});
  const Traced returned = image.call("aten.conv2d.default", {test.constant({2, 3, 1, 1})});
  const Traced first = norm(test, returned);
  const Traced second = norm(test, image.call("aten.conv2d.default", {test.input({2, 3, 1, 1})}));
  EXPECT_THAT(simplified(test.returning({returned, first, second})),
              ElementsAre("convolution", "batch_norm", "convolution", "batch_norm"));
}

TEST(Passes, ConstantsFoldAndDeadCodeGoes) {
  TestGraph test;
  const Traced x = test.input({3, 2});
  x.call("aten.exp.default");
  const Traced folded = test.constant({2, 3}).transpose(0, 1).call("aten.gelu.default") * 2;
  EXPECT_THAT(simplified(test.returning({x + folded, folded})), ElementsAre("add"));
}

TEST(Passes, FoldingStopsAtADequantize) {
  TestGraph test;
  const std::vector<Argument> parameters{0.01, 3, -128, 127, DType::kInt8};
  const Traced weight = test.constant({4})
                            .call("quantized_decomposed.quantize_per_tensor.default", parameters)
                            .call("quantized_decomposed.dequantize_per_tensor.default", parameters);
  EXPECT_THAT(simplified(test.returning({test.input({4}) * weight})), ElementsAre("dequantize_per_tensor", "mul"));
}

TEST(Passes, VerifyFindsEachKindOfDamage) {
  TestGraph test;
  const Traced result = test.input({2, 3}).call("aten._softmax.default", {1, false}) * test.constant({3});
  const Graph sound = test.returning({result}).graph;
  const auto damaged = [&](const auto& change) {
    Graph graph = sound;
    change(graph);
    validate(graph);
  };
  EXPECT_REFUSAL(damaged([](Graph& graph) { std::swap(graph.nodes[0], graph.nodes[1]); }), "before it is defined");
  EXPECT_REFUSAL(damaged([](Graph& graph) { graph.nodes.push_back(graph.nodes[0]); }), "defined twice");
  EXPECT_REFUSAL(damaged([](Graph& graph) { graph.nodes[0].arguments[1] = -1; }), "canonical");
  EXPECT_REFUSAL(damaged([&](Graph& graph) { graph[result].type.shape[0] = 9; }), "shape rule");
  EXPECT_REFUSAL(damaged([&](Graph& graph) { graph[result].order = DimOrder(2, 0); }), "dim order");
  EXPECT_REFUSAL(damaged([](Graph& graph) { graph[graph.nodes[1].inputs()[1]].constant = Buffer::allocate(4); }),
                 "wrong size");
}

}  // namespace
}  // namespace ferrule::core
