#include "kernels/general/fft.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/general/vectorized.hpp"

namespace ferrule::kernels {
namespace {

constexpr int64_t kLargestRadix = 31;

/// Empty if the length has a larger prime factor.
std::vector<int64_t> radices_of(int64_t length, int64_t largest) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= largest; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int64_t>();
}

/// Appends exp(-2 pi i steps / whole). It is exact at each quarter, so that a real term stays real.
template <class T>
void append_turn(std::vector<T>& pairs, int64_t steps, int64_t whole) {
  const double angle = -2 * std::numbers::pi * static_cast<double>(steps) / static_cast<double>(whole);
  const auto exact = [&](double number) {
    return static_cast<T>(4 * steps % whole == 0 ? std::round(number) : number);
  };
  pairs.insert(pairs.end(), {exact(std::cos(angle)), exact(std::sin(angle))});
}

/// The transform of `Radix` terms in place. `roots` has exp(-2 pi i k / Radix).
template <int64_t Radix, class T>
void butterfly(std::array<T, Radix>& x, std::array<T, Radix>& y, const std::array<T, 2 * Radix>& roots) {
  if constexpr (Radix == 2) {
    x = {x[0] + x[1], x[0] - x[1]};
    y = {y[0] + y[1], y[0] - y[1]};
  } else if constexpr (Radix == 4) {
    const std::array a{x[0] + x[2], x[0] - x[2], x[1] + x[3], x[1] - x[3]};
    const std::array b{y[0] + y[2], y[0] - y[2], y[1] + y[3], y[1] - y[3]};
    x = {a[0] + a[2], a[1] + b[3], a[0] - a[2], a[1] - b[3]};
    y = {b[0] + b[2], b[1] - a[3], b[0] - b[2], b[1] + a[3]};
  } else {
    // The terms j and Radix - j share their cosines, and so do the results.
    const std::array<T, Radix> a = x;
    const std::array<T, Radix> b = y;
    for (int64_t k = 1; k <= Radix / 2; ++k) {
      std::array<T, 4> sums{a[0], b[0], -T{0}, -T{0}};
      for (int64_t j = 1; j <= Radix / 2; ++j) {
        const T cosine = roots[2 * (j * k % Radix)];
        const T sine = roots[2 * (j * k % Radix) + 1];
        sums = {sums[0] + cosine * (a[j] + a[Radix - j]), sums[1] + cosine * (b[j] + b[Radix - j]),
                sums[2] + sine * (b[j] - b[Radix - j]), sums[3] + sine * (a[j] - a[Radix - j])};
      }
      x[k] = sums[0] - sums[2];
      y[k] = sums[1] + sums[3];
      x[Radix - k] = sums[0] + sums[2];
      y[Radix - k] = sums[1] - sums[3];
      x[0] += a[k] + a[Radix - k];
      y[0] += b[k] + b[Radix - k];
    }
  }
}

/// One pass, from [radix, count, width] to [count, radix, width].
template <class T>
struct Pass {
  Split<T> from;
  Split<T> to;
  int64_t count;
  int64_t width;
  const T* turns;
  int64_t turn_step;  ///< in `turns`, for a whole turn over radix * count

  const T* turn(int64_t steps) const { return turns + 2 * steps * turn_step; }

  template <int64_t Radix>
  void run() const {
    std::array<T, 2 * Radix> roots;
    for (int64_t k = 0; k < Radix; ++k) std::copy_n(turn(k * count), 2, &roots[2 * k]);
    vectorized([roots, *this] {
      for (int64_t group = 0; group < count; ++group) {
        std::array<T, 2 * Radix> own;
        for (int64_t k = 0; k < Radix; ++k) std::copy_n(turn(k * group), 2, &own[2 * k]);
        FERRULE_INDEPENDENT
        for (int64_t at = 0; at < width; ++at) {
          std::array<T, Radix> x;
          std::array<T, Radix> y;
          for (int64_t j = 0; j < Radix; ++j) {
            x[j] = from.real[(j * count + group) * width + at];
            y[j] = from.imaginary[(j * count + group) * width + at];
          }
          butterfly<Radix>(x, y, roots);
          for (int64_t k = 0; k < Radix; ++k) {
            to.real[(group * Radix + k) * width + at] = k == 0 ? x[0] : x[k] * own[2 * k] - y[k] * own[2 * k + 1];
            to.imaginary[(group * Radix + k) * width + at] = k == 0 ? y[0] : x[k] * own[2 * k + 1] + y[k] * own[2 * k];
          }
        }
      }
    });
  }

  /// By the definition, for any radix.
  void run(int64_t radix) const {
    std::fill_n(to.real, radix * count * width, 0);
    std::fill_n(to.imaginary, radix * count * width, 0);
    vectorized([radix, *this] {
      for (int64_t row = 0; row < count * radix; ++row) {
        const int64_t group = row / radix;
        for (int64_t j = 0, k = row % radix; j < radix; ++j) {
          const T* const factor = turn((j * count + group) * k % (radix * count));
          const auto [cosine, sine] = std::pair(factor[0], factor[1]);
          FERRULE_INDEPENDENT
          for (int64_t at = 0; at < width; ++at) {
            const T x = from.real[(j * count + group) * width + at];
            const T y = from.imaginary[(j * count + group) * width + at];
            to.real[row * width + at] += x * cosine - y * sine;
            to.imaginary[row * width + at] += x * sine + y * cosine;
          }
        }
      }
    });
  }
};

/// Multiplies each term of each signal by its own factor.
template <class T>
void multiply(Split<T> data, const std::vector<T>& factors, int64_t signals) {
  vectorized([=, pairs = factors.data(), length = std::ssize(factors) / 2] {
    for (int64_t term = 0; term < length; ++term) {
      const T cosine = pairs[2 * term];
      const T sine = pairs[2 * term + 1];
      for (int64_t at = term * signals; at < (term + 1) * signals; ++at) {
        const T x = data.real[at];
        const T y = data.imaginary[at];
        data.real[at] = x * cosine - y * sine;
        data.imaginary[at] = x * sine + y * cosine;
      }
    }
  });
}

}  // namespace

template <class T>
Fft<T>::Fft(int64_t length) : length_(length), smooth_length_(length), radices_(radices_of(length, kLargestRadix)) {
  if (radices_.empty() && length > 1) {
    for (smooth_length_ = 2 * length - 1; (radices_ = radices_of(smooth_length_, 5)).empty();) ++smooth_length_;
  }
  for (int64_t step = 0; step < smooth_length_; ++step) append_turn(turns_, step, smooth_length_);
  if (smooth_length_ == length) return;

  // The filter is the transform of the chirp's conjugate, laid around 0.
  const int64_t size = smooth_length_;
  std::vector<T> lists(4 * size);
  for (int64_t term = 0; term < length; ++term) {
    append_turn(chirp_, term * term % (2 * length), 2 * length);
    for (const int64_t at : {term, (size - term) % size}) {
      lists[at] = chirp_[2 * term] / static_cast<T>(size);
      lists[size + at] = -chirp_[2 * term + 1] / static_cast<T>(size);
    }
  }
  const Split<T> filter = run_passes({lists.data(), &lists[size]}, {&lists[2 * size], &lists[3 * size]}, 1);
  for (int64_t term = 0; term < size; ++term)
    filter_.insert(filter_.end(), {filter.real[term], filter.imaginary[term]});
}

template <class T>
Split<T> Fft<T>::run_passes(Split<T> data, Split<T> spare, int64_t signals) const {
  int64_t done = 1;
  for (const int64_t radix : radices_) {
    const Pass<T> pass{data, spare, smooth_length_ / done / radix, done * signals, turns_.data(), done};
    switch (radix) {
      case 2: pass.template run<2>(); break;
      case 3: pass.template run<3>(); break;
      case 4: pass.template run<4>(); break;
      case 5: pass.template run<5>(); break;
      default: pass.run(radix);
    }
    done *= radix;
    std::swap(data, spare);
  }
  return data;
}

template <class T>
Split<T> Fft<T>::operator()(Split<T> data, Split<T> spare, int64_t signals) const {
  if (chirp_.empty()) return run_passes(data, spare, signals);
  multiply(data, chirp_, signals);
  for (T* list : {data.real, data.imaginary}) std::fill(list + length_ * signals, list + smooth_length_ * signals, 0);
  const Split<T> spectrum = run_passes(data, spare, signals);
  multiply(spectrum, filter_, signals);
  // With its two parts exchanged, a forward transform is an inverse one.
  const Split<T> exchanged =
      run_passes({spectrum.imaginary, spectrum.real}, spectrum.real == data.real ? spare : data, signals);
  const Split<T> result{exchanged.imaginary, exchanged.real};
  multiply(result, chirp_, signals);
  return result;
}

template class Fft<float>;
template class Fft<double>;

}  // namespace ferrule::kernels
