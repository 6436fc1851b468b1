// Special functions. They are all one primitive, which names the function.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kSpecial = "ferrule.special.default";

/// Backends get floats, and for a function of two arguments a second tensor of the first's type.
Results special_function(Call& call) {
  constexpr std::array kOfOne{"lgamma", "digamma",  "erfinv", "i0",  "i0e",     "i1",       "i1e",
                              "k0",     "k1",       "j0",     "j1",  "y0",      "y1",       "erfcx",
                              "ndtri",  "log_ndtr", "k0e",    "k1e", "airy_ai", "mantissa", "exponent"};
  constexpr std::array kOfTwo{"igamma",      "igammac",     "polygamma", "zeta",       "chebyshev_t", "chebyshev_u",
                              "chebyshev_v", "chebyshev_w", "hermite_h", "hermite_he", "laguerre",    "legendre"};
  const std::string& function = call.get<std::string>("function");
  const Traced self = expect_float(call.self());
  check(call.has("other") ? std::ranges::count(kOfTwo, function) > 0 && call.tensor("other").type() == self.type()
                          : std::ranges::count(kOfOne, function) > 0,
        "there is no function {} of these arguments", function);
  return call.keep(self.type());
}

template <Name Function>
Results special_of(Call& call) {
  std::vector<Argument>& operands = call.arguments();
  if (operands.size() == 1)
    return call.self().to(as_float(call.self().dtype())).call(kSpecial, {None{}, Function.text});
  const Shape shape = unify_operands(call, as_float(operand_dtype(call)));
  const Traced first = call.self().expand(shape);
  return first.call(kSpecial, {call.builder()[std::get<ValueId>(operands[1])].expand(shape), Function.text});
}

template <Name Function>
Results shifted(Call& call) {
  unify_operands(call, as_float(operand_dtype(call)));
  call["x"] = call.self() * 2 - 1;
  return special_of<Function>(call);
}

Results polygamma(Call& call) {
  const Traced given = call.tensor("self");
  const Traced x = given.to(as_float(given.dtype())).widened();
  check(call.get<int64_t>("n") >= 0, "n must not be negative");
  return x.call(kSpecial, {full(call.builder(), x.shape(), call["n"], x.dtype()), "polygamma"})
      .to(as_float(given.dtype()));
}

Results multivariate_log_gamma(Call& call) {
  const DType dtype = as_float(call.self().dtype());
  const double order = call.number("p");
  check(order >= 1, "p must be at least 1");
  const Traced steps = arange(call.builder(), call.get<int64_t>("p")) * 0.5;
  const Traced terms = (call.self().to(dtype).widened().unsqueeze(-1) - steps).call("aten.lgamma.default");
  return (sum(terms, -1) + order * (order - 1) * std::log(std::numbers::pi) / 4).to(dtype);
}

Results spherical_bessel(Call& call) {
  const Traced x = call.self().to(as_float(call.self().dtype()));
  return where(equals(x, 0), 1, where(is_infinite(x), 0, sin(x) / x));
}

Results mantissa_and_exponent(Call& call) {
  const Traced x = expect_float(call.self());
  return ValueIds{x.call(kSpecial, {None{}, "mantissa"}),
                  x.widened().call(kSpecial, {None{}, "exponent"}).to(DType::kInt32)};
}

/// Floats of one sign are in the order of their bits.
Results next_after(Call& call) {
  const DType dtype = operand_dtype(call);
  unify_operands(call, dtype);
  const Traced x = expect_float(call.self());
  const Traced target = call.tensor("other");
  const DType bits = size_of(dtype) == 2 ? DType::kInt16 : size_of(dtype) == 4 ? DType::kInt32 : DType::kInt64;
  const Traced start = where(equals(x, 0), abs(x).call("aten.copysign.Tensor", {target}), x);
  const Traced step = where(equals(x, 0) | ((target > x) & (x > 0)) | ((target < x) & (x < 0)), 1, -1).to(bits);
  const Traced moved = (start.call("aten.view.dtype", {bits}) + step).call("aten.view.dtype", {dtype});
  return where(is_nan(x) | is_nan(target), kNaN, where(equals(x, target), target, moved));
}

}  // namespace

std::vector<Row> special_operators() {
  constexpr const char* kBinary = "Operand self, Operand other";
  constexpr const char* kPolynomial = "Operand x, Operand n";
  return {
      {kPrimitive, "ferrule.special.default", "Tensor self, Tensor? other, str function", special_function, kSinceSet2},
      {kSpelling, "aten.lgamma.default", "Tensor self", special_of<"lgamma">},
      {kSpelling, "aten.digamma.default", "Tensor self", special_of<"digamma">},
      {kSpelling, "aten.erfinv.default", "Tensor self", special_of<"erfinv">},
      {kSpelling, "aten.i0.default", "Tensor self", special_of<"i0">},
      {kSpelling, "aten.special_i0e.default", "Tensor self", special_of<"i0e">},
      {kSpelling, "aten.special_i1.default", "Tensor self", special_of<"i1">},
      {kSpelling, "aten.special_i1e.default", "Tensor self", special_of<"i1e">},
      {kSpelling, "aten.special_modified_bessel_k0.default", "Tensor self", special_of<"k0">},
      {kSpelling, "aten.special_modified_bessel_k1.default", "Tensor self", special_of<"k1">},
      {kSpelling, "aten.special_bessel_j0.default", "Tensor self", special_of<"j0">},
      {kSpelling, "aten.special_bessel_j1.default", "Tensor self", special_of<"j1">},
      {kSpelling, "aten.special_bessel_y0.default", "Tensor self", special_of<"y0">},
      {kSpelling, "aten.special_bessel_y1.default", "Tensor self", special_of<"y1">},
      {kSpelling, "aten.special_erfcx.default", "Tensor self", special_of<"erfcx">},
      {kSpelling, "aten.special_ndtri.default", "Tensor self", special_of<"ndtri">},
      {kSpelling, "aten.special_log_ndtr.default", "Tensor self", special_of<"log_ndtr">},
      {kSpelling, "aten.special_scaled_modified_bessel_k0.default", "Tensor x", special_of<"k0e">},
      {kSpelling, "aten.special_scaled_modified_bessel_k1.default", "Tensor x", special_of<"k1e">},
      {kSpelling, "aten.special_airy_ai.default", "Tensor x", special_of<"airy_ai">},
      {kSpelling, "aten.special_chebyshev_polynomial_t.default", kPolynomial, special_of<"chebyshev_t">},
      {kSpelling, "aten.special_chebyshev_polynomial_u.default", kPolynomial, special_of<"chebyshev_u">},
      {kSpelling, "aten.special_chebyshev_polynomial_v.default", kPolynomial, special_of<"chebyshev_v">},
      {kSpelling, "aten.special_chebyshev_polynomial_w.default", kPolynomial, special_of<"chebyshev_w">},
      {kSpelling, "aten.special_hermite_polynomial_h.default", kPolynomial, special_of<"hermite_h">},
      {kSpelling, "aten.special_hermite_polynomial_he.default", kPolynomial, special_of<"hermite_he">},
      {kSpelling, "aten.special_laguerre_polynomial_l.default", kPolynomial, special_of<"laguerre">},
      {kSpelling, "aten.special_legendre_polynomial_p.default", kPolynomial, special_of<"legendre">},
      {kSpelling, "aten.special_shifted_chebyshev_polynomial_t.default", kPolynomial, shifted<"chebyshev_t">},
      {kSpelling, "aten.special_shifted_chebyshev_polynomial_u.default", kPolynomial, shifted<"chebyshev_u">},
      {kSpelling, "aten.special_shifted_chebyshev_polynomial_v.default", kPolynomial, shifted<"chebyshev_v">},
      {kSpelling, "aten.special_shifted_chebyshev_polynomial_w.default", kPolynomial, shifted<"chebyshev_w">},
      {kSpelling, "aten.igamma.default", kBinary, special_of<"igamma">},
      {kSpelling, "aten.igammac.default", kBinary, special_of<"igammac">},
      {kSpelling, "aten.special_zeta.default", kBinary, special_of<"zeta">},
      {kSpelling, "aten.polygamma.default", "int n, Tensor self", polygamma},
      {kSpelling, "aten.mvlgamma.default", "Tensor self, int p", multivariate_log_gamma},
      {kSpelling, "aten.special_spherical_bessel_j0.default", "Tensor x", spherical_bessel},
      {kSpelling, "aten.frexp.Tensor", "Tensor self", mantissa_and_exponent},
      {kSpelling, "aten.nextafter.default", kBinary, next_after},
  };
}

}  // namespace ferrule::core
