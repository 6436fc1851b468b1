// Sampling an image or a volume at the places that a grid names.
#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

enum Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum Padding : uint8_t { kZeros, kBorder, kReflection };

struct Sampler {
  int64_t interpolation;
  int64_t padding;
  bool aligns_corners;
  bool is_volume;
};

struct Tap {
  Traced position;
  Traced weight;
};

Traced padded(Traced at, double size, const Sampler& sampler) {
  if (sampler.padding == kZeros) return at;
  if (sampler.padding == kReflection) {
    const double low = sampler.aligns_corners ? 0 : -0.5;
    const double span = size - 1 - 2 * low;
    at = span == 0 ? at * 0 : span + low - abs(abs(at - low).call("aten.fmod.Tensor", {2 * span}) - span);
  }
  // PyTorch's kernels put NaN at the first pixel of an image, and at the last of a volume.
  return where(is_nan(at), sampler.is_volume ? size - 1 : 0.0, clamp(at, 0.0, size - 1));
}

std::vector<Tap> taps_around(Traced at, double size, const Sampler& sampler) {
  if (sampler.interpolation != kCubic) at = padded(at, size, sampler);
  if (sampler.interpolation == kNearest) return {{at.call("aten.round.default"), at.call("aten.ones_like.default")}};
  const Traced below = floor(at);
  const Traced share = at - below;
  if (sampler.interpolation == kLinear) return {{below, 1 - share}, {below + 1, share}};
  static constexpr double kA = -0.75;
  const auto near = [](Traced x) { return (x * (kA + 2) - (kA + 3)) * x * x + 1; };
  const auto far = [](Traced x) { return (((x - 5) * x + 8) * x - 4) * kA; };
  const auto place = [&](int step) { return padded(below + step, size, sampler); };
  return {
      {place(-1), far(share + 1)}, {place(0), near(share)}, {place(1), near(1 - share)}, {place(2), far(2 - share)}};
}

Traced sample_by_taps(Call& call) {
  const Traced input = expect_float(call.self()).widened();
  const Traced grid = expect_float(call.tensor("grid")).widened();
  const Sampler sampler{call.get<int64_t>("interpolation_mode"), call.get<int64_t>("padding_mode"),
                        call.get<bool>("align_corners"), input.rank() == 5};
  const int64_t axes = input.rank() - 2;
  check(
      (axes == 2 || axes == 3) && grid.rank() == input.rank() && grid.size(-1) == axes && grid.size(0) == input.size(0),
      "the grid {} does not fit the input {}", grid.shape(), input.shape());

  // Each tap names a row of `pixels`. One outside the image names a zero that is added at the end of each axis, as a
  // weight of zero would not hide a NaN.
  Ints margins;
  std::vector<Tap> taps{
      {along(arange(call.builder(), input.size(0)), 0, axes + 1), call.builder().tensor_of(1, grid.dtype())}};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const auto size = static_cast<double>(input.size(2 + axis));
    const Traced unit = select(grid, -1, axes - 1 - axis) + 1;
    const Traced at = sampler.aligns_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
    const std::vector<Tap> outer = std::exchange(taps, {});
    for (const auto& [position, weight] : taps_around(at, size, sampler)) {
      const Traced is_inside = (position >= 0) & (position < size);
      const Tap inner{where(is_inside, position, size).to(DType::kInt64),
                      sampler.is_volume ? where(is_inside, weight, 0) : weight};
      for (const Tap& tap : outer)
        taps.push_back({tap.position * (input.size(2 + axis) + 1) + inner.position, tap.weight * inner.weight});
    }
    margins.insert(margins.end(), {0, 1});
  }
  const Traced pixels =
      move_dim(input.call("aten.constant_pad_nd.default", {margins}), 1, -1).call("aten.flatten.using_ints", {0, -2});
  const auto term = [&](const Tap& tap) { return take_along(pixels, 0, tap.position) * tap.weight.unsqueeze(-1); };
  Traced result = term(taps.front());
  for (const Tap& tap : std::span(taps).subspan(1)) result = result + term(tap);
  return move_dim(result, -1, 1).to(call.self().dtype());
}

Results sample_images(Call& call) {
  check(call.self().rank() == 4, "needs images, not {}", call.self().shape());
  for (const char* mode : {"interpolation_mode", "padding_mode"})
    check(call.get<int64_t>(mode) >= 0 && call.get<int64_t>(mode) <= 2, "there is no such {}", mode);
  return call.keep_whole([&] { return sample_by_taps(call); });
}

Results grid_sample(Call& call) {
  return call.self().rank() == 4 ? call.builder().call("aten.grid_sampler_2d.default", call.arguments())
                                 : sample_by_taps(call);
}

Results affine_grid(Call& call) {
  const Traced theta = expect_float(call.self());
  const Ints& size = call.get<Ints>("size");
  check(size.size() == 4 || size.size() == 5, "needs the size of an image or a volume, not {}", size);
  const Shape places(size.begin() + 2, size.end());
  ValueIds columns{full(call.builder(), places, 1, theta.dtype())};
  for (int64_t axis = 0; axis < std::ssize(places); ++axis) {
    const auto count = static_cast<double>(places[axis]);
    const double reach = count == 1 || !call.get<bool>("align_corners") ? (count - 1) / count : 1;
    const Traced line = call.builder().call("aten.linspace.default", {-reach, reach, places[axis], theta.dtype()});
    columns.insert(columns.begin(), along(line, axis, std::ssize(places)).expand(places));
  }
  const Traced points = stack(call.builder(), columns, -1).view({element_count(places), -1});
  return replace_dims(matmul(points, theta.transpose(1, 2)), 1, 2, places);
}

}  // namespace

std::vector<Row> sampling_operators() {
  constexpr const char* kSample =
      "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners";
  return {
      {kSpelling, "aten.grid_sampler.default", kSample, grid_sample},
      {kComposite, "aten.grid_sampler_2d.default", kSample, sample_images, kSinceSet2},
      {kSpelling, "aten.grid_sampler_3d.default", kSample, grid_sample},
      {kSpelling, "aten.affine_grid_generator.default", "Tensor theta, int[] size, bool align_corners", affine_grid},
  };
}

}  // namespace ferrule::core
