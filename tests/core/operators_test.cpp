#include <cstdlib>
#include <fstream>
#include <set>

#include "core/archives/zip.hpp"
#include "core/formats/pt2/exported_program.hpp"
#include "core/formats/pt2/import.hpp"
#include "core/formats/pt2/targets.hpp"
#include "core/passes/passes.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::core {
namespace {

using test::operators_of;
using test::TestGraph;
using testing::ElementsAre;

TEST(Operators, EachRowIsCheckedAgainstPyTorchByAFixture) {
  // PyTorch never writes these.
  std::set<std::string, std::less<>> used{std::string(kReorder),
                                          "ferrule.attention.default",
                                          "ferrule.lookup.default",
                                          "ferrule.narrow_scatter.default",
                                          "ferrule.quantized_linear.default",
                                          "ferrule.unpack_int4.default",
                                          "ferrule.round_rows.default",
                                          "ferrule.rotary.default",
                                          "ferrule.cache_attention.default",
                                          "ferrule.bags.default",
                                          "ferrule.distances.default",
                                          "ferrule.fft.default",
                                          "ferrule.first_ranks.default",
                                          "ferrule.linear_algebra.default",
                                          "ferrule.max_pool_indices.default",
                                          "ferrule.scan.default",
                                          "ferrule.search.default",
                                          "ferrule.special.default",
                                          "ferrule.suppress.default",
                                          "ferrule.uniform.default"};
  for (const auto& file : std::filesystem::recursive_directory_iterator(FIXTURES)) {
    const std::string folder = file.path().parent_path().filename();
    if (file.path().extension() != ".pt2" || (folder != "operators" && folder != "quantized" && folder != "flows"))
      continue;
    const Zip zip(Buffer::map(file.path()));
    for (const ExportedNode& node :
         parse_exported_program(zip.read(zip.names_ending_in("models/model.json").at(0)).text()).nodes) {
      const std::string& target = node.origin.target;
      if (node.outputs.empty() || node.outputs[0].empty() || target.starts_with("aten._assert") ||
          target.starts_with("export.") || target.starts_with("control."))
        continue;
      used.insert({find_target(target, {}).op->name, target.substr(0, target.rfind('.'))});
    }
    const Model model = import_pt2(Buffer::map(file.path()), {});
    if (model.flow) continue;
    EXPECT_NO_THROW(validate(model.graph)) << file;
  }
  for (const auto& [name, op] : builtin_operators()) EXPECT_TRUE(used.contains(name)) << name;
  for (const auto& [synonym, usual] : synonyms()) EXPECT_TRUE(used.contains("aten." + std::string(synonym))) << synonym;
}

/// One line for each operator, with its overloads and other names.
std::string operator_table() {
  struct Line {
    std::vector<std::string> overloads;
    std::vector<std::string_view> synonyms;
  };
  std::map<std::string, Line> lines;
  for (const auto& [name, op] : builtin_operators()) {
    const size_t dot = name.rfind('.');
    const char* mark = op.kind == Operator::Kind::kPrimitive ? "**" : op.kind == Operator::Kind::kComposite ? "*" : "";
    lines[name.substr(0, dot)].overloads.push_back(fmt::format("{0}`{1}`{0}", mark, name.substr(dot + 1)));
  }
  for (const auto& [synonym, usual] : synonyms()) lines.at("aten." + std::string(usual)).synonyms.push_back(synonym);
  std::string table = "| Operator | Overloads | Also called |\n|---|---|---|\n";
  for (const auto& [name, line] : lines) {
    const std::string others = line.synonyms.empty() ? "" : fmt::format("`{}` ", fmt::join(line.synonyms, "`, `"));
    table += fmt::format("| `{}` | {} | {}|\n", name, fmt::join(line.overloads, ", "), others);
  }
  return table;
}

TEST(Operators, TheManualListsThemAll) {
  const std::filesystem::path path = FIXTURES "/../../docs/operator-table.md";
  const std::string stored(Buffer::map(path).text());
  const std::string current = stored.substr(0, stored.find("| Operator |")) + operator_table();
  if (std::getenv("FERRULE_WRITE_DOCS") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    std::ofstream(path) << current;
  } else {
    EXPECT_TRUE(stored == current) << "run ./dev fixtures table";
  }
}

TEST(Operators, ThePrimitivesAreJustWhatTheReferenceBackendRuns) {
  std::set<std::string> primitives;
  for (const auto& [name, op] : builtin_operators()) {
    if (op.kind == Operator::Kind::kPrimitive) primitives.insert(name);
  }
  const auto registry = test::registry();
  std::set<std::string> declared;
  for (const OperatorInfo& op : registry->at("reference").defaults.operators) declared.insert(op.target);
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
  const Traced sum = test.input({2}, DType::kInt32).call("aten.add.Tensor", {test.input({2}), 3});
  EXPECT_EQ(sum.dtype(), DType::kFloat32);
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
