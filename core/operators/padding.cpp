// Padding in all its modes.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"

namespace ferrule::core {
namespace {

void check_padding(Traced self, const Ints& padding) {
  const bool in_range =
      std::ranges::all_of(padding, [](int64_t size) { return size >= -kMaxElements && size <= kMaxElements; });
  check(in_range && padding.size() % 2 == 0 && std::ssize(padding) <= 2 * self.rank(), "cannot pad {} by {}",
        self.shape(), padding);
}

/// Backends get a pair for every dim, last dim first, and none negative.
Results constant_pad(Call& call) {
  Traced self = call.self();
  Ints& padding = call.get<Ints>("pad");
  check_padding(self, padding);
  padding.resize(2 * self.shape().size());
  Shape shape = self.shape();
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    int64_t& before = padding.end()[-2 * dim - 2];
    int64_t& after = padding.end()[-2 * dim - 1];
    const int64_t start = std::max<int64_t>(-before, 0);
    const int64_t end = shape[dim] + std::min<int64_t>(after, 0);
    check(start <= end, "cannot crop {} and {} from a size of {}", before, after, shape[dim]);
    self = self.slice(dim, start, end);
    shape[dim] += before + after;
    before = std::max<int64_t>(before, 0);
    after = std::max<int64_t>(after, 0);
  }
  call["self"] = self;
  return shape == self.shape() ? self : call.keep({self.dtype(), shape});
}

Traced pad_from_inside(Traced self, const Ints& padding, std::string_view mode) {
  check_padding(self, padding);
  check(mode == "reflect" || mode == "replicate" || mode == "circular", "the mode {} is not supported", mode);
  for (int64_t pair = 0; pair < std::ssize(padding) / 2; ++pair) {
    int64_t before = padding[2 * pair];
    int64_t after = padding[2 * pair + 1];
    // What comes round is what cropping has left.
    if (mode == "circular" && before < 0) self = self.slice(-1 - pair, -std::exchange(before, 0), INT64_MAX);
    if (mode == "circular" && after < 0) self = self.slice(-1 - pair, 0, std::exchange(after, 0));
    const int64_t size = self.size(-1 - pair);
    self = pick(self, -1 - pair, size + before + after, [&](int64_t position) {
      const int64_t at = position - before;
      if (mode == "reflect") return size - 1 - std::abs(size - 1 - std::abs(at));
      return mode == "circular" ? (at + size) % size : std::clamp<int64_t>(at, 0, size - 1);
    });
  }
  return self;
}

template <Name Mode>
Results pad_in_mode(Call& call) {
  return pad_from_inside(call.self(), call.get<Ints>("padding"), Mode.text);
}

Results pad(Call& call) {
  const std::string& mode = call.get<std::string>("mode");
  if (mode != "constant") return pad_from_inside(call.self(), call.get<Ints>("pad"), mode);
  return call.self().call("aten.constant_pad_nd.default", {call["pad"], call.get_or("value", 0.0)});
}

}  // namespace

std::vector<Row> padding_operators() {
  constexpr const char* kPadding = "Tensor self, int[] padding";
  return {
      {kPrimitive, "aten.constant_pad_nd.default", "Tensor self, int[] pad, Scalar value=0", constant_pad,
       kJoinsElements},
      {kSpelling, "aten.pad.default", "Tensor self, int[] pad, str mode='constant', float? value=None", pad},
      {kSpelling, "aten.reflection_pad1d.default", kPadding, pad_in_mode<"reflect">},
      {kSpelling, "aten.reflection_pad2d.default", kPadding, pad_in_mode<"reflect">},
      {kSpelling, "aten.reflection_pad3d.default", kPadding, pad_in_mode<"reflect">},
      {kSpelling, "aten.replication_pad1d.default", kPadding, pad_in_mode<"replicate">},
      {kSpelling, "aten.replication_pad2d.default", kPadding, pad_in_mode<"replicate">},
      {kSpelling, "aten.replication_pad3d.default", kPadding, pad_in_mode<"replicate">},
  };
}

}  // namespace ferrule::core
