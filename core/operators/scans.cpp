// Running sums, products and extremes along a dim, and their inverse, the difference.
#include <map>

#include "core/operators/families.hpp"
#include "core/operators/reduction.hpp"

namespace ferrule::core {
namespace {

Results cumulative_sum(Call& call) {
  const Traced self = cast_for_sum(call);
  call.dim("dim", self.rank());
  return self.rank() == 0 ? self : call.keep(self.type());
}

/// Backends get numbers, and one of prod, amax, amin and, for floats, logaddexp. In the parts, each round combines an
/// element with the one twice as far back as in the round before.
Results running(Call& call) {
  const Traced self = expect_number(call.self());
  const int64_t dim = call.dim("dim", self.rank());
  const std::map<std::string, const char*> targets{{"prod", "aten.mul.Tensor"},
                                                   {"amax", "aten.maximum.default"},
                                                   {"amin", "aten.minimum.default"},
                                                   {"logaddexp", "aten.logaddexp.default"}};
  const std::string& combine = call.get<std::string>("combine");
  check(targets.contains(combine) && (combine != "logaddexp" || is_float(self.dtype())), "cannot scan with {}",
        combine);
  if (with_a_dim(self).size(dim) <= 1) return self;
  return call.keep(self.type(), [&] {
    Traced x = self.widened();
    for (int64_t reach = 1, size = x.size(dim); reach < size; reach *= 2) {
      const Traced later = x.slice(dim, 0, size - reach).call(targets.at(combine), {x.slice(dim, reach, size)});
      x = cat(x.builder(), {x.slice(dim, 0, reach), later}, dim);
    }
    return x.to(self.dtype());
  });
}

Traced scan(Traced x, int64_t dim, const char* combine) {
  const Traced numbers = x.dtype() == DType::kBool ? x.to(DType::kUInt8) : x;
  return numbers.call("ferrule.scan.default", {dim, combine}).to(x.dtype());
}

/// Floats are multiplied in float64, as in PyTorch: a stretch of them can overflow though no running product does.
Results cumulative_product(Call& call) {
  const Traced self = cast_for_sum(call);
  const bool needs_range = self.dtype() == DType::kFloat32 || self.dtype() == DType::kBFloat16;
  return scan(needs_range ? self.to(DType::kFloat64) : self.widened(), call.get<int64_t>("dim"), "prod")
      .to(self.dtype());
}

Results log_cumulative_sum_exp(Call& call) {
  return scan(call.self().widened(), call.get<int64_t>("dim"), "logaddexp").to(call.self().dtype());
}

/// Of equal extremes the last one counts.
template <Name Extreme>
Results cumulative_extreme(Call& call) {
  const Traced self = with_a_dim(call.self());
  const int64_t dim = call.dim("dim", self.rank());
  const Traced values = scan(self, dim, Extreme.text);
  const Traced positions = along(arange(call.builder(), self.size(dim)), dim, self.rank());
  const Traced indices = scan(where(equals(self, values) | is_nan(self), positions, 0), dim, "amax");
  return ValueIds{values.view(call.self().shape()), indices.view(call.self().shape())};
}

Results difference(Call& call) {
  const int64_t dim = call.get<int64_t>("dim");
  if (call.get<int64_t>("n") == 0) return call.self();
  ValueIds parts;
  for (const char* name : {"prepend", "self", "append"}) {
    if (call.has(name)) parts.push_back(call.tensor(name));
  }
  Traced x = cat(call.builder(), parts, dim);
  for (int64_t round = 0; round < call.get<int64_t>("n") && x.size(dim) > 0; ++round) {
    const Traced later = x.slice(dim, 1, INT64_MAX);
    x = x.dtype() == DType::kBool ? differs(later, x.slice(dim, 0, -1)) : later - x.slice(dim, 0, -1);
  }
  return x;
}

}  // namespace

std::vector<Row> scan_operators() {
  constexpr const char* kScan = "Tensor self, int dim";
  constexpr const char* kInDType = "Tensor self, int dim, ScalarType? dtype=None";
  return {
      {kPrimitive, "aten.cumsum.default", kInDType, cumulative_sum},
      {kPrimitive, "ferrule.scan.default", "Tensor self, int dim, str combine", running, kMayHaveParts},
      {kSpelling, "aten.cumprod.default", kInDType, cumulative_product},
      {kSpelling, "aten.logcumsumexp.default", kScan, log_cumulative_sum_exp},
      {kSpelling, "aten.cummax.default", kScan, cumulative_extreme<"amax">},
      {kSpelling, "aten.cummin.default", kScan, cumulative_extreme<"amin">},
      {kSpelling, "aten.diff.default", "Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None",
       difference},
  };
}

}  // namespace ferrule::core
