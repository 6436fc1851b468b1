// Brings real, complex and half-spectrum rows to and from the complex transform.
#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>

#include "kernels/general/fft.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

/// An inverse transform is the conjugate of the forward one of the conjugate. A real signal of even length goes as a
/// complex one of half that, whose real parts are its even terms.
template <class T>
class RowTransform {
 public:
  explicit RowTransform(const Node& node)
      : length_(node.integer("length")),
        is_from_real_(node.text("from") == "real"),
        is_to_real_(node.text("to") == "real"),
        is_halved_((is_to_real_ || node.text("to") == "half") && length_ % 2 == 0),
        terms_(is_halved_ ? length_ / 2 : length_),
        input_size_(node.value("self").size(1) * node.value("self").size(2)),
        output_size_(node.output().size(1) * node.output().size(2)),
        sign_(node.flag("forward") ? 1 : -1),
        scale_(static_cast<T>(std::pow(length_, -0.5 * node.number("normalization")))),
        fft_(terms_) {
    for (int64_t term = 0; is_halved_ && term <= terms_; ++term) {
      const double angle = -std::numbers::pi * static_cast<double>(term) / static_cast<double>(terms_);
      turns_.insert(turns_.end(),
                    {static_cast<T>(std::cos(angle)), term == terms_ ? 0 : static_cast<T>(std::sin(angle))});
    }
  }

  /// Of each of the four lists, for one row. One more term holds the end of a half spectrum.
  int64_t room() const { return fft_.room() + 1; }

  void operator()(const T* input, T* output, int64_t first, int64_t rows, T* scratch) const {
    const int64_t size = room() * rows;
    const Split<T> data{scratch, scratch + size};
    const Split<T> spare{scratch + 2 * size, scratch + 3 * size};
    read(input + first * input_size_, rows, is_to_real_ && is_halved_ ? spare : data);
    if (is_to_real_ && is_halved_) join_halves(spare, data, rows, true);
    Split<T> result = fft_(data, spare, rows);
    if (is_from_real_ && is_halved_) {
      for (T* list : {result.real, result.imaginary}) std::copy_n(list, rows, list + terms_ * rows);
      const Split<T> other = std::min(result.real, result.imaginary) == scratch ? spare : data;
      join_halves(result, other, rows, false);
      result = other;
    }
    write(result, rows, output + first * output_size_);
  }

 private:
  void read(const T* input, int64_t rows, Split<T> to) const {
    const bool has_pairs = !is_from_real_ || is_halved_;
    const int64_t given = has_pairs ? input_size_ / 2 : input_size_;
    const T sign = is_from_real_ ? 1 : sign_;
    for_each_term(given, rows, [=, size = input_size_](int64_t term, int64_t row) {
      to.real[term * rows + row] = input[row * size + (has_pairs ? 2 * term : term)];
      to.imaginary[term * rows + row] = has_pairs ? sign * input[row * size + 2 * term + 1] : 0;
    });
    if (!is_to_real_) return;
    // The terms that are their own mirror images count as real.
    std::fill_n(to.imaginary, rows, 0);
    if (is_halved_) return void(std::fill_n(to.imaginary + terms_ * rows, rows, 0));
    for (int64_t at = given * rows; at < length_ * rows; ++at) {
      to.real[at] = to.real[(length_ - at / rows) * rows + at % rows];
      to.imaginary[at] = -to.imaginary[(length_ - at / rows) * rows + at % rows];
    }
  }

  void write(Split<T> from, int64_t rows, T* output) const {
    const bool has_pairs = !is_to_real_ || is_halved_;
    const T second_scale = is_to_real_ ? scale_ : sign_ * scale_;
    for_each_term(has_pairs ? output_size_ / 2 : output_size_, rows,
                  [=, size = output_size_, scale = scale_](int64_t term, int64_t row) {
                    output[row * size + (has_pairs ? 2 * term : term)] = scale * from.real[term * rows + row];
                    // Adding 0 turns -0 into 0, which keeps the phase of a real term from flipping.
                    if (has_pairs)
                      output[row * size + 2 * term + 1] = second_scale * from.imaginary[term * rows + row] + 0;
                  });
    if (!is_from_real_) return;
    for (int64_t row = 0; row < rows; ++row) {
      output[row * output_size_ + 1] = 0;
      if (length_ % 2 == 0) output[row * output_size_ + length_ + 1] = 0;
    }
  }

  /// In tiles, as the rows lie far apart on one side.
  template <class Body>
  static void for_each_term(int64_t terms, int64_t rows, const Body& body) {
    constexpr int64_t kTile = 32;
    for (int64_t first = 0; first < terms; first += kTile) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t term = first; term < std::min(terms, first + kTile); ++term) body(term, row);
      }
    }
  }

  /// Between a half spectrum and the transform of half the length, in either direction. With s and d the sum and the
  /// difference of a term and its mirror image's conjugate, that is s + i w d, or (s - i w d) / 2.
  void join_halves(Split<T> from, Split<T> to, int64_t rows, bool is_from_spectrum) const {
    vectorized([=, terms = terms_, turns = turns_.data()] {
      const T weight = is_from_spectrum ? 1 : 0.5;
      for (int64_t term = 0; term <= terms; ++term) {
        const T cosine = (is_from_spectrum ? weight : -weight) * turns[2 * term];
        const T sine = (is_from_spectrum ? weight : -weight) * turns[2 * term + 1];
        FERRULE_INDEPENDENT
        for (int64_t row = 0; row < rows; ++row) {
          const int64_t own = term * rows + row;
          const int64_t mirror = (terms - term) * rows + row;
          const T x = from.real[own] - from.real[mirror];
          const T y = from.imaginary[own] + from.imaginary[mirror];
          to.real[own] = weight * (from.real[own] + from.real[mirror]) - (x * sine + y * cosine);
          to.imaginary[own] = weight * (from.imaginary[own] - from.imaginary[mirror]) + (x * cosine - y * sine);
        }
      }
    });
  }

  int64_t length_;
  bool is_from_real_;
  bool is_to_real_;
  bool is_halved_;
  int64_t terms_;  ///< of the complex transform
  int64_t input_size_;
  int64_t output_size_;
  T sign_;
  T scale_;
  Fft<T> fft_;
  std::vector<T> turns_;  ///< exp(-2 pi i k / length), as pairs
};

void visit_fft(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  if (visit.is_dry_run()) return run_typed(visit, {self}, node.output(), {});
  in_float_type(node.dtype(), [&]<class T>(T) {
    // So many rows fill the vectors, and mostly fit the second-level cache.
    const auto transform = std::make_shared<const RowTransform<T>>(node);
    const int64_t rows = self.size(0);
    const int64_t together = std::min<int64_t>(rows, transform->room() <= 1024    ? 16
                                                     : transform->room() <= 65536 ? 8
                                                                                  : 1);
    const int64_t size = 4 * transform->room() * together;
    const Parts parts(visit.host(), (rows + together - 1) / together, size);
    const auto kernel = [=](const TypedBuffers& buffers) {
      parts.for_each([&](int64_t item, int64_t part) {
        (*transform)(buffers.input<T>(0), buffers.output<T>(), item* together,
                     std::min(together, rows - item * together), buffers.scratch<T>() + part * size);
      });
    };
    run_typed(visit, {self}, node.output(), kernel, parts.count() * size * sizeof(T));
  });
}

}  // namespace

void add_fourier_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.fft.default", kFloats, visit_fft});
}

}  // namespace ferrule::kernels
