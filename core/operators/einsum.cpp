// einsum, and the products that are easiest said with labelled dims.
#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// A tensor with a label for each dim. The dims of an ellipsis have the labels 1, 2 and so on, from its end.
struct Labelled {
  Traced tensor;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t dim_of(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Shape sizes(std::string_view some) const {
    Shape shape;
    for (const char label : some) shape.push_back(tensor.size(dim_of(label)));
    return shape;
  }

  /// With one dim for each group of labels.
  Traced grouped(std::initializer_list<std::string_view> groups) const {
    Ints order;
    Shape shape;
    for (const std::string_view group : groups) {
      for (const char label : group) order.push_back(dim_of(label));
      shape.push_back(element_count(sizes(group)));
    }
    return tensor.permute(order).view(shape);
  }
};

std::string numbered_labels(int64_t count, int first = 1) {
  std::string labels(count, '\0');
  std::iota(labels.rbegin(), labels.rend(), static_cast<char>(first));
  return labels;
}

/// Takes the diagonal where a label repeats, and drops the dims of size 1, which broadcast.
Labelled simplified(Labelled operand) {
  auto& [tensor, labels] = operand;
  for (int64_t dim = 0; dim < tensor.rank();) {
    const size_t twin = labels.find(labels[dim], dim + 1);
    if (twin != std::string::npos) {
      tensor = tensor.call("aten.diagonal.default", {0, dim, static_cast<int64_t>(twin)});
      labels += labels[dim];
      labels.erase(twin, 1).erase(dim, 1);
    } else if (tensor.size(dim) == 1) {
      tensor = tensor.squeeze(dim);
      labels.erase(dim, 1);
    } else {
      ++dim;
    }
  }
  return operand;
}

Labelled summed_to(const Labelled& operand, const std::string& needed) {
  Ints dims;
  std::string labels;
  for (const char label : operand.labels) {
    if (needed.find(label) == std::string::npos) {
      dims.push_back(operand.dim_of(label));
    } else {
      labels += label;
    }
  }
  return {dims.empty() ? operand.tensor : sum(operand.tensor, dims).to(operand.tensor.dtype()), labels};
}

Labelled multiply(const Labelled& first, const Labelled& second, const std::string& needed) {
  const Labelled left = summed_to(first, needed + second.labels);
  const Labelled right = summed_to(second, needed + left.labels);
  std::string batch;
  std::string rows;
  std::string depth;
  std::string columns;
  for (const char label : left.labels) {
    std::string& shared = needed.find(label) == std::string::npos ? depth : batch;
    (right.has(label) ? shared : rows) += label;
  }
  std::ranges::copy_if(right.labels, std::back_inserter(columns), [&](char label) { return !left.has(label); });
  Traced product = left.tensor;
  if (depth.empty()) {
    product = left.grouped({batch, rows, ""}) * right.grouped({batch, "", columns});
  } else if (batch.empty()) {
    product = matmul(left.grouped({rows, depth}), right.grouped({depth, columns}));
  } else {
    product = matmul(left.grouped({batch, rows, depth}), right.grouped({batch, depth, columns}));
  }
  return {product.view(joined(left.sizes(batch + rows), right.sizes(columns))), batch + rows + columns};
}

Traced contract(std::vector<Labelled> operands, const std::string& output) {
  DType dtype = DType::kBool;
  for (Labelled& operand : operands) {
    check(std::ssize(operand.labels) == operand.tensor.rank(), "the subscripts do not fit the shape {}",
          operand.tensor.shape());
    dtype = promote(dtype, operand.tensor.dtype());
  }
  for (Labelled& operand : operands) operand = simplified({operand.tensor.to(dtype), operand.labels});
  Labelled result = operands.front();
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = output;
    for (const Labelled& later : std::span(operands).subspan(next + 1)) needed += later.labels;
    result = multiply(result, operands[next], needed);
  }
  result = summed_to(result, output);
  Ints order;
  Shape shape;
  for (const char label : output) {
    if (result.has(label)) order.push_back(result.dim_of(label));
    shape.push_back(result.has(label) ? result.tensor.size(order.back()) : 1);
  }
  return result.tensor.permute(order).view(shape);
}

Traced evaluate_equation(Builder& builder, std::string equation, const ValueIds& tensors) {
  constexpr std::string_view kEllipsis = "...";
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const auto expanded = [&](std::string labels, int64_t count) {
    const size_t place = labels.find(kEllipsis);
    return place == std::string::npos ? labels : labels.replace(place, kEllipsis.size(), numbered_labels(count));
  };
  std::string rest = equation.substr(0, arrow) + ',';
  check(std::ranges::count(rest, ',') == std::ssize(tensors), "the equation does not fit {} operands", tensors.size());
  std::vector<Labelled> operands;
  std::map<char, int> uses;
  int64_t widest = 0;
  for (const ValueId tensor : tensors) {
    const std::string labels = rest.substr(0, rest.find(','));
    rest.erase(0, labels.size() + 1);
    const int64_t unnamed =
        labels.find(kEllipsis) == std::string::npos ? 0 : builder[tensor].rank() - std::ssize(labels) + 3;
    widest = std::max(widest, unnamed);
    operands.push_back({builder[tensor], expanded(labels, std::max<int64_t>(unnamed, 0))});
    for (const char label : labels) ++uses[label];
  }
  if (arrow != std::string::npos) return contract(operands, expanded(equation.substr(arrow + 2), widest));
  std::string output = numbered_labels(widest);
  for (const auto& [label, count] : uses) {
    if (count == 1) output += label;
  }
  return contract(operands, output);
}

Results einsum(Call& call) {
  return evaluate_equation(call.builder(), call.get<std::string>("equation"), call.get<ValueIds>("tensors"));
}

/// Of the first two arguments.
template <Name Equation>
Results product(Call& call) {
  return evaluate_equation(call.builder(), Equation.text, {call.self(), std::get<ValueId>(call.arguments()[1])});
}

Traced contract_dims(Traced self, const Ints& own_dims, Traced other, const Ints& other_dims) {
  check(own_dims.size() == other_dims.size(), "the lists of dims differ in length");
  const Labelled left{self, numbered_labels(self.rank())};
  Labelled right{other, numbered_labels(other.rank(), 'a')};
  std::string output = left.labels + right.labels;
  for (size_t index = 0; index < own_dims.size(); ++index) {
    check(self.rank() > 0 && other.rank() > 0, "cannot contract a 0-d tensor");
    char& label = right.labels[wrap_dim(other_dims[index], other.rank())];
    std::erase(output, label);
    label = left.labels[wrap_dim(own_dims[index], self.rank())];
    std::erase(output, label);
  }
  return contract({left, right}, output);
}

Results tensordot(Call& call) {
  return contract_dims(call.self(), call.get<Ints>("dims_self"), call.tensor("other"), call.get<Ints>("dims_other"));
}

Results inner(Call& call) {
  const Ints last = call.self().rank() == 0 || call.tensor("other").rank() == 0 ? Ints{} : Ints{-1};
  return contract_dims(call.self(), last, call.tensor("other"), last);
}

Results bilinear(Call& call) {
  const Traced result = evaluate_equation(call.builder(), "...i,oij,...j->...o",
                                          {call.self(), call.tensor("weight"), call.tensor("input2")});
  return call.has("bias") ? result + call["bias"] : result;
}

/// Each operand lacks the dims that its `expand` lists, and the result those of `sumdim`.
Results trilinear(Call& call) {
  const int64_t rank = call.self().rank() + std::ssize(call.get<Ints>("expand1"));
  check(rank > 0 && rank <= FERRULE_MAX_RANK, "cannot multiply in {} dims", rank);
  const auto without = [&](std::string_view dims) {
    const std::string all = numbered_labels(rank);
    std::string labels = all;
    for (const int64_t dim : call.get<Ints>(dims)) std::erase(labels, all[wrap_dim(dim, rank)]);
    return labels;
  };
  return contract({{call.self(), without("expand1")},
                   {call.tensor("i2"), without("expand2")},
                   {call.tensor("i3"), without("expand3")}},
                  without("sumdim"));
}

Results vector_dot(Call& call) {
  const Traced left = call.self().widened();
  return sum(left * call.tensor("y").widened(), call["dim"]).to(operand_dtype(call));
}

Results kronecker(Call& call) {
  const int64_t rank = std::max(call.self().rank(), call.tensor("other").rank());
  const auto size = [&](Traced x, int64_t dim) { return dim + x.rank() < 0 ? 1 : x.size(dim); };
  Shape left;
  Shape right;
  Shape shape;
  for (int64_t dim = -rank; dim < 0; ++dim) {
    left.insert(left.end(), {size(call.self(), dim), 1});
    right.insert(right.end(), {1, size(call.tensor("other"), dim)});
    check_shape(Shape{left.end()[-2], right.back()});
    shape.push_back(left.end()[-2] * right.back());
  }
  return (call.self().view(left) * call.tensor("other").view(right)).view(shape);
}

Results cross(Call& call) {
  const Shape shape = broadcast_shapes(call.self().shape(), call.tensor("other").shape());
  const int64_t dim = call.get_or<int64_t>("dim", std::ranges::find(shape, 3) - shape.begin());
  const auto rolled = [&](const char* name, int shift) {
    return call.tensor(name).expand(shape).call("aten.roll.default", {-shift, dim});
  };
  return rolled("self", 1) * rolled("other", 2) - rolled("self", 2) * rolled("other", 1);
}

}  // namespace

std::vector<Row> einsum_operators() {
  return {
      {kSpelling, "aten.einsum.default", "str equation, Tensor[] tensors, int[]? path=None", einsum,
       kAliasesIfNotSummed},
      {kSpelling, "aten.dot.default", "Tensor self, Tensor tensor", product<"i,i">},
      {kSpelling, "aten.vdot.default", "Tensor self, Tensor other", product<"i,i">},
      {kSpelling, "aten.mv.default", "Tensor self, Tensor vec", product<"ij,j">},
      {kSpelling, "aten.outer.default", "Tensor self, Tensor vec2", product<"i,j">},
      {kSpelling, "aten.inner.default", "Tensor self, Tensor other", inner},
      {kSpelling, "aten.tensordot.default", "Tensor self, Tensor other, int[] dims_self, int[] dims_other", tensordot},
      {kSpelling, "aten.bilinear.default", "Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None", bilinear},
      {kSpelling, "aten._trilinear.default",
       "Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] sumdim, int unroll_dim=1",
       trilinear},
      {kSpelling, "aten.linalg_vecdot.default", "Tensor x, Tensor y, int dim=-1", vector_dot},
      {kSpelling, "aten.kron.default", "Tensor self, Tensor other", kronecker},
      {kSpelling, "aten.cross.default", "Tensor self, Tensor other, int? dim=None", cross},
      {kSpelling, "aten.linalg_cross.default", "Tensor self, Tensor other, int dim=-1", cross},
  };
}

}  // namespace ferrule::core
