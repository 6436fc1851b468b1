#include <cmath>

#include "core/operators/notation.hpp"
#include "core/passes/passes.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::core {
namespace {

using test::TestGraph;
using testing::Contains;
using testing::ElementsAre;

/// Returns the operators that are left, once it has checked that the results are the same, whole and in parts.
std::vector<std::string> recomposed(const Model& model) {
  host::Program whole(model, test::registry(), test::on({"cpu"}));
  host::Program in_parts(model, test::registry(), test::on({"reference"}));
  for (host::Program* compiled : {&whole, &in_parts})
    EXPECT_THAT(test::run(*compiled),
                testing::Pointwise(testing::NanSensitiveFloatNear(1e-5F), test::run_on_reference(model)));
  validate(whole.model().graph);
  return test::operators_of(whole.model().graph);
}

template <class Function>
std::vector<std::string> recomposed_function(const Function& function) {
  TestGraph test;
  return recomposed(test.returning({function(test.input({50}) * 5)}));
}

Traced erf(Traced x) { return x.call("aten.erf.default"); }
Traced softmax(Traced x) { return x.call("aten.softmax.int", {-1}); }

TEST(Recomposing, AResultStaysInCOrderWhenTheViewsBeforeItCancel) {
  TestGraph test;
  const Traced reordered = test.input({2, 3}).call(kReorder, {Ints{1, 0}});
  const auto transposed = [](Traced x) { return x.call("aten.permute.default", {Ints{1, 0}}); };
  Model model = test.returning({transposed(transposed(reordered))});
  merge_views(model.graph);
  EXPECT_NO_THROW(validate(model.graph));
}

TEST(Recomposing, AnActivationIsFoundHoweverItsFactorsAreArranged) {
  const auto gelu = ElementsAre("mul", "gelu");
  EXPECT_THAT(recomposed_function([](Traced x) { return x * 0.5 * (erf(x / std::sqrt(2.0)) + 1); }), gelu);
  EXPECT_THAT(recomposed_function([](Traced x) { return (erf(x * 0.707107) * x + x) / 2; }), gelu);
  EXPECT_THAT(
      recomposed_function([](Traced x) { return x * (tanh((pow(x, 3) * 0.044715 + x) * 0.7978845608) + 1) * 0.5; }),
      gelu);
  EXPECT_THAT(
      recomposed_function([](Traced x) { return x * 0.5 * (tanh(x * 0.79788456 * (x * x * 0.044715 + 1)) + 1); }),
      gelu);
  EXPECT_THAT(recomposed_function([](Traced x) { return sigmoid(x) * x; }), ElementsAre("mul", "silu"));
  const auto hardswish = ElementsAre("mul", "hardswish");
  EXPECT_THAT(recomposed_function([](Traced x) { return x * clamp(clamp(x + 3, 0), None{}, 6) / 6; }), hardswish);
  EXPECT_THAT(recomposed_function([](Traced x) { return x * ((x + 3).call("aten.relu6.default") / 6); }), hardswish);
}

TEST(Recomposing, AFunctionThatIsOnlyLikeAnActivationStays) {
  EXPECT_THAT(recomposed_function([](Traced x) { return x * 0.5 * (erf(x * 0.707) + 1); }), Contains("erf"));
  EXPECT_THAT(recomposed_function([](Traced x) { return x * sigmoid(x * 1.702); }), Contains("sigmoid"));
  EXPECT_THAT(recomposed_function([](Traced x) { return abs(x) * sigmoid(x); }), Contains("sigmoid"));
  EXPECT_THAT(recomposed_function([](Traced x) { return x * clamp(x + 3, 0, 5) / 6; }), Contains("clamp"));
  EXPECT_THAT(recomposed_function([](Traced x) { return x * x * x * x * sigmoid(x) / 600; }), Contains("sigmoid"));
}

TEST(Recomposing, AProductWithATransposedWeightIsALinearLayer) {
  TestGraph test;
  const Traced x = test.input({2, 3, 4});
  const auto weight = [&] { return test.constant({5, 4}).transpose(0, 1); };
  const Traced flat_product = test.constant({5}).call("aten.addmm.default", {x.view({6, 4}), weight()});
  EXPECT_THAT(recomposed(test.returning({flat_product.view({2, 3, 5})})), ElementsAre("linear"));
  EXPECT_THAT(recomposed(test.returning({matmul(x, weight().expand({2, 4, 5})) + test.constant({5})})),
              ElementsAre("linear"));
  const Traced shared = matmul(x, weight());
  EXPECT_THAT(recomposed(test.returning({shared, shared + test.constant({5})})), ElementsAre("linear", "add"));
}

TEST(Recomposing, AnRmsNormTakesItsWeight) {
  TestGraph test;
  const Traced x = test.input({3, 8});
  const auto normalized = [&](int64_t dim) { return x * (mean(x * x, dim, true) + 1e-3).call("aten.rsqrt.default"); };
  EXPECT_THAT(recomposed(test.returning({test.constant({8}) * normalized(1)})), ElementsAre("rms_norm"));
  EXPECT_THAT(recomposed(test.returning({normalized(0)})), Contains("mean"));
}

struct Heads {
  TestGraph test;
  Traced query = test.input({2, 3, 5, 4});
  Traced key = test.input({2, 3, 6, 4});
  Traced value = test.input({2, 3, 6, 7});
  Traced scores = matmul(query, key.transpose(2, 3));

  std::vector<std::string> attending(Traced weights) { return recomposed(test.returning({matmul(weights, value)})); }
};

TEST(Recomposing, AttentionTakesInItsScaleAndMasks) {
  Heads heads;
  const Traced bias = heads.test.input({3, 1, 6});
  const Traced hidden = heads.test.input({5, 1}) > 0;
  EXPECT_THAT(heads.attending(softmax(heads.scores / 2)), ElementsAre("scaled_dot_product_attention"));
  EXPECT_THAT(heads.attending(softmax((bias + heads.scores * 0.3) * 2)), ElementsAre("mul", "attention"));
  EXPECT_THAT(heads.attending(softmax(where(hidden, heads.scores + bias, -1e9))),
              ElementsAre("gt", "logical_not", "attention"));
  // As by PyTorch, a row that is all hidden gives NaN in the one and zeros in the other.
  EXPECT_THAT(heads.attending(softmax(where(hidden, -kInfinity, heads.scores))), ElementsAre("gt", "attention"));
  EXPECT_THAT(heads.attending((heads.scores + where(hidden, 0.0, -kInfinity)).call("aten._safe_softmax.default", {-1})),
              ElementsAre("gt", "scaled_dot_product_attention"));
}

TEST(Recomposing, AttentionAndNormsAreFoundInSixteenBits) {
  for (const auto& [dtype, tolerance] : {std::pair(DType::kFloat16, 4e-3F), std::pair(DType::kBFloat16, 3e-2F)}) {
    TestGraph test;
    const Traced x = test.input({2, 3, 5, 8}, dtype);
    const Traced wide = x.to(DType::kFloat32);
    const Traced normed = (wide * (mean(wide * wide, 3, true) + 1e-3).call("aten.rsqrt.default")).to(dtype);
    const Traced scores = matmul(normed, test.input({2, 3, 6, 8}, dtype).transpose(2, 3)) / 4;
    const Model model =
        test.returning({matmul(softmax(scores.to(DType::kFloat32)).to(dtype), test.input({2, 3, 6, 7}, dtype))});
    host::Program compiled(model, test::registry(), test::on({"cpu"}));
    EXPECT_THAT(test::operators_of(compiled.model().graph), ElementsAre("rms_norm", "scaled_dot_product_attention"));
    EXPECT_THAT(test::run(compiled), testing::Pointwise(testing::FloatNear(tolerance), test::run_on_reference(model)));
  }
}

TEST(Recomposing, AttentionFollowsItsMasksThroughViews) {
  Heads heads;
  const Traced windows =
      (heads.scores + heads.test.constant({3, 5, 6})).view({3, 2, 5, 6}) + heads.test.constant({2, 1, 6});
  EXPECT_THAT(heads.attending(softmax(windows.view({2, 3, 5, 6}))), ElementsAre("attention"));
}

TEST(Recomposing, AttentionStaysInPartsIfItsWeightsAreNeededOrItIsNone) {
  Heads heads;
  const Traced weights = softmax(heads.scores);
  EXPECT_THAT(recomposed(heads.test.returning({matmul(weights, heads.value), weights})), Contains("_softmax"));
  EXPECT_THAT(heads.attending(heads.scores.call("aten.softmax.int", {2})), Contains("_softmax"));
  EXPECT_THAT(heads.attending(softmax(heads.scores * heads.test.constant({6}))), Contains("_softmax"));
  EXPECT_THAT(heads.attending(softmax(where(heads.test.input({6}) > 0, -3.0, heads.scores) * 2)), Contains("_softmax"));
}

}  // namespace
}  // namespace ferrule::core
