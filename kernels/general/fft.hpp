// The forward complex Fourier transform of any length in n log n, on several signals at once.
//
// Stockham's passes need no reordering, and take the signals as their innermost dim, so that plain loops vectorise. A
// length with a large prime factor becomes a convolution of a smooth length (Bluestein).
#pragma once

#include <cstdint>
#include <vector>

namespace ferrule::kernels {

/// Complex numbers as two lists, each [length, signals].
template <class T>
struct Split {
  T* real;
  T* imaginary;
};

template <class T>
class Fft {
 public:
  explicit Fft(int64_t length);

  /// How many terms each of the four lists must have room for.
  int64_t room() const { return smooth_length_; }
  /// Overwrites both, and returns the one that holds the result.
  Split<T> operator()(Split<T> data, Split<T> spare, int64_t signals) const;

 private:
  Split<T> run_passes(Split<T> data, Split<T> spare, int64_t signals) const;

  int64_t length_;
  int64_t smooth_length_;
  std::vector<int64_t> radices_;
  std::vector<T> turns_;  ///< exp(-2 pi i k / smooth_length_), as pairs. So are these two, for a convolution:
  std::vector<T> chirp_;
  std::vector<T> filter_;
};

extern template class Fft<float>;
extern template class Fft<double>;

}  // namespace ferrule::kernels
