// Non-maximum suppression, and pooling over regions, with the arithmetic of torchvision's CPU kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

/// The boxes that are kept so far, as five lists: their corners and their areas.
template <class T>
struct KeptBoxes {
  bool overlap(const T* box, T area, T threshold) const {
    constexpr int64_t kTogether = 128;
    for (int64_t first = 0; first < count; first += kTogether) {
      const int32_t hits = vectorized([=, own = std::array{box[0], box[1], box[2], box[3]}, *this] {
        int32_t found = 0;
        for (int64_t at = first; at < std::min(count, first + kTogether); ++at) {
          const auto side = [&](int64_t axis) {
            const T low = lists[axis * room + at];
            const T high = lists[(axis + 2) * room + at];
            const T length = (own[axis + 2] < high ? own[axis + 2] : high) - (low < own[axis] ? own[axis] : low);
            return length > 0 ? length : 0;
          };
          const T shared = side(0) * side(1);
          found |= static_cast<int32_t>(shared / (lists[4 * room + at] + area - shared) > threshold);
        }
        return found;
      });
      if (hits != 0) return true;
    }
    return false;
  }

  T* lists;
  int64_t room;
  int64_t count = 0;
};

void visit_suppress(Visit& visit, const Node& node) {
  const int64_t count = node.value("self").size(0);
  in_float_type(node.dtype(), [&]<class T>(T) {
    // A T is above the threshold just if it is above the largest T that is not.
    const double exact = node.number("iou_threshold");
    auto threshold = static_cast<T>(exact);
    if (threshold > exact) threshold = std::nextafter(threshold, -std::numeric_limits<T>::infinity());
    const auto kernel = [=](const TypedBuffers& buffers) {
      KeptBoxes<T> kept{buffers.scratch<T>(), count};
      for (int64_t at = 0; at < count; ++at) {
        const T* const box = buffers.input<T>(0) + 4 * at;
        const T area = (box[2] - box[0]) * (box[3] - box[1]);
        const bool is_kept = buffers.output<bool>()[at] = !kept.overlap(box, area, threshold);
        for (int64_t list = 0; list < 5; ++list) kept.lists[list * count + kept.count] = list < 4 ? box[list] : area;
        kept.count += is_kept ? 1 : 0;
      }
    };
    run_typed(visit, {node.value("self")}, {node.output(), DType::kBool}, kernel, 5 * count * sizeof(T));
  });
}

/// Both sides have their channels last. Each list is for the rows, then the columns.
template <class T>
struct Regions {
  explicit Regions(const Node& node)
      : images(node.value("input").size(0)),
        channels(node.value("input").size(1)),
        sizes{node.value("input").size(2), node.value("input").size(3)},
        bins{node.output().size(2), node.output().size(3)},
        scale(node.number<T>("spatial_scale")) {}

  /// Where the region begins and ends along an axis, in pixels.
  std::pair<T, T> span_of(const T* region, size_t axis) const {
    return {region[2 - axis] * scale, region[4 - axis] * scale};
  }

  void check(const T* region) const {
    constexpr T kFarthest = 1 << 24;
    if (!(region[0] > -1 && region[0] < static_cast<T>(images)))
      throw Error(plugin::concatenate("the image ", std::to_string(region[0]),
                                      " of a region is out of range for a batch of ", images));
    if (!std::all_of(region + 1, region + 5, [&](T corner) { return std::abs(corner * scale) < kFarthest; }))
      throw Error("a corner of a region is no number, or is past the limit of 2^24 pixels");
  }

  int64_t images;
  int64_t channels;
  std::array<int64_t, 2> sizes;
  std::array<int64_t, 2> bins;
  T scale;
};

/// `pool(regions, region, image, row, column, result)` fills the channels of one bin.
template <class T, class Pool>
void run_regions(Visit& visit, const Node& node, Pool pool) {
  const Regions<T> regions(node);
  const int64_t count = node.output().size(0);
  const int64_t bins = regions.bins[0] * regions.bins[1];
  const Parts parts(visit.host(), count * bins, 16 * regions.channels);
  const DType dtype = working_dtype(node.dtype());
  run_typed(visit, {{node.value("input"), dtype, channels_last_order(4)}, node.value("rois")},
            {node.output(), dtype, channels_last_order(4)}, [=](const TypedBuffers& buffers) {
              for (int64_t at = 0; at < count; ++at) regions.check(buffers.input<T>(1) + 5 * at);
              parts.for_each([&](int64_t item, int64_t /*part*/) {
                const T* const region = buffers.input<T>(1) + item / bins * 5;
                const T* const image = buffers.input<T>(0) + static_cast<int64_t>(region[0]) * regions.sizes[0] *
                                                                 regions.sizes[1] * regions.channels;
                vectorized([&] {
                  pool(regions, region, image, std::array{item % bins / regions.bins[1], item % regions.bins[1]},
                       buffers.output<T>() + item * regions.channels);
                });
              });
            });
}

/// The samples of one bin along one axis.
template <class T>
struct Samples {
  struct Neighbours {
    int64_t low;
    int64_t high;
    T share;  ///< of the higher one
  };

  Samples(const Regions<T>& regions, const T* region, size_t axis, int64_t bin, int64_t ratio, bool is_aligned)
      : size(regions.sizes[axis]) {
    const T shift = is_aligned ? 0.5 : 0;
    const auto [first, last] = regions.span_of(region, axis);
    const T length = is_aligned ? (last - shift) - (first - shift) : std::max<T>(last - first, 1);
    width = length / static_cast<T>(regions.bins[axis]);
    start = first - shift + static_cast<T>(bin) * width;
    count = ratio > 0 ? ratio : static_cast<int64_t>(std::ceil(std::max<T>(width, 0)));
    // Those far outside the image add nothing, and may be millions.
    const double step = static_cast<double>(width) / static_cast<double>(count);
    const auto index_at = [&](double place) {
      return static_cast<int64_t>(std::clamp<double>((place - start) / step, 0, static_cast<double>(count)));
    };
    begin = step > 0 ? index_at(-4 - step) : 0;
    end = step > 0 ? index_at(static_cast<double>(size) + 4 + step) : count;
  }

  std::optional<Neighbours> operator[](int64_t index) const {
    const T place = start + (static_cast<T>(index) + T{0.5}) * width / static_cast<T>(count);
    if (place < -1 || place > static_cast<T>(size)) return {};
    const auto low = static_cast<int64_t>(std::max<T>(place, 0));
    if (low >= size - 1) return Neighbours{size - 1, size - 1, 0};
    return Neighbours{low, low + 1, std::max<T>(place, 0) - static_cast<T>(low)};
  }

  int64_t size;
  T width;
  T start;
  int64_t count;
  int64_t begin;
  int64_t end;
};

void visit_roi_align(Visit& visit, const Node& node) {
  constexpr int64_t kMostSamples = 256;
  const int64_t ratio = node.integer("sampling_ratio");
  plugin::require(ratio <= kMostSamples, "sampling_ratio must be at most ", kMostSamples);
  in_float_type(node.dtype(), [&]<class T>(T) {
    run_regions<T>(
        visit, node,
        [ratio, is_aligned = node.flag("aligned")](const Regions<T>& regions, const T* region, const T* image,
                                                   std::array<int64_t, 2> bin, T* __restrict result) {
          const Samples<T> rows(regions, region, 0, bin[0], ratio, is_aligned);
          const Samples<T> columns(regions, region, 1, bin[1], ratio, is_aligned);
          const int64_t channels = regions.channels;
          std::fill_n(result, channels, 0);
          for (int64_t row = rows.begin; row < rows.end; ++row) {
            const auto y = rows[row];
            for (int64_t column = columns.begin; y && column < columns.end; ++column) {
              const auto x = columns[column];
              if (!x) continue;
              const auto pixel = [&](int64_t down, int64_t across) {
                return image + (down * columns.size + across) * channels;
              };
              const std::array from{pixel(y->low, x->low), pixel(y->low, x->high), pixel(y->high, x->low),
                                    pixel(y->high, x->high)};
              const std::array shares{(1 - y->share) * (1 - x->share), (1 - y->share) * x->share,
                                      y->share * (1 - x->share), y->share * x->share};
              for (int64_t at = 0; at < channels; ++at)
                result[at] += shares[0] * from[0][at] + shares[1] * from[1][at] + shares[2] * from[2][at] +
                              shares[3] * from[3][at];
            }
          }
          const auto count = static_cast<T>(std::max<int64_t>(rows.count * columns.count, 1));
          for (int64_t at = 0; at < channels; ++at) result[at] /= count;
        });
  });
}

void visit_roi_pool(Visit& visit, const Node& node) {
  in_float_type(node.dtype(), [&]<class T>(T) {
    run_regions<T>(
        visit, node,
        [](const Regions<T>& regions, const T* region, const T* image, std::array<int64_t, 2> bin,
           T* __restrict result) {
          const auto pixels_along = [&](size_t axis) {
            const auto [first, last] = regions.span_of(region, axis);
            const T width =
                std::max<T>(std::round(last) - std::round(first) + 1, 1) / static_cast<T>(regions.bins[axis]);
            const auto inside = [&, start = first](T place) {
              return std::clamp<int64_t>(static_cast<int64_t>(place) + std::llround(start), 0, regions.sizes[axis]);
            };
            return std::pair(inside(std::floor(static_cast<T>(bin[axis]) * width)),
                             inside(std::ceil(static_cast<T>(bin[axis] + 1) * width)));
          };
          const auto [top, bottom] = pixels_along(0);
          const auto [left, right] = pixels_along(1);
          const int64_t channels = regions.channels;
          std::fill_n(result, channels, top < bottom && left < right ? std::numeric_limits<float>::lowest() : 0);
          for (int64_t row = top; row < bottom; ++row) {
            for (int64_t column = left; column < right; ++column) {
              const T* const pixel = image + (row * regions.sizes[1] + column) * channels;
              for (int64_t at = 0; at < channels; ++at) result[at] = pixel[at] > result[at] ? pixel[at] : result[at];
            }
          }
        });
  });
}

}  // namespace

void add_detection_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.suppress.default", kFloats, visit_suppress});
  visitors.push_back({"torchvision.roi_align.default", kFloats, visit_roi_align});
  visitors.push_back({"torchvision.roi_pool.default", kFloats, visit_roi_pool});
}

}  // namespace ferrule::kernels
