#include "core/program/program_file.hpp"

#include <cstring>

#include "support/expectations.hpp"
#include "support/graphs.hpp"

namespace ferrule::core {
namespace {

class ProgramFile : public testing::Test {
 protected:
  ProgramFile() {
    test::TestGraph test;
    const Traced result =
        (test.input({2, 8}) * test.constant({2, 8})).call("aten.pad.default", {Ints{1, 0}, "constant", NAN});
    host::Program(test.returning({result}), test::registry(), test::on({"tape_a"})).save(file_.path);
    bytes_ = Buffer::copy_of(Buffer::map(file_.path).bytes());
    std::memcpy(&header_, bytes_.data(), sizeof(header_));
  }

  test::TemporaryFile file_;
  Buffer bytes_;
  ProgramHeader header_{};
};

TEST_F(ProgramFile, WritingWhatWasReadGivesTheSameBytes) {
  write_program(file_.path, read_program(bytes_, {}));
  EXPECT_EQ(Buffer::map(file_.path).text(), bytes_.text());
}

TEST_F(ProgramFile, KeepsQuantization) {
  Model model = read_program(bytes_, {});
  const Quantization quantization{0, {0.5, 0.25}, {1, -2}, -127, 127};
  const ValueId weight = model.graph.add_constant("weight", {{DType::kInt8, {2}}, bytes_.slice(0, 2)});
  model.graph[weight].quantization = quantization;
  write_program(file_.path, model);
  EXPECT_EQ(read_program(Buffer::map(file_.path), {}).graph[weight].quantization, quantization);
}

TEST_F(ProgramFile, WeightsAreStoredOnceAndUsedInPlace) {
  const Model model = read_program(bytes_, {});
  const auto weight_of = [](const Graph& graph) {
    return graph[graph.nodes[0].inputs()[1]].constant.value_or(Buffer()).data();
  };
  EXPECT_EQ(weight_of(model.graph), weight_of(model.lowerings.at(0).graph));
  EXPECT_GT(weight_of(model.graph), bytes_.data());
  EXPECT_LT(weight_of(model.graph), bytes_.data() + bytes_.size());
}

TEST_F(ProgramFile, EveryTruncationIsRefused) {
  for (size_t size = 0; size < bytes_.size(); ++size)
    EXPECT_REFUSAL(read_program(bytes_.slice(0, size), {}), "truncated");
}

TEST_F(ProgramFile, EveryChangedBitIsRefused) {
  for (size_t bit = 8 * ProgramHeader::kMagic.size(); bit < 8 * bytes_.size(); ++bit) {
    bytes_.mutable_data()[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_REFUSAL(read_program(bytes_, {}), "damaged");
    bytes_.mutable_data()[bit / 8] ^= std::byte{1} << bit % 8;
  }
}

TEST_F(ProgramFile, AMalformedGraphWithAGoodChecksumNeverCrashesTheReader) {
  size_t refused = 0;
  for (size_t at = sizeof(ProgramHeader); at < sizeof(ProgramHeader) + header_.size; ++at) {
    const Buffer changed = Buffer::copy_of(bytes_.bytes());
    changed.mutable_data()[at] ^= std::byte{0x84};
    header_.checksum = checksum(changed.bytes().subspan(sizeof(ProgramHeader), header_.size));
    std::memcpy(changed.mutable_data(), &header_, sizeof(header_));
    try {
      read_program(changed, {});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, header_.size / 2);
}

TEST_F(ProgramFile, ANewerVersionIsRefusedInWords) {
  header_.version = ProgramHeader::kVersion + 1;
  std::memcpy(bytes_.mutable_data(), &header_, sizeof(header_));
  EXPECT_REFUSAL(read_program(bytes_, {}), "format version 3");
}

}  // namespace
}  // namespace ferrule::core
