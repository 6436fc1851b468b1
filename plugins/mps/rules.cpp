// What each kind of node needs of its tensors. MPSGraph ends the process on a wrong shape, so nothing else may reach
// it.
#include <algorithm>

#include "graph.hpp"

namespace ferrule::mps {
namespace {

constexpr int64_t kLargestWindow = 65535;

void check(bool holds, const char* broken) {
  if (!holds) throw Error(broken);
}

bool broadcasts_to(const Ints& shape, const Ints& result) {
  return shape.size() <= result.size() &&
         std::equal(shape.rbegin(), shape.rend(), result.rbegin(),
                    [](int64_t size, int64_t whole) { return size == 1 || size == whole; });
}

class Checker {
 public:
  Checker(const Graph& graph, const Operation& operation)
      : graph_(graph),
        operation_(operation),
        kind_(operation.kind),
        result_(graph.tensors[operation.output]->shape),
        dtype_(dtype_of(*graph.tensors[operation.output])) {}

  void run() const {
    check(kind_.value != nullptr && !operation_.inputs.empty(), "a node has no kind or no input");
    switch (kind_.type) {
      case Kind::HardTanh:
        check(kind_.AsHardTanh()->min_value <= kind_.AsHardTanh()->max_value, "the bounds are out of order");
        return elementwise(1, kMpsNumbers);
      case Kind::ReLU: return elementwise(1, kMpsNumbers);
      case Kind::LeakyReLU:
      case Kind::GELU: return elementwise(1, kMpsFloats);
      case Kind::Softmax: return softmax(kind_.AsSoftmax()->dim, kind_.AsSoftmax()->half_to_float);
      case Kind::LogSoftmax: return softmax(kind_.AsLogSoftmax()->dim, kind_.AsLogSoftmax()->half_to_float);
      case Kind::Unary: return unary(kind_.AsUnary()->function);
      case Kind::Binary: return binary(kind_.AsBinary()->function);
      case Kind::Select:
        check(operation_.inputs.size() == 3 && dtype(0) == DType::kBool && dtype(1) == dtype_ && dtype(2) == dtype_,
              "the types do not fit");
        return broadcast();
      case Kind::Cast: return check(operation_.inputs.size() == 1 && shape(0) == result_, "a cast changes the shape");
      case Kind::MatMul:
        operands(2, kMpsFloats);
        return check(shape(0).size() == 3 && shape(1).size() == 3 && shape(0)[0] == shape(1)[0] &&
                         shape(0)[2] == shape(1)[1] && result_ == Ints{shape(0)[0], shape(0)[1], shape(1)[2]},
                     "the matrices do not fit");
      case Kind::Convolution: return convolution(*kind_.AsConvolution());
      case Kind::Pool: return pool(*kind_.AsPool());
      case Kind::Resize: operands(1, kMpsFloats); return images(true);
      case Kind::LayerNorm: dim(kind_.AsLayerNorm()->first_dim); [[fallthrough]];
      case Kind::BatchNorm:
        elementwise(kind_.type == Kind::BatchNorm ? 5 : 3, kMpsFloats);
        return check(shape(0) == result_, "a norm changes the shape");
      case Kind::Reduce: return reduce(*kind_.AsReduce());
      case Kind::CumulativeSum: dim(kind_.AsCumulativeSum()->dim); return elementwise(1, kMpsNumbers);
      default: return movement();
    }
  }

 private:
  const Ints& shape(size_t index) const { return graph_.tensors[operation_.inputs[index]]->shape; }
  DType dtype(size_t index) const { return dtype_of(*graph_.tensors[operation_.inputs[index]]); }

  int64_t dim(int64_t given) const {
    check(given >= 0 && given < std::ssize(shape(0)) && shape(0).size() == result_.size(), "a dim is out of range");
    return given;
  }

  void inputs(size_t count, DTypeSet allowed) const {
    check(operation_.inputs.size() == count, "a node has the wrong number of inputs");
    for (size_t index = 0; index < count; ++index)
      check(allowed.contains(dtype(index)) && dtype(index) == dtype(0), "the types do not fit");
  }

  /// The inputs and the result have one type.
  void operands(size_t count, DTypeSet allowed) const {
    inputs(count, allowed);
    check(dtype(0) == dtype_, "the result has the wrong type");
  }

  void broadcast() const {
    Ints whole;
    for (size_t index = 0; index < operation_.inputs.size(); ++index) {
      const Ints& part = shape(index);
      check(broadcasts_to(part, result_), "the shapes do not broadcast");
      if (part.size() > whole.size()) whole.insert(whole.begin(), part.size() - whole.size(), 1);
      std::transform(part.rbegin(), part.rend(), whole.rbegin(), whole.rbegin(),
                     [](int64_t x, int64_t y) { return std::max(x, y); });
    }
    check(whole == result_, "the result has the wrong shape");
  }

  void elementwise(size_t count, DTypeSet allowed) const {
    operands(count, allowed);
    broadcast();
  }

  void softmax(int64_t along, bool half_to_float) const {
    inputs(1, half_to_float ? DTypeSet{DType::kFloat16} : kMpsFloats);
    dim(along);
    check(shape(0) == result_ && dtype_ == (half_to_float ? DType::kFloat32 : dtype(0)),
          "the result has the wrong type");
  }

  void unary(wire::UnaryFunction function) const {
    using enum wire::UnaryFunction;
    check(function >= MIN && function <= MAX, "a function is unknown");
    elementwise(1, function == Not ? DTypeSet{DType::kBool} : function < Not ? kMpsNumbers : kMpsFloats);
  }

  void binary(wire::BinaryFunction function) const {
    using enum wire::BinaryFunction;
    check(function >= MIN && function <= MAX, "a function is unknown");
    if (function < Equal) return elementwise(2, function < Divide ? kMpsNumbers : kMpsFloats);
    inputs(2, function < And ? kMpsNumbers : DTypeSet{DType::kBool});
    check(dtype_ == DType::kBool, "the result has the wrong type");
    broadcast();
  }

  void images(bool keeps_channels) const {
    check(shape(0).size() == 4 && result_.size() == 4 && shape(0)[0] == result_[0] &&
              (!keeps_channels || shape(0)[1] == result_[1]),
          "it takes only batches of 2-D images");
  }

  static void window(const Ints& list, int64_t lowest) {
    check(list.size() == 2 && std::ranges::min(list) >= lowest && std::ranges::max(list) <= kLargestWindow,
          "a window, stride, dilation or padding is out of range");
  }

  void convolution(const wire::ConvolutionT& given) const {
    operands(std::clamp<size_t>(operation_.inputs.size(), 2, 3), kMpsFloats);
    images(false);
    window(given.stride, 1);
    window(given.dilation, 1);
    window(given.padding, 0);
    // A transposed convolution is the forward one's gradient, with the two images exchanged.
    const Ints& from = given.transposed ? result_ : shape(0);
    const Ints& to = given.transposed ? shape(0) : result_;
    const Ints& weight = shape(1);
    check(weight.size() == 4 && given.groups > 0 && given.groups <= to[1] && to[1] == weight[0] &&
              to[1] % given.groups == 0 && from[1] == weight[1] * given.groups,
          "the weight does not fit");
    check(operation_.inputs.size() == 2 || shape(2) == Ints{result_[1]}, "the bias does not fit");
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t room = from[axis + 2] + 2 * given.padding[axis] - (weight[axis + 2] - 1) * given.dilation[axis] - 1;
      check(room >= 0 && to[axis + 2] == room / given.stride[axis] + 1,
            "the sizes of the two images do not fit the stride");
    }
  }

  void pool(const wire::PoolT& given) const {
    operands(1, kMpsFloats);
    images(true);
    for (const Ints* list : {&given.kernel, &given.stride, &given.dilation}) window(*list, 1);
    window(given.padding, 0);
    check(given.maximum || given.dilation == Ints{1, 1}, "an average has no dilation");
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t last_start = (result_[axis + 2] - 1) * given.stride[axis] - given.padding[axis];
      check(given.padding[axis] < given.kernel[axis] && last_start < shape(0)[axis + 2],
            "a window lies wholly in the padding");
      const int64_t reach = (given.kernel[axis] - 1) * given.dilation[axis] + 1;
      check(last_start + given.stride[axis] + reach > shape(0)[axis + 2], "the result is too small");
    }
  }

  void reduce(const wire::ReduceT& given) const {
    using enum wire::Reduction;
    const bool is_index = given.function >= ArgMaximum;
    check(
        given.function >= MIN && given.function <= MAX && !given.dims.empty() && (!is_index || given.dims.size() == 1),
        "a reduction is unknown");
    inputs(1, given.function == Mean ? kMpsFloats : kMpsNumbers);
    Ints reduced = shape(0);
    for (const int64_t along : given.dims) reduced[dim(along)] = 1;
    check(reduced == result_ && dtype_ == (is_index ? DType::kInt32 : dtype(0)), "the result has the wrong type");
  }

  /// The result with the input's size in one dim must be the input's shape.
  void differs_only_in(int64_t along, size_t index) const {
    Ints other = shape(index);
    check(other.size() == result_.size(), "the ranks differ");
    dim(along);
    other[along] = result_[along];
    check(other == result_, "the shapes differ off the dim");
  }

  void movement() const {
    if (const wire::GatherT* gather = kind_.AsGather()) {
      differs_only_in(gather->dim, 0);
      return check(operation_.inputs.size() == 2 && dtype(0) == dtype_ && dtype(1) == DType::kInt32 &&
                       shape(1) == Ints{result_[gather->dim]},
                   "the indices do not fit");
    }
    operands(kind_.type == Kind::Concat ? operation_.inputs.size() : 1, kMpsDTypes);
    const Ints& input = shape(0);
    if (kind_.type == Kind::Reshape) {
      check(element_count(input) == element_count(result_), "the new shape has another size");
    } else if (kind_.type == Kind::Broadcast) {
      check(broadcasts_to(input, result_), "the shapes do not broadcast");
    } else if (const wire::TransposeT* transpose = kind_.AsTranspose()) {
      for (const int64_t along : transpose->dims) dim(along);
      const DimOrder order(transpose->dims.begin(), transpose->dims.end());
      check(is_dim_order(order, input.size()) && shape_in_order(input, order) == result_, "the dims do not fit");
    } else if (const wire::SliceT* slice = kind_.AsSlice()) {
      differs_only_in(slice->dim, 0);
      const int64_t size = input[slice->dim];
      check(slice->start >= 0 && slice->start < size && slice->step > 0 && slice->step <= size &&
                slice->start + (result_[slice->dim] - 1) * slice->step < size,
            "the slice does not lie inside");
    } else if (const wire::ConcatT* concat = kind_.AsConcat()) {
      int64_t total = 0;
      for (size_t index = 0; index < operation_.inputs.size(); ++index) {
        differs_only_in(concat->dim, index);
        total += shape(index)[concat->dim];
      }
      check(total == result_[concat->dim], "the parts do not add up");
    } else {
      const wire::PadT* pad = kind_.AsPad();
      check(pad != nullptr && pad->before.size() == input.size() && result_.size() == input.size(),
            "a node is unknown");
      for (size_t along = 0; along < input.size(); ++along)
        check(pad->before[along] >= 0 && pad->before[along] <= result_[along] - input[along],
              "the padding does not fit");
    }
  }

  const Graph& graph_;
  const Operation& operation_;
  const wire::KindUnion& kind_;
  const Ints& result_;
  DType dtype_;
};

}  // namespace

void check_tensor(const Tensor& tensor) {
  check(is_dtype(static_cast<int64_t>(tensor.type)) && kMpsDTypes.contains(dtype_of(tensor)),
        "a tensor has an unknown type");
  check(tensor.shape.size() <= FERRULE_MAX_RANK, "a tensor has too many dims");
  double count = 1;
  for (const int64_t size : tensor.shape) {
    check(size > 0, "MPSGraph takes no empty tensors");
    count *= static_cast<double>(size);
  }
  check(count <= INT32_MAX, "MPSGraph takes no tensor of 2^31 elements");
}

void check_operation(const Graph& graph, const Operation& operation) { Checker(graph, operation).run(); }

}  // namespace ferrule::mps
