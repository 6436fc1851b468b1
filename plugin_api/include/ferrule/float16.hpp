// The two 16-bit float types, as storage only: arithmetic goes through float. Both round to nearest, ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace ferrule {

struct Float16 {
  uint16_t bits = 0;

  Float16() = default;

  explicit Float16(float value) {
    const float magnitude = std::fabs(value);
    uint32_t rest = 0;
    if (std::isnan(value)) {
      rest = 0x7E00;
    } else if (magnitude >= 65520.0F) {
      rest = 0x7C00;
    } else if (magnitude < 0x1p-14F) {
      rest = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
    } else {
      const uint32_t rebased = std::bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23U);
      rest = (rebased + 0xFFFU + ((rebased >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<uint16_t>((std::signbit(value) ? 0x8000U : 0U) | rest);
  }

  operator float() const {
    const uint32_t rest = bits & 0x7FFFU;
    float magnitude = 0;
    if (rest > 0x7C00) {
      magnitude = std::numeric_limits<float>::quiet_NaN();
    } else if (rest == 0x7C00) {
      magnitude = std::numeric_limits<float>::infinity();
    } else if (rest < 0x400) {
      magnitude = static_cast<float>(rest) * 0x1p-24F;
    } else {
      magnitude = std::bit_cast<float>((rest << 13U) + ((127U - 15U) << 23U));
    }
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;

  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = static_cast<uint16_t>(std::isnan(value) ? 0x7FC0U : (wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U);
  }

  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U); }
};

}  // namespace ferrule
