// The generic graph as a .frl stores it, and the memo that spares its shapes the work on weights.
#include <cstring>

#include "core/formats/pt2/import.hpp"
#include "core/generic/specialize.hpp"
#include "core/program/program_file.hpp"
#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::core {
namespace {

Buffer stored(const Model& model) {
  std::vector<std::byte> file;
  write_program(model, [&](Parts parts) {
    for (const auto part : parts) file.insert(file.end(), part.begin(), part.end());
  });
  return Buffer::copy_of(file);
}

Model imported(const std::string& fixture) { return import_pt2(Buffer::map(FIXTURES "/" + fixture), {}); }

TEST(GenericGraph, GivesTheSameGraphAfterItWasStored) {
  for (const auto& [fixture, shapes] :
       std::vector<std::pair<std::string, Shapes>>{{"files/decoder.pt2", {{9, 4}, {9}}},
                                                   {"files/free.core.pt2", {{1, 3, 9, 9}, {1, 5}, {11}}},
                                                   {"exports/checks.pt2", {{7}, {}, {}}},
                                                   {"exports/squeezes.pt2", {{1, 4}}}}) {
    Model before = imported(fixture);
    const Buffer file = stored(before);
    EXPECT_THAT(std::string(file.text()), testing::Not(testing::HasSubstr("Symbol("))) << "sizes are stored parsed";
    Model after = read_program(file, {});
    EXPECT_TRUE(stored(after).text() == file.text()) << fixture;
    for (Model* model : {&before, &after}) *model = {specialize(*model->generic, shapes), {}, {}, "none"};
    EXPECT_TRUE(stored(after).text() == stored(before).text()) << fixture;
  }
}

TEST(GenericGraph, OneThatIsMalformedUnderAGoodChecksumNeverCrashes) {
  const Buffer file = stored(imported("files/decoder.pt2"));
  ProgramHeader header{};
  std::memcpy(&header, file.data(), sizeof(header));
  size_t refused = 0;
  for (size_t at = sizeof(header); at < sizeof(header) + header.size; ++at) {
    const Buffer changed = Buffer::copy_of(file.bytes());
    changed.mutable_data()[at] ^= at % 2 == 0 ? std::byte{0x01} : std::byte{0x84};
    header.checksum = checksum(changed.bytes().subspan(sizeof(header), header.size));
    std::memcpy(changed.mutable_data(), &header, sizeof(header));
    try {
      if (const Model model = read_program(changed, {}); model.generic) specialize(*model.generic, {{9, 4}, {9}});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, header.size / 4);
}

/// Notes which operators it is handed, and gives buffers of the right size.
class CountingEvaluator {
 public:
  std::vector<Tensor> operator()(const Graph& graph) {
    std::ranges::move(test::operators_of(graph), std::back_inserter(computed));
    std::vector<Tensor> results;
    results.reserve(graph.outputs.size());
    for (const ValueId output : graph.outputs) results.push_back(Tensor::allocate(graph[output].type));
    return results;
  }

  std::vector<std::string> computed;
};

class Memo : public testing::Test {
 protected:
  Memo() { memo_.add_weight("weight", weight_.buffer); }

  /// Of the transposed weight, and of its first rows times the factor.
  std::vector<Tensor> folded(int64_t rows, double factor = 2) {
    test::TestGraph test;
    const Traced weight = test.builder().constant(weight_);
    return memo_.evaluate(test.returning({weight.transpose(0, 1), weight.slice(0, 0, rows) * factor}).graph,
                          std::ref(evaluator_));
  }

  Tensor weight_ = Tensor::allocate({DType::kFloat32, {8, 8}});
  WeightMemo memo_;
  CountingEvaluator evaluator_;
};

TEST_F(Memo, ComputesOnlyWhatDiffersInAnArgumentOrAnOperand) {
  const std::vector<Tensor> first = folded(3);
  EXPECT_THAT(std::exchange(evaluator_.computed, {}), testing::UnorderedElementsAre("permute", "slice", "mul"));
  EXPECT_EQ(folded(3)[1].buffer.data(), first[1].buffer.data());
  EXPECT_THAT(evaluator_.computed, testing::IsEmpty());
  for (const std::vector<Tensor>& other : {folded(4), folded(3, 2.5)}) {
    EXPECT_EQ(other[0].buffer.data(), first[0].buffer.data());
    EXPECT_NE(other[1].buffer.data(), first[1].buffer.data());
  }
  EXPECT_THAT(evaluator_.computed, testing::ElementsAre("slice", "mul", "slice", "mul"));
}

TEST_F(Memo, ForgetsWhatIsNeitherHeldNorAskedForAgain) {
  const auto lifetime_of = [](const Tensor& tensor) { return tensor.buffer.lifetime(); };
  const auto transposed = lifetime_of(folded(3)[0]);
  const auto three_rows = lifetime_of(folded(3)[1]);
  memo_.forget_unused();
  folded(4);
  memo_.forget_unused();
  EXPECT_FALSE(transposed.expired());
  EXPECT_TRUE(three_rows.expired());
  memo_.forget_all_unused();
  EXPECT_TRUE(transposed.expired());
}

}  // namespace
}  // namespace ferrule::core
