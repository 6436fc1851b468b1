#include <set>

#include "core/passes/passes.hpp"
#include "core/pt2/exported_program.hpp"
#include "core/pt2/import.hpp"
#include "core/pt2/zip.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::core {
namespace {

using test::operators_of;
using test::TestGraph;
using testing::ElementsAre;

TEST(Operators, EachRowIsCheckedAgainstPyTorchByAFixture) {
  // PyTorch never writes the first two, and the third is always refused.
  std::set<std::string> used{std::string(kReorder), "ferrule.lookup.default",
                             "aten._native_batch_norm_legit_functional.default"};
  for (const auto& file : std::filesystem::recursive_directory_iterator(FIXTURES)) {
    if (file.path().extension() != ".pt2" || file.path().parent_path().filename() == "files") continue;
    const Zip zip(Buffer::map(file.path()));
    for (ExportedNode& node :
         parse_exported_program(zip.read(zip.names_ending_in("models/model.json").at(0)).text()).nodes) {
      std::string& target = node.origin.target;
      used.insert(target);
      if (const size_t mark = target.find("_."); mark != std::string::npos) used.insert(target.erase(mark, 1));
    }
    EXPECT_NO_THROW(verify(import_pt2(Buffer::map(file.path()), {}).graph)) << file;
  }
  for (const auto& [name, op] : builtin_operators()) EXPECT_TRUE(used.contains(name)) << name;
}

TEST(Operators, ThePrimitivesAreJustWhatTheReferenceBackendRuns) {
  std::set<std::string> primitives;
  for (const auto& [name, op] : builtin_operators()) {
    if (op.kind == Operator::Kind::kPrimitive) primitives.insert(name);
  }
  const auto catalog = test::catalog();
  std::set<std::string> declared;
  for (const OperatorInfo& op : catalog->at("reference").defaults.operators) declared.insert(op.target);
  EXPECT_EQ(declared, primitives);
}

TEST(Operators, DefaultsAreFilledListsExpandedAndDimsMadeNonNegative) {
  TestGraph test;
  test.input({1, 2, 8, 8}).call("aten.max_pool2d_with_indices.default", {Ints{2}}).call("aten.softmax.int", {-1});
  const auto& nodes = test.graph().nodes;
  ASSERT_THAT(operators_of(test.graph()), ElementsAre("max_pool2d", "_softmax"));
  EXPECT_EQ(nodes[0].argument("stride"), Argument(Ints{2, 2}));
  EXPECT_EQ(nodes[0].argument("dilation"), Argument(Ints{1, 1}));
  EXPECT_EQ(nodes[1].argument("dim"), Argument(3));
}

TEST(Operators, PromotionIsWrittenAsCastsAndAlphaAsAProduct) {
  TestGraph test;
  const Traced sum = test.input({2}, DType::kInt32).call("aten.add.Tensor", {test.input({2}, DType::kFloat16), 3});
  EXPECT_EQ(sum.dtype(), DType::kFloat16);
  EXPECT_THAT(operators_of(test.graph()), ElementsAre("mul", "_to_copy", "add"));
  EXPECT_EQ(test.graph().nodes.back().argument("alpha"), Argument(1));
}

TEST(Operators, AnEmptyResultIsAConstantAndNoNode) {
  TestGraph test;
  const Traced result = test.input({0, 3}).call("aten.relu.default") + test.input({3});
  EXPECT_TRUE(test.graph().nodes.empty());
  EXPECT_TRUE(test.graph()[result].constant.has_value());
  EXPECT_EQ(result.shape(), (Shape{0, 3}));
}

TEST(Operators, ShapeRulesRefuseWhatCouldNotRun) {
  TestGraph test;
  const Traced image = test.input({1, 4, 3, 3});
  EXPECT_REFUSAL(image + test.input({2}), "do not broadcast");
  EXPECT_REFUSAL(image.view({5, -1}), "cannot view");
  EXPECT_REFUSAL(image.permute({0, 1, 1, 2}), "does not permute");
  EXPECT_REFUSAL(image.call("aten.softmax.int", {4}), "out of range");
  EXPECT_REFUSAL(image.call("aten.conv2d.default", {test.constant({2, 3, 1, 1})}), "4 channels");
  EXPECT_REFUSAL(image.call("aten.conv2d.default", {test.constant({2, 4, 5, 5})}), "window of 5");
  EXPECT_REFUSAL(image.call("aten.max_pool2d.default", {2, 0}), "stride");
  EXPECT_REFUSAL(image.call("aten.linear.default", {test.constant({2, 4})}), "cannot multiply");
  EXPECT_REFUSAL(image.call("aten.gelu.default", {1.0}), "must be of type str");
}

}  // namespace
}  // namespace ferrule::core
