// Running sums, products and extremes. Floats are carried in float64, as PyTorch does.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/general/visitors.hpp"
#include "kernels/reference/kernels.hpp"

namespace ferrule::kernels {
namespace {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

template <class T, class Combine>
void run_scan(Visit& visit, const Node& node, Combine combine) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  constexpr int64_t kColumns = 256;
  const Value self = node.value("self");
  const Lanes lanes(self, self.order(), node.integer("dim"));
  const int64_t strips = (lanes.inner + kColumns - 1) / kColumns;
  const Parts parts(visit.host(), lanes.outer * strips, lanes.length * std::min(lanes.inner, kColumns));
  const DType dtype = working_dtype(self.dtype());
  run_typed(visit, {{self, dtype, self.order()}}, {node.output(), dtype, self.order()},
            [=](const TypedBuffers& buffers) {
              parts.for_each([&](int64_t item, int64_t /*part*/) {
                const auto [outer, length, inner] = lanes;
                const int64_t start = item / strips * length * inner + item % strips * kColumns;
                const T* from = buffers.input<T>(0) + start;
                T* to = buffers.output<T>() + start;
                if (inner == 1) {
                  Wide total = to[0] = from[0];
                  for (int64_t at = 1; at < length; ++at)
                    to[at] = static_cast<T>(total = combine(total, Wide{from[at]}));
                  return;
                }
                const int64_t count = std::min(kColumns, inner - item % strips * kColumns);
                std::array<Wide, kColumns> totals;
                for (int64_t at = 0; at < count; ++at) totals[at] = to[at] = from[at];
                for (int64_t row = inner; row < length * inner; row += inner) {
                  for (int64_t at = 0; at < count; ++at)
                    to[row + at] = static_cast<T>(totals[at] = combine(totals[at], Wide{from[row + at]}));
                }
              });
            });
}

double log_add_exp(double left, double right) {
  if (std::isinf(left) && left == right) return left;
  return reference::maximum(left, right) + std::log1p(std::exp(-std::abs(left - right)));
}

void visit_scan(Visit& visit, const Node& node) {
  const std::string_view combine = node.text("combine");
  if (combine == "logaddexp")
    return in_float_type(node.dtype(), [&]<class T>(T) { run_scan<T>(visit, node, log_add_exp); });
  in_working_type(node.dtype(), [&]<class T>(T) {
    if (combine == "prod") return run_scan<T>(visit, node, [](auto x, auto y) { return reference::multiply(x, y); });
    if (combine == "amax") return run_scan<T>(visit, node, [](auto x, auto y) { return reference::maximum(x, y); });
    run_scan<T>(visit, node, [](auto x, auto y) { return reference::minimum(x, y); });
  });
}

}  // namespace

void visit_running_sum(Visit& visit, const Node& node) {
  in_working_type(node.dtype(),
                  [&]<class T>(T) { run_scan<T>(visit, node, [](auto x, auto y) { return reference::add(x, y); }); });
}

void add_scan_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.scan.default", kNumbers, visit_scan});
}

}  // namespace ferrule::kernels
