#include "core/archives/npy.hpp"

#include <cmath>

#include "support/expectations.hpp"

namespace ferrule::core {
namespace {

TEST(Npy, KeepsEveryDTypeAndRank) {
  const test::TemporaryFile file;
  for (const DTypeInfo& info : kDTypeTable) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 1, 3}}) {
      const Tensor tensor = Tensor::allocate({info.dtype, shape});
      for (int64_t index = 0; index < element_count(shape); ++index)
        store_as(info.dtype, tensor.buffer.mutable_data(), index, index + 1);
      write_npy(file.path, tensor);
      const Tensor read = read_npy(Buffer::map(file.path));
      EXPECT_EQ(read.type, (TensorType{info.dtype == DType::kBFloat16 ? DType::kFloat32 : info.dtype, shape}));
      EXPECT_EQ(read.to(info.dtype).buffer.text(), tensor.buffer.text());
    }
  }
}

TEST(Npy, RefusesEveryTruncation) {
  const test::TemporaryFile file;
  write_npy(file.path, Tensor::allocate({DType::kInt16, {2, 3}}));
  const Buffer whole = Buffer::map(file.path);
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_THROW(read_npy(whole.slice(0, size)), Error) << size;
}

TEST(Tensor, ConvertsBetweenAnyDTypesAsSingleElementsDo) {
  const std::vector<double> numbers{0,    -0.0,   1,     -1,  0.3,  -2.5, 200,      257,
                                    2049, -40000, 65520, 3e9, 1e-7, 1e39, -INFINITY};
  constexpr int64_t kCount = 67;  // whole vectors and a rest
  for (const DTypeInfo& from : kDTypeTable) {
    const Tensor source = Tensor::allocate({from.dtype, {kCount}});
    for (int64_t index = 0; index < kCount; ++index)
      store_as(from.dtype, source.buffer.mutable_data(), index, numbers[index % numbers.size()]);
    for (const DTypeInfo& to : kDTypeTable) {
      const Tensor expected = Tensor::allocate({to.dtype, {kCount}});
      for (int64_t index = 0; index < kCount; ++index)
        store_as(to.dtype, expected.buffer.mutable_data(), index,
                 load_as<double>(from.dtype, source.buffer.data(), index));
      EXPECT_EQ(source.to(to.dtype).buffer.text(), expected.buffer.text())
          << name_of(from.dtype) << " to " << name_of(to.dtype);
    }
  }
}

TEST(Tensor, GatherNeverReadsOutsideItsStorage) {
  const Buffer storage = Buffer::allocate(24);
  const TensorType type{DType::kFloat32, {2, 3}};
  EXPECT_NO_THROW(Tensor::gather(storage, type, Shape{1, 2}));
  EXPECT_REFUSAL(Tensor::gather(storage, type, Shape{3, 1}, 1), "truncated");
  EXPECT_REFUSAL(Tensor::gather(storage, type, Shape{-3, 1}), "truncated");
  EXPECT_REFUSAL(Tensor::gather(storage, type, Shape{1, INT64_MAX}), "truncated");
  EXPECT_REFUSAL(Tensor::allocate({DType::kBool, {INT32_MAX, INT32_MAX, 0}}), "limit");
}

TEST(Float16, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  Float16 low;
  Float16 high;
  for (low.bits = 0, high.bits = 1; low.bits < 0x7BFF; ++low.bits, ++high.bits) {
    ASSERT_EQ(Float16(static_cast<float>(low)).bits, low.bits);
    ASSERT_EQ(Float16((low + high) / 2).bits, low.bits % 2 == 0 ? low.bits : high.bits);
  }
  EXPECT_EQ(static_cast<float>(low), 65504.0F);
  EXPECT_TRUE(std::isinf(Float16(-65520.0F)));
  EXPECT_TRUE(std::isnan(BFloat16(NAN)));
}

}  // namespace
}  // namespace ferrule::core
