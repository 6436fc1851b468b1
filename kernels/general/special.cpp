// Special functions, in float64. At their poles and outside their domains they give what PyTorch's do.
#include <algorithm>
#include <boost/math/special_functions/airy.hpp>
#include <boost/math/special_functions/bernoulli.hpp>
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <utility>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/visitors.hpp"

#ifdef __APPLE__
extern "C" double lgamma_r(double, int*);  // Its <math.h> declares this only under _REENTRANT.
#endif

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;
namespace math = boost::math;
namespace policies = boost::math::policies;

/// No function throws, and none computes in long double.
constexpr policies::policy<policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
                           policies::overflow_error<policies::ignore_error>,
                           policies::evaluation_error<policies::ignore_error>,
                           policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>
    kQuiet;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kHighestDegree = 1 << 16;
using std::numbers::pi;

bool is_pole(double x) { return x <= 0 && x == std::floor(x); }

double sign_of_power(double exponent) { return std::floor(exponent / 2) * 2 == exponent ? 1 : -1; }

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  return is_pole(x) ? kNaN : x == kInfinity ? x : math::digamma(x, kQuiet);
}

/// Hurwitz's, which Boost lacks, by the Euler-Maclaurin formula.
double zeta(double x, double q) {
  constexpr int kTerms = 10;
  if (x <= 1) return x == 1 ? kInfinity : kNaN;
  if (is_pole(q)) return kInfinity;
  if (q < 0) {
    if (x != std::floor(x)) return kNaN;
    const double rest = q - std::floor(q);
    return zeta(x, rest) + sign_of_power(x) * (zeta(x, 1 - rest) - zeta(x, 1 - q));
  }
  // The small whole powers of polygamma need no logarithm.
  const auto inverse_power = [x, whole = x <= kTerms && x == std::floor(x) ? static_cast<int>(x) : 0](double base) {
    double power = base;
    for (int factor = 1; factor < whole; ++factor) power *= base;
    return whole > 0 ? 1 / power : std::pow(base, -x);
  };
  double sum = 0;
  for (int term = 0; term < kTerms; ++term) sum += inverse_power(q + term);
  const double edge = q + kTerms;
  const double last = inverse_power(edge);
  sum += (std::isnormal(last) ? last * edge : std::pow(edge, 1 - x)) / (x - 1) + last / 2;
  double factor = last * x / edge / 2;
  for (int term = 1; term <= kTerms && last > 0; ++term) {
    sum += math::unchecked_bernoulli_b2n<double>(term) * factor;
    factor *= (x + 2 * term - 1) * (x + 2 * term) / (edge * edge * (2 * term + 1) * (2 * term + 2));
  }
  return sum;
}

double polygamma(double x, double order) {
  if (order == 0) return digamma(x);
  if (order == 1 && !is_pole(x) && std::isfinite(x)) return math::trigamma(x, kQuiet);
  return -sign_of_power(order) * math::tgamma(order + 1, kQuiet) * zeta(order + 1, x);
}

template <bool IsUpper>
double incomplete_gamma(double a, double x) {
  if (a < 0 || x < 0 || (a == 0 && x == 0) || (std::isinf(a) && std::isinf(x))) return kNaN;
  if (a == 0 || std::isinf(x)) return IsUpper ? 0 : 1;
  if (x == 0 || std::isinf(a)) return IsUpper ? 1 : 0;
  return IsUpper ? math::gamma_q(a, x, kQuiet) : math::gamma_p(a, x, kQuiet);
}

double inverse_erf(double x) { return std::abs(x) == 1 ? x * kInfinity : math::erf_inv(x, kQuiet); }

double inverse_normal(double p) {
  if (p == 0 || p == 1) return (p - 0.5) * kInfinity;
  return -std::numbers::sqrt2 * math::erfc_inv(2 * p, kQuiet);
}

/// exp(x^2) erfc(x). Where the factors would leave the range, from its asymptotic series.
double scaled_erfc(double x) {
  if (x < 25) return std::exp(x * x) * std::erfc(x);
  double sum = 1;
  for (int term = 8; term > 0; --term) sum = 1 - sum * (term - 0.5) / (x * x);
  return sum * std::numbers::inv_sqrtpi / x;
}

double log_normal_distribution(double x) {
  const double t = x / std::numbers::sqrt2;
  return x < -1 ? std::log(scaled_erfc(-t) / 2) - t * t : std::log1p(-std::erfc(t) / 2);
}

/// Past this, the scaled modified Bessel functions come from Hankel's series.
constexpr double kLargeArgument = 600;

double hankel_series(int order, double x) {
  double sum = 1;
  for (int term = 6; term > 0; --term)
    sum = 1 + sum * (4 * order * order - (2 * term - 1) * (2 * term - 1)) / (8 * term * x);
  return sum;
}

template <int Order, bool IsScaled>
double bessel_i(double x) {
  const double size = std::abs(x);
  const double sign = Order == 1 ? std::copysign(1, x) : 1;
  if (size <= kLargeArgument) return sign * math::cyl_bessel_i(Order, size, kQuiet) * (IsScaled ? std::exp(-size) : 1);
  return sign * hankel_series(Order, -size) / std::sqrt(2 * pi * size) * (IsScaled ? 1 : std::exp(size));
}

template <int Order, bool IsScaled>
double bessel_k(double x) {
  if (x <= 0) return x == 0 ? kInfinity : kNaN;
  if (x <= kLargeArgument) return math::cyl_bessel_k(Order, x, kQuiet) * (IsScaled ? std::exp(x) : 1);
  return hankel_series(Order, x) * std::sqrt(pi / (2 * x)) * (IsScaled ? 1 : std::exp(-x));
}

template <double (*Function)(double)>
double if_finite(double x) {
  return std::isinf(x) ? kNaN : Function(x);
}

double airy(double x) { return x > 120 ? 0 : math::airy_ai(x, kQuiet); }

/// The polynomial of the degree n in a family that starts with 1 and `first`. `next(k, p_k, p_(k - 1))` is the one
/// after.
template <class Next>
double by_recurrence(double degree, double first, const Next& next) {
  if (!(degree >= 1)) return degree > -1 ? 1 : 0;
  double before = 1;
  for (int k = 1; k + 1 <= degree; ++k) before = std::exchange(first, next(k, first, before));
  return first;
}

double chebyshev(double x, double degree, double first) {
  return by_recurrence(degree, first, [=](int /*k*/, double p, double before) { return 2 * x * p - before; });
}

double hermite(double x, double degree, double factor) {
  return by_recurrence(degree, factor * x,
                       [=](int k, double p, double before) { return factor * (x * p - k * before); });
}

double laguerre(double x, double degree) {
  return by_recurrence(degree, 1 - x,
                       [=](int k, double p, double before) { return ((2 * k + 1 - x) * p - k * before) / (k + 1); });
}

double legendre(double x, double degree) {
  return by_recurrence(degree, x,
                       [=](int k, double p, double before) { return ((2 * k + 1) * x * p - k * before) / (k + 1); });
}

template <bool IsExponent>
double part_of_float(double x) {
  int exponent = 0;
  const double mantissa = std::isfinite(x) ? std::frexp(x, &exponent) : x;
  return IsExponent ? exponent : mantissa;
}

using OfTwo = double (*)(double, double);

/// Boost is never shown a NaN.
template <double (*Function)(double)>
double of_first(double x, double /*unused*/) {
  return std::isnan(x) ? x : Function(x);
}

template <OfTwo Function>
double of_both(double x, double y) {
  return std::isnan(x) || std::isnan(y) ? kNaN : Function(x, y);
}

void visit_special(Visit& visit, const Node& node) {
  static const std::map<std::string_view, OfTwo> polynomials{
      {"chebyshev_t", [](double x, double n) { return chebyshev(x, n, x); }},
      {"chebyshev_u", [](double x, double n) { return chebyshev(x, n, 2 * x); }},
      {"chebyshev_v", [](double x, double n) { return chebyshev(x, n, 2 * x - 1); }},
      {"chebyshev_w", [](double x, double n) { return chebyshev(x, n, 2 * x + 1); }},
      {"hermite_h", [](double x, double n) { return hermite(x, n, 2); }},
      {"hermite_he", [](double x, double n) { return hermite(x, n, 1); }},
      {"laguerre", laguerre},
      {"legendre", legendre}};
  static const std::map<std::string_view, OfTwo> others{
      {"lgamma", of_first<log_gamma>},
      {"digamma", of_first<digamma>},
      {"polygamma", of_both<polygamma>},
      {"zeta", of_both<zeta>},
      {"igamma", of_both<incomplete_gamma<false>>},
      {"igammac", of_both<incomplete_gamma<true>>},
      {"erfinv", of_first<inverse_erf>},
      {"erfcx", of_first<scaled_erfc>},
      {"ndtri", of_first<inverse_normal>},
      {"log_ndtr", of_first<log_normal_distribution>},
      {"i0", of_first<bessel_i<0, false>>},
      {"i1", of_first<bessel_i<1, false>>},
      {"i0e", of_first<bessel_i<0, true>>},
      {"i1e", of_first<bessel_i<1, true>>},
      {"k0", of_first<bessel_k<0, false>>},
      {"k1", of_first<bessel_k<1, false>>},
      {"k0e", of_first<bessel_k<0, true>>},
      {"k1e", of_first<bessel_k<1, true>>},
      {"j0", of_first<if_finite<j0>>},
      {"j1", of_first<if_finite<j1>>},
      {"y0", of_first<if_finite<y0>>},
      {"y1", of_first<if_finite<y1>>},
      {"airy_ai", of_first<if_finite<airy>>},
      {"mantissa", of_first<part_of_float<false>>},
      {"exponent", [](double x, double /*unused*/) { return part_of_float<true>(x); }}};
  const bool is_polynomial = polynomials.contains(node.text("function"));
  const OfTwo function = (is_polynomial ? polynomials : others).at(node.text("function"));
  const Value self = node.value("self");
  const auto form_of = [&](Value value) { return Form(value, working_dtype(self.dtype()), self.order()); };
  in_float_type(node.dtype(), [&]<class T>(T) {
    const auto kernel = [=, host = visit.host(), count = self.element_count()](const TypedBuffers& buffers) {
      constexpr int64_t kGrain = 1024;
      const T* const second = buffers.input<T>(1);
      if (is_polynomial && std::any_of(second, second + count, [](T degree) { return degree > kHighestDegree; }))
        throw Error("the degree of a polynomial is past the limit of 65536");
      host.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at)
          buffers.output<T>()[at] = static_cast<T>(function(buffers.input<T>(0)[at], second[at]));
      });
    };
    run_typed(visit, {form_of(self), form_of(node.optional_value("other").value_or(self))}, form_of(node.output()),
              kernel);
  });
}

}  // namespace

void add_special_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.special.default", kFloats, visit_special});
}

}  // namespace ferrule::kernels
