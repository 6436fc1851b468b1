// Element types, and the way from a run-time DType to a C++ type.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string_view>
#include <type_traits>

#include "ferrule/error.hpp"
#include "ferrule/float16.hpp"
#include "ferrule/plugin.h"

namespace ferrule {

enum class DType : int32_t {
  kBool = FERRULE_BOOL,
  kUInt8 = FERRULE_UINT8,
  kInt8 = FERRULE_INT8,
  kInt16 = FERRULE_INT16,
  kInt32 = FERRULE_INT32,
  kInt64 = FERRULE_INT64,
  kFloat16 = FERRULE_FLOAT16,
  kBFloat16 = FERRULE_BFLOAT16,
  kFloat32 = FERRULE_FLOAT32,
  kFloat64 = FERRULE_FLOAT64,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  size_t size;
};

inline constexpr std::array<DTypeInfo, 10> kDTypeTable{{
    {DType::kBool, "bool", 1},
    {DType::kUInt8, "uint8", 1},
    {DType::kInt8, "int8", 1},
    {DType::kInt16, "int16", 2},
    {DType::kInt32, "int32", 4},
    {DType::kInt64, "int64", 8},
    {DType::kFloat16, "float16", 2},
    {DType::kBFloat16, "bfloat16", 2},
    {DType::kFloat32, "float32", 4},
    {DType::kFloat64, "float64", 8},
}};

constexpr bool is_dtype(int64_t code) { return code >= FERRULE_BOOL && code <= FERRULE_FLOAT64; }
constexpr std::string_view name_of(DType dtype) { return kDTypeTable.at(static_cast<size_t>(dtype) - 1).name; }
constexpr size_t size_of(DType dtype) { return kDTypeTable.at(static_cast<size_t>(dtype) - 1).size; }
constexpr bool is_float(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kInt64; }

/// The range of an integer dtype.
constexpr int64_t highest_of(DType dtype) {
  return dtype == DType::kUInt8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * size_of(dtype));
}
constexpr int64_t lowest_of(DType dtype) { return dtype == DType::kUInt8 ? 0 : -highest_of(dtype) - 1; }

struct DTypeSet {
  uint64_t bits = 0;

  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits |= FERRULE_DTYPE_BIT(static_cast<uint32_t>(dtype));
  }

  constexpr bool contains(DType dtype) const { return (bits & DTypeSet{dtype}.bits) != 0; }

  friend constexpr DTypeSet operator|(DTypeSet left, DTypeSet right) {
    left.bits |= right.bits;
    return left;
  }
};

inline constexpr DTypeSet kFloats{DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64};
inline constexpr DTypeSet kIntegers{DType::kUInt8, DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kAllDTypes = kNumbers | DTypeSet{DType::kBool};

/// Calls the function with a zero of the dtype's C++ type: `dispatch(dtype, [&]<class T>(T) { ... })`.
template <class Function>
decltype(auto) dispatch(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::kBool: return function(bool{});
    case DType::kUInt8: return function(uint8_t{});
    case DType::kInt8: return function(int8_t{});
    case DType::kInt16: return function(int16_t{});
    case DType::kInt32: return function(int32_t{});
    case DType::kInt64: return function(int64_t{});
    case DType::kFloat16: return function(Float16{});
    case DType::kBFloat16: return function(BFloat16{});
    case DType::kFloat32: return function(float{});
    case DType::kFloat64: return function(double{});
  }
  throw Error("unknown dtype");
}

/// Converts one element as PyTorch does: integers wrap and floats truncate. A float that no int64 can hold, which
/// PyTorch leaves undefined, is taken as the lowest int64.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    const bool fits = value >= From{-0x1p63} && value < From{0x1p63};
    return static_cast<To>(fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

/// Reads element `index` of an array of `dtype` as a T.
template <class T>
inline T load_as(DType dtype, const void* data, int64_t index) {
  // The commonest dtype goes first, where it can be inlined.
  if (dtype == DType::kFloat32) return convert<T>(static_cast<const float*>(data)[index]);
  return dispatch(dtype, [&]<class Stored>(Stored) {
    // A byte from a file may hold any number, which a C++ bool must not.
    using Raw = std::conditional_t<std::is_same_v<Stored, bool>, uint8_t, Stored>;
    return convert<T>(convert<Stored>(static_cast<const Raw*>(data)[index]));
  });
}

/// Writes the value to element `index` of an array of `dtype`.
template <class T>
inline void store_as(DType dtype, void* data, int64_t index, T value) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(data)[index] = convert<float>(value);
    return;
  }
  dispatch(dtype, [&]<class Stored>(Stored) { static_cast<Stored*>(data)[index] = convert<Stored>(value); });
}

}  // namespace ferrule
