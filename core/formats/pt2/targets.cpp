#include "core/formats/pt2/targets.hpp"

#include <algorithm>
#include <array>

#include "core/data/check.hpp"
#include "core/operators/table.hpp"

namespace ferrule::core {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

constexpr auto kSynonyms = std::to_array<Pair>({
    {"__and__", "bitwise_and"},
    {"__lshift__", "bitwise_left_shift"},
    {"__or__", "bitwise_or"},
    {"__rshift__", "bitwise_right_shift"},
    {"__xor__", "bitwise_xor"},
    {"_conj_physical", "conj_physical"},
    {"_unsafe_index", "index"},
    {"_unsafe_index_put", "index_put"},
    {"absolute", "abs"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"clip", "clamp"},
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"divide", "div"},
    {"fix", "trunc"},
    {"ger", "outer"},
    {"greater", "gt"},
    {"greater_equal", "ge"},
    {"less", "lt"},
    {"less_equal", "le"},
    {"linalg_matmul", "matmul"},
    {"matrix_exp", "linalg_matrix_exp"},
    {"matrix_power", "linalg_matrix_power"},
    {"moveaxis", "movedim"},
    {"multiply", "mul"},
    {"negative", "neg"},
    {"not_equal", "ne"},
    {"row_stack", "vstack"},
    {"sgn", "sign"},
    {"special_digamma", "digamma"},
    {"special_erf", "erf"},
    {"special_erfc", "erfc"},
    {"special_erfinv", "erfinv"},
    {"special_exp2", "exp2"},
    {"special_expit", "sigmoid"},
    {"special_expm1", "expm1"},
    {"special_gammainc", "igamma"},
    {"special_gammaincc", "igammac"},
    {"special_gammaln", "lgamma"},
    {"special_i0", "i0"},
    {"special_log1p", "log1p"},
    {"special_logit", "logit"},
    {"special_logsumexp", "logsumexp"},
    {"special_modified_bessel_i0", "i0"},
    {"special_modified_bessel_i1", "special_i1"},
    {"special_multigammaln", "mvlgamma"},
    {"special_polygamma", "polygamma"},
    {"special_psi", "digamma"},
    {"special_sinc", "sinc"},
    {"special_xlogy", "xlogy"},
    {"subtract", "sub"},
    {"true_divide", "div"},
    {"unsafe_chunk", "chunk"},
    {"unsafe_split", "split"},
    {"unsafe_split_with_sizes", "split_with_sizes"},
});

/// "aten.add.Tensor" has the space "aten", the name "add" and the overload "Tensor".
struct NameParts {
  std::string space;
  std::string name;
  std::string overload;
};

NameParts parts_of(const std::string& target) {
  const size_t first = std::min(target.find('.'), target.size());
  const size_t second = std::min(target.find('.', first + 1), target.size());
  const auto after = [&](size_t dot, size_t end) { return dot < end ? target.substr(dot + 1, end - dot - 1) : ""; };
  return {target.substr(0, first), after(first, second), after(second, target.size())};
}

/// Rows take numbers for tensors where they can, so overloads that differ only in that need none of their own.
const Operator* find_aten(std::string_view name, const std::string& overload) {
  if (const auto* synonym = std::ranges::find(kSynonyms, name, &Pair::first); synonym != kSynonyms.end())
    name = synonym->second;
  std::vector<std::string_view> overloads{overload};
  if (overload == "Scalar_mode") {
    overloads.emplace_back("Tensor_mode");
  } else if (overload.starts_with("Scalar") || overload.starts_with("Tensor_") || overload.ends_with("_scalar") ||
             overload == "out" || overload == "default") {
    overloads.insert(overloads.end(), {"Tensor", "Tensor_Tensor", "default"});
  }
  for (const std::string_view candidate : overloads) {
    if (const Operator* op = find_operator(fmt::format("aten.{}.{}", name, candidate))) return op;
  }
  return nullptr;
}

Target find_aten_target(std::string name, const std::string& overload) {
  constexpr std::string_view kCopy = "_copy";
  if (const Operator* op = find_aten(name, overload)) return {op, overload == "out" ? "out" : ""};
  if (name.ends_with(kCopy)) {
    const Operator* view = find_aten(name.erase(name.size() - kCopy.size()), overload);
    return {view != nullptr && view->traits.aliasing == Aliasing::kAlways ? view : nullptr, "", true};
  }
  if (name.starts_with("__i")) return {find_aten(name.erase(2, 1), overload), "self"};
  if (!name.ends_with('_')) return {};
  name.pop_back();
  if (name == "pow") return {find_aten(name, "Tensor_" + overload), "self"};
  const Operator* op = find_aten(name, overload);
  if (op == nullptr) op = find_aten(name, name == "transpose" ? "int" : "default");
  return {op, "self"};
}

}  // namespace

Target find_target(const std::string& name, const OperatorTable& custom_operators) {
  if (const Operator* op = find_operator(name, custom_operators)) return {op};
  const NameParts parts = parts_of(name);
  if (parts.space == "aten") {
    if (Target target = find_aten_target(parts.name, parts.overload); target.op != nullptr) return target;
  }
  check(parts.name.find("backward") == std::string::npos, "it belongs to training; export the model for inference");
  fail("Ferrule has no such operator");
}

std::span<const Pair> synonyms() { return kSynonyms; }

}  // namespace ferrule::core
