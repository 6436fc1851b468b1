#include "core/formats/pte/kernel_calls.hpp"

#include <algorithm>

#include "core/formats/pt2/targets.hpp"
#include "core/formats/pte/decoder_kernels.hpp"
#include "core/generic/size_expression.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core::pte {
namespace {

/// A kernel whose operator or arguments do not follow from its name.
struct Irregular {
  std::string_view target;
  size_t arguments = SIZE_MAX;  ///< The operator takes so many. The rest say how the result is stored.
};

Irregular operator_for(const std::string& kernel) {
  static const std::map<std::string_view, Irregular> all{
      {"aten._to_copy.out", {"aten._to_copy.default", 1}},
      {"aten.any.all_out", {"aten.any.default"}},
      {"aten.any.out", {"aten.any.dim"}},
      {"aten.arange.start_out", {"aten.arange.start_step"}},
      {"aten.clone.out", {"aten.clone.default", 1}},
      {"aten.copy.out", {"aten.copy.default", 2}},
      {"aten.copy_.", {"aten.copy.default", 2}},
      {"aten.div.out_mode", {"aten.div.Tensor_mode"}},
      {"aten.empty.out", {"aten.zeros.default", 1}},
      {"aten.full_like.out", {"aten.full_like.default", 2}},
      {"aten.gather.out", {"aten.gather.default", 3}},
      {"aten.index_put_.", {"aten.index_put.default"}},
      {"aten.max.dim_max", {"aten.max.dim"}},
      {"aten.max.unary_out", {"aten.max.default"}},
      {"aten.mean.dtype_out", {"aten.mean.default"}},
      {"aten.mean.out", {"aten.mean.dim"}},
      {"aten.min.dim_min", {"aten.min.dim"}},
      {"aten.min.unary_out", {"aten.min.default"}},
      {"aten.prod.int_out", {"aten.prod.dim_int"}},
      {"aten.prod.out", {"aten.prod.default", 1}},
      {"aten.sum.IntList_out", {"aten.sum.dim_IntList"}},
      {"aten.topk.values", {"aten.topk.default"}},
      {"dim_order_ops._clone_dim_order.out", {"aten.clone.default", 1}},
      {"dim_order_ops._empty_dim_order.out", {"aten.zeros.default", 1}},
      {"dim_order_ops._to_dim_order_copy.out", {"aten._to_copy.default", 1}},
      {"et_copy._d2h_copy.out", {"aten.clone.default"}},
      {"et_copy._h2d_copy.out", {"aten.clone.default"}},
      {"quantized_decomposed.choose_qparams.Tensor_out", {"quantized_decomposed.choose_qparams.tensor"}},
      {"quantized_decomposed.dequantize_per_tensor.Tensor_out", {"quantized_decomposed.dequantize_per_tensor.tensor"}},
      {"quantized_decomposed.quantize_per_tensor.Tensor_out", {"quantized_decomposed.quantize_per_tensor.tensor"}},
  };
  const auto found = all.find(kernel);
  return found == all.end() ? Irregular{} : found->second;
}

/// "aten.add.Scalar_out" is the out variant of "aten.add.Scalar", and "aten.abs.out" that of "aten.abs.default".
std::string pure_name_of(const std::string& kernel) {
  if (kernel.ends_with(".out")) return kernel.substr(0, kernel.size() - 3) + "default";
  check(kernel.ends_with("_out"), "Ferrule has no such operator");
  return kernel.substr(0, kernel.size() - 4);
}

struct NumberFunction {
  SizeFunction on_numbers;
  std::string_view on_tensors;  ///< empty if it cannot take a number from data
};

const std::map<std::string_view, NumberFunction>& number_functions() {
  using enum SizeFunction;
  static const std::map<std::string_view, NumberFunction> all{
      {"add", {kAdd, "aten.add.Tensor"}},
      {"sub", {kSubtract, "aten.sub.Tensor"}},
      {"mul", {kMultiply, "aten.mul.Tensor"}},
      {"floordiv", {kFloorDivide, "aten.floor_divide.default"}},
      {"mod", {kModulo, "aten.remainder.Tensor"}},
      {"sym_max", {kMaximum, "aten.maximum.default"}},
      {"sym_min", {kMinimum, "aten.minimum.default"}},
      {"eq", {kEqual, "aten.eq.Tensor"}},
      {"ge", {kAtLeast, "aten.ge.Tensor"}},
      {"gt", {kGreater, "aten.gt.Tensor"}},
      {"le", {kAtMost, "aten.le.Tensor"}},
      {"lt", {kLess, "aten.lt.Tensor"}},
      {"neg", {kNegate, "aten.neg.default"}},
      {"sym_not", {kNot, "aten.logical_not.default"}},
      {"truediv", {kDivide, ""}},
      {"ceil", {kCeil, ""}},
      {"round", {kRound, ""}},
      {"trunc", {kTrunc, ""}},
      {"sym_int", {kTrunc, ""}},
  };
  return all;
}

bool is_tensor(const Argument& argument) { return std::holds_alternative<ValueId>(argument); }

}  // namespace

Argument KernelCalls::calculate(std::string_view function, const std::vector<Argument>& operands) {
  if (function == "sym_float" && operands.size() == 1)
    return is_tensor(operands[0]) ? Argument(values_->builder().tensor_of(operands[0], DType::kFloat64))
                                  : number_of(operands[0]);
  if (function == "sym_ite" && operands.size() == 3) return operands[number_of(operands[0]) != 0 ? 1 : 2];
  const auto found = number_functions().find(function);
  check(found != number_functions().end(), "Ferrule has no such operator");
  const auto [on_numbers, on_tensors] = found->second;
  check_file(std::ssize(operands) == arity_of(on_numbers), "a call has the wrong number of arguments");
  if (std::ranges::none_of(operands, is_tensor)) {
    SizeExpression expression;
    for (const Argument& operand : operands) expression.terms.push_back({SizeFunction::kNumber, number_of(operand)});
    expression.terms.push_back({on_numbers});
    return expression.at({});
  }
  check(!on_tensors.empty(), "it cannot take a number that depends on data");
  const Traced result = values_->builder().call(on_tensors, operands);
  for (size_t side = 0; on_numbers == SizeFunction::kAdd && side < 2; ++side) {
    const auto* shift = std::get_if<int64_t>(&operands[side]);
    if (shift != nullptr && *shift >= 0 && *shift <= kMaxElements)
      shifts_[result] = {std::get<ValueId>(operands[1 - side]), *shift};
  }
  return result;
}

/// Returns false unless it is one of the kernels that work on sizes, numbers and the values themselves.
bool KernelCalls::replay_on_numbers(const std::string& kernel, const Indices& arguments) {
  constexpr std::string_view kPrefix = "executorch_prim.";
  const Index result = arguments.back();
  const auto integer = [&](size_t place) { return nearest_integer(number_of(values_->argument(arguments[place]))); };
  Argument number;
  if (kernel == "aten.sym_size.int" && arguments.size() == 3) {
    number = values_->tensor(arguments[0]).size(integer(1));
  } else if (kernel.starts_with("aten.sym_numel.")) {
    number = element_count(values_->tensor(arguments[0]).shape());
  } else if (kernel.starts_with("aten._local_scalar_dense.")) {
    const Traced element = values_->tensor(arguments[0]).view({});
    number = is_integer(element.dtype()) ? element.to(DType::kInt64) : element;
  } else if (kernel.starts_with(kPrefix)) {
    std::vector<Argument> operands;
    for (const Index index : std::span(arguments).first(arguments.size() - 1))
      operands.push_back(values_->argument(index));
    number = calculate(std::string_view(kernel).substr(kPrefix.size(), kernel.rfind('.') - kPrefix.size()), operands);
  } else {
    return false;
  }
  if (!is_tensor(number) && values_->kind_of(result) == wire::Content::Int) number = nearest_integer(number_of(number));
  if (!is_tensor(number) && values_->kind_of(result) == wire::Content::Bool) number = number_of(number) != 0;
  values_->bind(result, std::move(number));
  return true;
}

/// That is how `map` and `scan` collect their results.
void KernelCalls::stack_row(const Indices& arguments) {
  ValueIds& rows = rows_[arguments[0]];
  const Shape shape = values_->record_of(arguments[0]).type.shape;
  const int64_t row = nearest_integer(number_of(values_->argument(arguments[2])));
  if (row == 0) rows.clear();
  check_file(!shape.empty() && row == std::ssize(rows), "a loop skips a row");
  rows.push_back(values_->tensor(arguments[1]));
  values_->write(arguments[0], row + 1 == shape[0] ? ValueId{stack(values_->builder(), rows, 0)} : kNoValue);
}

/// `narrow(dim, position.item(), length)` is written as a slice from that number to the number plus a constant.
Traced KernelCalls::slice_from_data(const std::string& kernel, const std::vector<Argument>& arguments) {
  const bool reads = kernel == "aten.slice_copy.Tensor_out";
  const std::span<const Argument> range = std::span(arguments).last(3);
  const auto shift = is_tensor(range[1]) ? shifts_.find(std::get<ValueId>(range[1])) : shifts_.end();
  check(shift != shifts_.end() && Argument(shift->second.first) == range[0] && range[2] == Argument(int64_t{1}),
        "its size depends on data, which Ferrule reads only from a .pt2");
  std::vector<Argument> narrowed(arguments.begin(), arguments.end() - 2);
  if (reads) narrowed.emplace_back(shift->second.second);
  return values_->builder().call(reads ? "aten.narrow.default" : "ferrule.narrow_scatter.default", narrowed);
}

ValueIds KernelCalls::call_operator(const std::string& kernel, const Indices& given, const Indices& results) {
  const auto [target, count] = operator_for(kernel);
  std::vector<Argument> arguments;
  for (const Index index : std::span(given).first(std::min(count, given.size())))
    arguments.push_back(values_->argument(index));
  if (kernel.starts_with("llama.")) return {call_decoder_kernel(*values_, kernel, given)};
  if ((kernel == "aten.slice_copy.Tensor_out" || kernel == "aten.slice_scatter.out") && arguments.size() >= 5 &&
      std::ranges::any_of(std::span(arguments).last(3), is_tensor))
    return {slice_from_data(kernel, arguments)};
  check(kernel != "aten._fft_c2r.out" && kernel != "aten._fft_r2c.out",
        "Ferrule reads complex tensors only from a .pt2");

  const Operator& op = *find_target(target.empty() ? pure_name_of(kernel) : std::string(target), {}).op;
  check(!op.traits.is_random, "Ferrule reads random numbers only from a .pt2");
  check_file(arguments.size() <= op.parameters.size(), "a call has too many arguments");
  std::vector<Argument> all = op.default_arguments();
  for (size_t place = 0; place < all.size(); ++place) {
    const Parameter& parameter = op.parameters[place];
    if (place < arguments.size()) all[place] = std::move(arguments[place]);
    // An out variant leaves the dtype to the tensor that it fills.
    if (place >= arguments.size() && parameter.name == "dtype") all[place] = values_->record_of(results[0]).type.dtype;
    if (const auto* code = std::get_if<int64_t>(&all[place]);
        code != nullptr && parameter.type == Parameter::Type::kDType)
      all[place] = dtype_of_code(*code);
  }
  if (op.has_parameter("self_stride") && !given.empty()) {
    all[op.position_of("self_stride")] =
        strides_of(values_->tensor(given[0]).shape(), values_->record_of(given[0]).order);
    all[op.position_of("self_offset")] = int64_t{0};
  }
  check(op.traits.count == nullptr || all[op.position_of(op.traits.count)] != Argument(),
        "its size depends on data, which Ferrule reads only from a .pt2");
  return values_->builder().call(op, std::move(all));
}

void KernelCalls::replay(const std::string& kernel, const Indices& arguments) {
  check_file(arguments.size() >= 2, "a call has too few arguments");
  if (kernel.starts_with("executorch_prim.et_copy_index.") && arguments.size() == 3) return stack_row(arguments);
  if (kernel.starts_with("executorch_prim.et_view.") && arguments.size() == 3) {
    const Argument shape = values_->argument(arguments[1]);
    check_file(std::holds_alternative<Ints>(shape), "a view has no shape");
    return values_->define_view(arguments[2], arguments[0], std::get<Ints>(shape));
  }
  if (replay_on_numbers(kernel, arguments)) return;

  // The last argument repeats the results. Before it they stand one by one, or as a list, or first if it works in
  // place.
  const Indices results = values_->tensors_in(arguments.back());
  Indices given(arguments.begin(), arguments.end() - 1);
  check_file(!results.empty(), "a call has no result");
  if (!kernel.ends_with("_.")) {
    const bool is_list = values_->kind_of(given.back()) == wire::Content::Tensors;
    const size_t count = is_list                                                                 ? 1
                         : kernel.starts_with("aten.split") || kernel.starts_with("aten.unbind") ? 0
                                                                                                 : results.size();
    check_file(count <= given.size(), "a call has too few arguments");
    given.resize(given.size() - count);
  }
  const ValueIds made = call_operator(kernel, given, results);
  check(made.size() == results.size(), "gives {} results, but the file records {}", made.size(), results.size());
  if (made[0] != kNoValue) values_->builder().name_result(made[0]);
  for (size_t place = 0; place < made.size(); ++place) {
    // A norm's statistics have other shapes here, and nothing reads them.
    const bool is_statistic = place > 0 && made[place] != kNoValue && kernel.find("norm") != std::string::npos &&
                              values_->builder()[made[place]].shape() != values_->record_of(results[place]).type.shape;
    values_->write(results[place], is_statistic ? kNoValue : made[place]);
  }
}

}  // namespace ferrule::core::pte
