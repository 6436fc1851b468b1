// Fourier transforms, and the operators that make and take apart complex tensors. A complex tensor is held as
// view_as_real shows it, and the importer says in `is_complex` if the input is one.
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

enum Domain : uint8_t { kReal, kComplex, kHalfSpectrum };
constexpr std::array<std::string_view, 3> kDomainNames{"real", "complex", "half"};
/// What a transform is divided by, numbered as in ATen.
enum Normalization : uint8_t { kByNothing, kByRoot, kByLength };

struct Transform {
  Domain from;
  Domain to;
  bool is_forward;
  int64_t normalization;
  int64_t length;
};

/// [inputs * parts, outputs * parts]
Traced matrix_of(Builder& builder, const Transform& transform, int64_t inputs, DType dtype) {
  const auto [from, to, is_forward, normalization, length] = transform;
  const int64_t input_parts = from == kReal ? 1 : 2;
  const int64_t output_parts = to == kReal ? 1 : 2;
  const int64_t columns = (to == kHalfSpectrum ? length / 2 + 1 : length) * output_parts;
  const double scale = std::pow(length, -0.5 * static_cast<double>(normalization));
  const double turn = (is_forward ? -2 : 2) * std::numbers::pi / static_cast<double>(length);
  const Tensor matrix = Tensor::allocate({dtype, {inputs * input_parts, columns}});
  for (int64_t row = 0; row < inputs * input_parts; ++row) {
    const int64_t input = row / input_parts;
    // A term of a half spectrum stands for its mirror image too.
    const double weight = from == kHalfSpectrum && 2 * input % length != 0 ? 2 * scale : scale;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t steps = input * (column / output_parts) % length;
      const double angle = turn * static_cast<double>(steps);
      const int64_t crossing = column % output_parts - row % input_parts;
      // An exact zero keeps the phase of a real term from flipping.
      const double sine = 2 * steps % length == 0 ? 0 : static_cast<double>(crossing) * std::sin(angle);
      store_as(dtype, matrix.buffer.mutable_data(), row * columns + column,
               weight * (crossing == 0 ? std::cos(angle) : sine));
    }
  }
  return builder.constant(matrix);
}

int64_t terms_in(Domain domain, int64_t length) { return domain == kHalfSpectrum ? length / 2 + 1 : length; }

Domain domain_called(const std::string& name) {
  const auto* found = std::ranges::find(kDomainNames, name);
  check(found != kDomainNames.end(), "there is no domain called {}", name);
  return static_cast<Domain>(found - kDomainNames.begin());
}

/// From [rows, terms, parts] to the same, where a real term has one part. A half spectrum stands on one side only, and
/// the other side is then real. For short transforms, the parts are a product with the transform's matrix.
Results transform_rows(Call& call) {
  constexpr int64_t kLongestMatrix = 4096;
  const Traced self = expect_float(call.self());
  const Transform transform{domain_called(call.get<std::string>("from")), domain_called(call.get<std::string>("to")),
                            call.get<bool>("forward"), call.get<int64_t>("normalization"), call.get<int64_t>("length")};
  const auto [from, to, is_forward, normalization, length] = transform;
  check(length > 0 && length <= INT32_MAX / 4 && normalization >= kByNothing && normalization <= kByLength &&
            (from == kHalfSpectrum) == (to == kReal) && (to != kHalfSpectrum || from == kReal),
        "there is no such transform of the length {}", length);
  check(self.rank() == 3 && self.size(1) == terms_in(from, length) && self.size(2) == (from == kReal ? 1 : 2),
        "{} does not fit a transform of the length {}", self.shape(), length);
  const TensorType type{self.dtype(), {self.size(0), terms_in(to, length), to == kReal ? 1 : 2}};
  if (length > kLongestMatrix) return call.keep(type);
  return call.keep(type, [&] {
    const Traced rows = self.widened().call("aten.flatten.using_ints", {1});
    return matmul(rows, matrix_of(call.builder(), transform, self.size(1), rows.dtype()))
        .to(type.dtype)
        .view(type.shape);
  });
}

/// A longer input is cut, and a shorter one padded with zeros.
Traced apply(const Transform& transform, Traced x, int64_t dim) {
  const auto [from, to, is_forward, normalization, length] = transform;
  check(length > 0, "a transform's length must be positive, not {}", length);
  const int64_t terms = terms_in(from, length);
  Traced rows = move_dim((from == kReal ? x.unsqueeze(-1) : x).slice(dim, 0, terms), dim, -2);
  rows = rows.call("aten.constant_pad_nd.default", {Ints{0, 0, 0, terms - rows.size(-2)}});
  const Shape outer = sizes_of(rows, 0, rows.rank() - 2);
  const Traced result =
      rows.view({element_count(outer), terms, rows.size(-1)})
          .call("ferrule.fft.default",
                {std::string(kDomainNames[from]), std::string(kDomainNames[to]), is_forward, normalization, length});
  if (to == kReal) return move_dim(result.view(joined(outer, {length})), -1, dim);
  return move_dim(replace_dims(result, 0, 1, outer), -2, dim);
}

/// Without the dim that holds the two parts.
int64_t logical_rank(Call& call) {
  if (!call.get<bool>("is_complex")) return call.self().rank();
  check(call.self().size(-1) == 2, "{} is not the shape of a complex tensor", call.self().shape());
  return call.self().rank() - 1;
}

/// The last dim is the one that is halved. A length of -1 is the dim's own.
Traced transform_dims(Call& call, Domain from, Domain to, bool is_forward, int64_t normalization, Ints dims,
                      Ints lengths) {
  bool is_complex = call.get<bool>("is_complex");
  Traced x = call.self().to(as_float(call.self().dtype()));
  check(!dims.empty() && dims.size() == lengths.size(), "needs a length for each of its dims");
  for (size_t index = 0; index < dims.size(); ++index) {
    dims[index] = wrap_dim(dims[index], logical_rank(call));
    const bool is_halved = from == kHalfSpectrum && index + 1 == dims.size();
    if (lengths[index] == -1) lengths[index] = is_halved ? 2 * (x.size(dims[index]) - 1) : x.size(dims[index]);
  }
  const auto along_dim = [&](size_t index, Domain source, Domain result) {
    if (!is_complex && source == kHalfSpectrum) x = x.call("aten.complex.default", {x * 0});
    x = apply(
        {is_complex || source == kHalfSpectrum ? source : kReal, result, is_forward, normalization, lengths[index]}, x,
        dims[index]);
    is_complex = true;
  };
  if (from != kHalfSpectrum) along_dim(dims.size() - 1, from, to);
  for (size_t index = 0; index + 1 < dims.size(); ++index) along_dim(index, kComplex, kComplex);
  if (from == kHalfSpectrum) along_dim(dims.size() - 1, from, to);
  return x;
}

template <Domain From, Domain To, bool IsForward>
Results named_transform(Call& call) {
  const std::string norm = call.get_or<std::string>("norm", "backward");
  const Normalization unless_ortho = (norm == "forward") == IsForward ? kByLength : kByNothing;
  Ints lengths = call.get_or(call.op().has_parameter("n") ? "n" : "s", Ints{});
  Ints all(lengths.empty() ? logical_rank(call) : lengths.size());
  std::iota(all.begin(), all.end(), -std::ssize(all));
  const Ints dims = call.get_or("dim", all);
  lengths.resize(dims.size(), -1);
  return transform_dims(call, From, To, IsForward, norm == "ortho" ? kByRoot : unless_ortho, dims, lengths);
}

Results core_transform(Call& call) {
  const Ints dims = call.get<Ints>("dim");
  Ints lengths(dims.size(), -1);
  const int64_t normalization = call.get<int64_t>("normalization");
  if (call.has("last_dim_size") && !dims.empty()) {
    lengths.back() = call.get<int64_t>("last_dim_size");
    return transform_dims(call, kHalfSpectrum, kReal, false, normalization, dims, lengths);
  }
  return transform_dims(call, kComplex, call.get_or("onesided", false) ? kHalfSpectrum : kComplex,
                        call.get_or("forward", true), normalization, dims, lengths);
}

/// In the middle of a frame.
Traced window_of(Call& call) {
  const int64_t length = call.get<int64_t>("n_fft");
  const int64_t width = call.get_or("win_length", length);
  check(width > 0 && width <= length, "win_length must be from 1 to n_fft");
  const Traced window =
      call.has("window") ? call.tensor("window") : full(call.builder(), {width}, 1, call.self().dtype());
  check(window.shape() == Shape{width}, "a complex window is not supported");
  return window.call("aten.constant_pad_nd.default", {Ints{(length - width) / 2, (length - width + 1) / 2}});
}

Results short_time_transform(Call& call) {
  check(!call.get<bool>("is_complex"), "is not supported on complex tensors");
  const int64_t length = call.get<int64_t>("n_fft");
  const Traced self = expect_float(call.self());
  Traced frames = self.call("aten.unfold.default", {-1, length, call.get_or("hop_length", length / 4)});
  frames = frames * window_of(call);
  const Transform transform{kReal, call.get_or("onesided", true) ? kHalfSpectrum : kComplex, true,
                            call.get<bool>("normalized") ? kByRoot : kByNothing, length};
  return apply(transform, frames, frames.rank() - 1).transpose(-2, -3);
}

/// Adds the frames up where they overlap, and divides by what the windows add up to there.
Results inverse_short_time_transform(Call& call) {
  check(call.get<bool>("is_complex") && !call.get<bool>("return_complex"),
        "only a real signal from a complex spectrum is supported");
  Builder& builder = call.builder();
  const int64_t length = call.get<int64_t>("n_fft");
  const int64_t hop = call.get_or("hop_length", length / 4);
  const Traced window = window_of(call);
  const Traced spectra = call.self().transpose(-2, -3);
  check(hop > 0 && hop <= length && spectra.size(-3) > 0, "needs a frame, and a hop_length from 1 to n_fft");
  const Transform transform{kHalfSpectrum, kReal, false, call.get<bool>("normalized") ? kByRoot : kByLength, length};
  const Traced frames = apply(transform, spectra, spectra.rank() - 2) * window;

  const int64_t count = frames.size(-2);
  const int64_t whole = length + hop * (count - 1);
  const Traced places = flat((arange(builder, count) * hop).unsqueeze(1) + arange(builder, length));
  const int64_t start = call.get<bool>("center") ? length / 2 : 0;
  const int64_t size = call.get_or("length", whole - 2 * start);
  check_shape(Shape{size});
  const auto added_up = [&](Traced parts) {
    return full(builder, joined(sizes_of(parts, 0, parts.rank() - 2), {whole}), 0, parts.dtype())
        .call("aten.index_add.default", {-1, places, parts})
        .slice(-1, start, start + size);
  };
  const Traced envelope = added_up((window * window).expand({count, length}));
  call.require(abs(envelope) >= 1e-11, "the windows add up to zero somewhere");
  return (added_up(frames) / envelope).call("aten.constant_pad_nd.default", {Ints{0, size - envelope.size(0)}});
}

template <bool IsInverse>
Results shift(Call& call) {
  Traced x = call.self();
  Ints all(logical_rank(call));
  std::iota(all.begin(), all.end(), 0);
  for (const int64_t given : call.get_or("dim", all)) {
    const int64_t dim = wrap_dim(given, std::ssize(all));
    x = x.call("aten.roll.default", {IsInverse ? -(x.size(dim) / 2) : x.size(dim) / 2, dim});
  }
  return x;
}

Traced pair_of(Traced real, Traced imaginary) {
  const Shape shape = broadcast_shapes(real.shape(), imaginary.shape());
  return stack(real.builder(), {real.expand(shape), imaginary.expand(shape)}, -1);
}

Results from_parts(Call& call) { return pair_of(call.self(), call.tensor("imag")); }

Results from_polar(Call& call) {
  const Traced real = call.self() * cos(call.tensor("angle"));
  return pair_of(real, call.self() * sin(call.tensor("angle")));
}

template <int Part>
Results part(Call& call) {
  return call.get<bool>("is_complex") ? select(call.self(), -1, Part) : call.self();
}

}  // namespace

std::vector<Row> fourier_operators() {
  constexpr const char* kOne = "Tensor self, int[]? n=None, int[] dim=-1, str? norm=None, bool is_complex=False";
  constexpr const char* kTwo = "Tensor self, int[]? s=None, int[] dim=[-2, -1], str? norm=None, bool is_complex=False";
  constexpr const char* kAll = "Tensor self, int[]? s=None, int[]? dim=None, str? norm=None, bool is_complex=False";
  constexpr const char* kCore =
      "Tensor self, int[] dim, int normalization, bool? onesided=None, bool? forward=None, int? last_dim_size=None, "
      "bool is_complex=False";
  constexpr const char* kShift = "Tensor self, int[]? dim=None, bool is_complex=False";
  constexpr const char* kPart = "Tensor self, bool is_complex=False";
  constexpr auto kForward = named_transform<kComplex, kComplex, true>;
  constexpr auto kInverse = named_transform<kComplex, kComplex, false>;
  constexpr auto kFromReal = named_transform<kReal, kHalfSpectrum, true>;
  constexpr auto kToReal = named_transform<kHalfSpectrum, kReal, false>;
  constexpr auto kFromHermitian = named_transform<kHalfSpectrum, kReal, true>;
  constexpr auto kToHermitian = named_transform<kReal, kHalfSpectrum, false>;
  return {
      {kPrimitive, "ferrule.fft.default", "Tensor self, str from, str to, bool forward, int normalization, int length",
       transform_rows, kMayHaveParts},
      {kSpelling, "aten._fft_r2c.default", kCore, core_transform},
      {kSpelling, "aten._fft_c2r.default", kCore, core_transform},
      {kSpelling, "aten._fft_c2c.default", kCore, core_transform},
      {kSpelling, "aten.fft_fft.default", kOne, kForward},
      {kSpelling, "aten.fft_fft2.default", kTwo, kForward},
      {kSpelling, "aten.fft_fftn.default", kAll, kForward},
      {kSpelling, "aten.fft_ifft.default", kOne, kInverse},
      {kSpelling, "aten.fft_ifft2.default", kTwo, kInverse},
      {kSpelling, "aten.fft_ifftn.default", kAll, kInverse},
      {kSpelling, "aten.fft_rfft.default", kOne, kFromReal},
      {kSpelling, "aten.fft_rfft2.default", kTwo, kFromReal},
      {kSpelling, "aten.fft_rfftn.default", kAll, kFromReal},
      {kSpelling, "aten.fft_irfft.default", kOne, kToReal},
      {kSpelling, "aten.fft_irfft2.default", kTwo, kToReal},
      {kSpelling, "aten.fft_irfftn.default", kAll, kToReal},
      {kSpelling, "aten.fft_hfft.default", kOne, kFromHermitian},
      {kSpelling, "aten.fft_hfft2.default", kTwo, kFromHermitian},
      {kSpelling, "aten.fft_hfftn.default", kAll, kFromHermitian},
      {kSpelling, "aten.fft_ihfft.default", kOne, kToHermitian},
      {kSpelling, "aten.fft_ihfft2.default", kTwo, kToHermitian},
      {kSpelling, "aten.fft_ihfftn.default", kAll, kToHermitian},
      {kSpelling, "aten.istft.default",
       "Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, "
       "bool normalized=False, bool? onesided=None, int? length=None, bool return_complex=False, bool is_complex=False",
       inverse_short_time_transform},
      {kSpelling, "aten.fft_fftshift.default", kShift, shift<false>},
      {kSpelling, "aten.fft_ifftshift.default", kShift, shift<true>},
      {kSpelling, "aten.stft.default",
       "Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool "
       "normalized=False, "
       "bool? onesided=None, bool? return_complex=None, bool? align_to_window=None, bool is_complex=False",
       short_time_transform},
      {kSpelling, "aten.view_as_complex.default", kPart, identity, kAliases},
      {kSpelling, "aten.view_as_real.default", kPart, identity, kAliases},
      {kSpelling, "aten.real.default", kPart, part<0>, kAliases},
      {kSpelling, "aten.imag.default", kPart, part<1>, kAliases},
      {kSpelling, "aten.complex.default", "Tensor real, Tensor imag, bool is_complex=False", from_parts},
      {kSpelling, "aten.polar.default", "Tensor abs, Tensor angle, bool is_complex=False", from_polar},
  };
}

}  // namespace ferrule::core
