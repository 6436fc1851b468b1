#include "core/operators/builder.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"

namespace ferrule::core {

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  check(dim >= -count && dim < count, "dim {} is out of range for a tensor with {} dims", dim, rank);
  return dim < 0 ? dim + count : dim;
}

Ints inverse_of(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t place = 0; place < std::ssize(permutation); ++place) inverse[permutation[place]] = place;
  return inverse;
}

double number_of(const Argument& argument) {
  if (const auto* flag = std::get_if<bool>(&argument)) return *flag ? 1 : 0;
  if (const auto* integer = std::get_if<int64_t>(&argument)) return static_cast<double>(*integer);
  check(std::holds_alternative<double>(argument), "an argument must be a number");
  return std::get<double>(argument);
}

const TensorType& Traced::type() const {
  check(index_of(id_) < builder_->graph().values.size(), "a tensor argument is missing");
  return builder_->graph()[id_].type;
}

int64_t Traced::size(int64_t dim) const {
  check(rank() > 0, "needs a tensor with at least one dim");
  return shape()[wrap_dim(dim, rank())];
}

Traced Traced::call(std::string_view target, std::vector<Argument> rest) const {
  rest.insert(rest.begin(), id_);
  return builder_->call(target, std::move(rest));
}

Traced Traced::to(DType dtype) const { return call(kCast, {dtype}); }
Traced Traced::widened() const { return is_float(dtype()) && size_of(dtype()) == 2 ? to(DType::kFloat32) : *this; }
Traced Traced::view(Shape shape) const { return call("aten.view.default", {std::move(shape)}); }
Traced Traced::expand(Shape shape) const { return call("aten.expand.default", {std::move(shape)}); }
Traced Traced::permute(Ints dims) const { return call("aten.permute.default", {std::move(dims)}); }
Traced Traced::transpose(int64_t first, int64_t second) const { return call("aten.transpose.int", {first, second}); }
Traced Traced::unsqueeze(int64_t dim) const { return call("aten.unsqueeze.default", {dim}); }
Traced Traced::squeeze(int64_t dim) const { return call("aten.squeeze.dims", {dim}); }
Traced Traced::slice(int64_t dim, int64_t start, int64_t end) const {
  return call("aten.slice.Tensor", {dim, start, end});
}

Traced operator+(Traced left, Argument right) { return left.call("aten.add.Tensor", {std::move(right)}); }
Traced operator-(Traced left, Argument right) { return left.call("aten.sub.Tensor", {std::move(right)}); }
Traced operator*(Traced left, Argument right) { return left.call("aten.mul.Tensor", {std::move(right)}); }
Traced operator/(Traced left, Argument right) { return left.call("aten.div.Tensor", {std::move(right)}); }

Builder::Builder(Graph& graph, uint32_t debug_handle, std::string name)
    : graph_(&graph), debug_handle_(debug_handle), name_(std::move(name)), first_value_(graph.values.size()) {}

ValueIds Builder::call(const Operator& op, std::vector<Argument> arguments) {
  Call call(*this, op, std::move(arguments), false);
  return op.rule(call).ids;
}

Traced Builder::call(std::string_view target, std::vector<Argument> arguments) {
  const Operator* op = find_operator(target);
  check(op != nullptr, "there is no operator {}", target);
  return (*this)[call(*op, std::move(arguments)).front()];
}

bool Builder::decompose(const Node& node) {
  if (node.is_quantized) return false;
  const Checkpoint before(*graph_);
  Call call(*this, *node.op, node.arguments, true);
  node.op->rule(call);
  if (!call.gave_parts_) before.roll_back();
  return call.gave_parts_;
}

ValueIds Builder::append(const Operator& op, std::vector<Argument> arguments, std::vector<TensorType> results) {
  Node node{&op, std::move(arguments), {}, debug_handle_};
  for (TensorType& type : results) node.outputs.push_back(graph_->add_value(next_name(), std::move(type)));
  return graph_->nodes.emplace_back(std::move(node)).outputs;
}

Traced Builder::constant(Tensor tensor) { return (*this)[graph_->add_constant(next_name(), std::move(tensor))]; }

Traced Builder::indices(const Ints& list) {
  return constant({{DType::kInt64, {std::ssize(list)}}, Buffer::copy_of(std::as_bytes(std::span(list)))});
}

Traced Builder::tensor_of(const Argument& operand, DType dtype) {
  if (const auto* id = std::get_if<ValueId>(&operand)) return (*this)[*id].to(dtype);
  Tensor scalar = Tensor::allocate({dtype, {}});
  if (const auto* integer = std::get_if<int64_t>(&operand)) {
    store_as(dtype, scalar.buffer.mutable_data(), 0, *integer);
  } else {
    store_as(dtype, scalar.buffer.mutable_data(), 0, number_of(operand));
  }
  return constant(std::move(scalar));
}

void Builder::name_result(ValueId result) {
  if (index_of(result) >= first_value_ && !(*graph_)[result].constant) (*graph_)[result].name = name_;
}

std::string Builder::next_name() { return name_ + ('.' + std::to_string(++named_)); }

void Checkpoint::roll_back() const {
  graph_->values.resize(values_);
  graph_->nodes.resize(nodes_);
}

Call::Call(Builder& builder, const Operator& op, std::vector<Argument> arguments, bool wants_parts)
    : builder_(&builder), op_(&op), arguments_(std::move(arguments)), wants_parts_(wants_parts) {
  check(arguments_.size() <= op.parameters.size(), "{} has too many arguments", op.name);
  arguments_.reserve(op.parameters.size());
  for (size_t position = 0; position < op.parameters.size(); ++position) {
    const Parameter& parameter = op.parameters[position];
    if (position == arguments_.size()) arguments_.push_back(parameter.default_value.value_or(None{}));
    arguments_[position] = parameter.coerce(std::move(arguments_[position]));
  }
}

void Call::refuse_argument(std::string_view name) { fail("the argument {} is missing or of the wrong type", name); }

bool Call::has(std::string_view name) {
  return op_->has_parameter(name) && !std::holds_alternative<None>((*this)[name]);
}

std::optional<Traced> Call::optional_tensor(std::string_view name) {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

double Call::number(std::string_view name) { return number_of((*this)[name]); }

int64_t Call::dim(std::string_view name, int64_t rank) {
  auto& dim = get<int64_t>(name);
  return dim = wrap_dim(dim, rank);
}

Traced Call::keep(TensorType result) {
  check_shape(result.shape);
  if (element_count(result.shape) == 0) return builder_->constant(Tensor::allocate(std::move(result)));
  return (*builder_)[builder_->append(*op_, arguments_, {std::move(result)}).front()];
}

Traced Call::keep(TensorType result, const std::function<Traced()>& parts) {
  if (!wants_parts_) return keep(std::move(result));
  const std::deque<Node>& nodes = builder_->graph().nodes;
  const size_t first = nodes.size();
  const Traced made = parts();
  gave_parts_ = nodes.size() > first && nodes.back().outputs.front() == made;
  return made;
}

void Call::require(Traced condition, std::string_view otherwise) {
  Graph& graph = builder_->graph();
  const std::string place = builder_->debug_handle_ < graph.origins.size()
                                ? graph.origins[builder_->debug_handle_].describe(builder_->name_)
                                : builder_->name_;
  const ValueId holds = condition.call("aten.all.default");
  graph.checks.push_back({holds, fmt::format("node {}: {}", place, otherwise)});
}

std::string Call::key_with_types() const {
  return key_of(*op_, arguments_, [&](ValueId tensor, std::string& key) {
    const TensorType& type = (*builder_)[tensor].type();
    append_to_key(type.dtype, key);
    append_to_key(type.shape, key);
  });
}

Traced Call::keep_whole(const std::function<Traced()>& decomposition) {
  gave_parts_ = wants_parts_;
  if (wants_parts_) return decomposition();
  CompositeTypes* const known = builder_->composite_types;
  const std::string key = known != nullptr ? key_with_types() : "";
  if (known != nullptr) {
    if (const auto found = known->find(key); found != known->end()) return keep(found->second);
  }
  const Checkpoint before(builder_->graph());
  const int named = builder_->named_;
  const Traced parts = decomposition();
  const std::deque<Node>& nodes = builder_->graph().nodes;
  if (nodes.size() == before.first_new_node() || nodes.back().outputs.front() != parts) return parts;
  TensorType result = parts.type();
  before.roll_back();
  builder_->named_ = named;
  // A decomposition that also rewrites an argument must run for every call.
  if (known != nullptr && key == key_with_types()) known->emplace(key, result);
  return keep(std::move(result));
}

}  // namespace ferrule::core
