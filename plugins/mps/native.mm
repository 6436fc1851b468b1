// The executor on MPSGraph, for macOS 14 and later. Built with ARC. The graph has been checked.
#import <Metal/Metal.h>
#import <MetalPerformanceShadersGraph/MetalPerformanceShadersGraph.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>
#include <numeric>
#include <string>

#include "executors.hpp"

namespace ferrule::mps {
namespace {

using Term = MPSGraphTensor*;

/// A message to nil does nothing, so without this a lack of memory would leave the outputs unwritten.
template <class Object>
Object made(Object object, const char* what) {
  if (object == nil) throw Error(plugin::concatenate("Metal could not make ", what));
  return object;
}

/// There is no default device over ssh, or in a program that does not link CoreGraphics.
id<MTLDevice> find_device() {
  id<MTLDevice> device = MTLCreateSystemDefaultDevice();
  if (device == nil) device = MTLCopyAllDevices().firstObject;
  if (device == nil) throw Error("this system has no Metal device; set mps.executor=portable");
  return device;
}

NSArray<NSNumber*>* list_of(const Ints& numbers) {
  NSMutableArray<NSNumber*>* list = [NSMutableArray array];
  for (const int64_t number : numbers) [list addObject:@(number)];
  return list;
}

/// Most of MPSGraph needs at least one dim.
MPSShape* shape_of(const Ints& shape) { return list_of(shape.empty() ? Ints{1} : shape); }

MPSDataType type_of(const Tensor& tensor) {
  switch (tensor.type) {
    case wire::DataType::Bool: return MPSDataTypeBool;
    case wire::DataType::UInt8: return MPSDataTypeUInt8;
    case wire::DataType::Int8: return MPSDataTypeInt8;
    case wire::DataType::Int16: return MPSDataTypeInt16;
    case wire::DataType::Int32: return MPSDataTypeInt32;
    case wire::DataType::Float16: return MPSDataTypeFloat16;
    case wire::DataType::Float32: break;
  }
  return MPSDataTypeFloat32;
}

/// Makes the calls for one node. Formulas of several calls work in float32, so that they round once.
class NodeCalls {
 public:
  NodeCalls(MPSGraph* mps, NSArray<Term>* inputs, const Ints& input_shape, const Ints& result)
      : mps_(mps), inputs_(inputs), x_(inputs[0]), input_shape_(input_shape), result_(result) {}

  Term run(const wire::KindUnion& kind) const {
    switch (kind.type) {
      case Kind::HardTanh: return clamp(*kind.AsHardTanh());
      case Kind::ReLU: return [mps_ reLUWithTensor:x_ name:nil];
      case Kind::LeakyReLU: return leaky_relu(kind.AsLeakyReLU()->negative_slope);
      case Kind::GELU: return gelu(wide(x_), kind.AsGELU()->approximate);
      case Kind::Softmax: return [mps_ softMaxWithTensor:wide(x_) axis:kind.AsSoftmax()->dim name:nil];
      case Kind::LogSoftmax: return log_softmax(wide(x_), kind.AsLogSoftmax()->dim);
      case Kind::Unary: return unary(kind.AsUnary()->function);
      case Kind::Binary: return binary(kind.AsBinary()->function, x_, inputs_[1]);
      case Kind::Select: return select(x_, inputs_[1], inputs_[2]);
      case Kind::Cast:
      case Kind::Reshape: return x_;  // Every result is cast and reshaped to its tensor.
      case Kind::MatMul: return [mps_ matrixMultiplicationWithPrimaryTensor:x_ secondaryTensor:inputs_[1] name:nil];
      case Kind::Convolution: return convolution(*kind.AsConvolution());
      case Kind::Pool: return pool(*kind.AsPool());
      case Kind::Resize:
        return [mps_ resizeTensor:x_
                             size:list_of({result_[2], result_[3]})
                             mode:kind.AsResize()->bilinear ? MPSGraphResizeBilinear : MPSGraphResizeNearest
                     centerResult:YES
                     alignCorners:kind.AsResize()->align_corners
                           layout:MPSGraphTensorNamedDataLayoutNCHW
                             name:nil];
      case Kind::BatchNorm: return normalize(wide(inputs_[1]), wide(inputs_[2]), 3, kind.AsBatchNorm()->epsilon);
      case Kind::LayerNorm: return layer_norm(*kind.AsLayerNorm());
      case Kind::Reduce: return reduce(*kind.AsReduce());
      case Kind::CumulativeSum:
        return [mps_ cumulativeSumWithTensor:wide(x_) axis:kind.AsCumulativeSum()->dim name:nil];
      case Kind::Broadcast: return [mps_ broadcastTensor:x_ toShape:shape_of(result_) name:nil];
      case Kind::Transpose: return [mps_ transposeTensor:x_ permutation:list_of(kind.AsTranspose()->dims) name:nil];
      case Kind::Slice: return slice(*kind.AsSlice());
      case Kind::Concat: return [mps_ concatTensors:inputs_ dimension:kind.AsConcat()->dim name:nil];
      case Kind::Pad: return pad(*kind.AsPad());
      case Kind::Gather:
        return [mps_ gatherWithUpdatesTensor:x_
                               indicesTensor:inputs_[1]
                                        axis:kind.AsGather()->dim
                             batchDimensions:0
                                        name:nil];
      case Kind::NONE: break;
    }
    throw Error("a node has no kind");
  }

 private:
  using Function = wire::BinaryFunction;

  Term wide(Term x) const {
    return x.dataType == MPSDataTypeFloat16 ? [mps_ castTensor:x toType:MPSDataTypeFloat32 name:nil] : x;
  }
  Term number(Term like, double value) const { return [mps_ constantWithScalar:value dataType:like.dataType]; }
  Term plus(Term x, double y) const { return binary(Function::Add, x, number(x, y)); }
  Term times(Term x, double y) const { return binary(Function::Multiply, x, number(x, y)); }
  Term select(Term condition, Term x, Term y) const {
    return [mps_ selectWithPredicateTensor:condition truePredicateTensor:x falsePredicateTensor:y name:nil];
  }

  Term clamp(const wire::HardTanhT& given) const {
    return [mps_ clampWithTensor:x_
                  minValueTensor:number(x_, given.min_value)
                  maxValueTensor:number(x_, given.max_value)
                            name:nil];
  }

  /// MPSGraph's own is max(x, slope * x), which is wrong for a slope above 1.
  Term leaky_relu(double slope) const {
    return select(binary(Function::Greater, x_, number(x_, 0)), wide(x_), times(wide(x_), slope));
  }

  Term gelu(Term x, wire::Approximation form) const {
    Term gate = [mps_ erfWithTensor:times(x, 1 / std::numbers::sqrt2) name:nil];
    if (form == wire::Approximation::tanh) {
      Term cubic = binary(Function::Multiply, x, plus(times([mps_ squareWithTensor:x name:nil], 0.044715), 1));
      gate = [mps_ tanhWithTensor:times(cubic, std::sqrt(2 / std::numbers::pi)) name:nil];
    }
    return binary(Function::Multiply, times(x, 0.5), plus(gate, 1));
  }

  /// Not the logarithm of a softmax, which would underflow.
  Term log_softmax(Term x, NSInteger dim) const {
    Term shifted = binary(Function::Subtract, x, [mps_ reductionMaximumWithTensor:x axis:dim name:nil]);
    Term total = [mps_ reductionSumWithTensor:[mps_ exponentWithTensor:shifted name:nil] axis:dim name:nil];
    return binary(Function::Subtract, shifted, [mps_ logarithmWithTensor:total name:nil]);
  }

  Term unary(wire::UnaryFunction function) const {
    using Unary = wire::UnaryFunction;
    switch (function) {
      case Unary::Absolute: return [mps_ absoluteWithTensor:x_ name:nil];
      case Unary::Negative: return [mps_ negativeWithTensor:x_ name:nil];
      case Unary::Not: return [mps_ notWithTensor:x_ name:nil];
      case Unary::Ceil: return [mps_ ceilWithTensor:x_ name:nil];
      case Unary::Floor: return [mps_ floorWithTensor:x_ name:nil];
      case Unary::Round: return [mps_ rintWithTensor:x_ name:nil];
      case Unary::Truncate: return [mps_ truncateWithTensor:x_ name:nil];
      case Unary::Cos: return [mps_ cosWithTensor:x_ name:nil];
      case Unary::Sin: return [mps_ sinWithTensor:x_ name:nil];
      case Unary::Erf: return [mps_ erfWithTensor:x_ name:nil];
      case Unary::Exp: return [mps_ exponentWithTensor:x_ name:nil];
      case Unary::Expm1: return plus([mps_ exponentWithTensor:wide(x_) name:nil], -1);
      case Unary::Log: return [mps_ logarithmWithTensor:x_ name:nil];
      case Unary::Log1p: return [mps_ logarithmWithTensor:plus(wide(x_), 1) name:nil];
      case Unary::Sqrt: return [mps_ squareRootWithTensor:x_ name:nil];
      case Unary::Rsqrt: return [mps_ reciprocalWithTensor:[mps_ squareRootWithTensor:wide(x_) name:nil] name:nil];
      case Unary::Reciprocal: return [mps_ reciprocalWithTensor:x_ name:nil];
      case Unary::Sigmoid: return [mps_ sigmoidWithTensor:x_ name:nil];
      case Unary::Tanh: return [mps_ tanhWithTensor:x_ name:nil];
    }
    throw Error("a function is unknown");
  }

  Term binary(Function function, Term x, Term y) const {
    switch (function) {
      case Function::Add: return [mps_ additionWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Subtract: return [mps_ subtractionWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Multiply: return [mps_ multiplicationWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Maximum: return [mps_ maximumWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Minimum: return [mps_ minimumWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Divide: return [mps_ divisionWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Power: return [mps_ powerWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Equal: return [mps_ equalWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::NotEqual: return [mps_ notEqualWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Greater: return [mps_ greaterThanWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::GreaterEqual: return [mps_ greaterThanOrEqualToWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Less: return [mps_ lessThanWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::LessEqual: return [mps_ lessThanOrEqualToWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::And: return [mps_ logicalANDWithPrimaryTensor:x secondaryTensor:y name:nil];
      case Function::Or: return [mps_ logicalORWithPrimaryTensor:x secondaryTensor:y name:nil];
    }
    throw Error("a function is unknown");
  }

  Term convolution(const wire::ConvolutionT& given) const {
    auto* window = [MPSGraphConvolution2DOpDescriptor descriptorWithStrideInX:given.stride[1]
                                                                    strideInY:given.stride[0]
                                                              dilationRateInX:given.dilation[1]
                                                              dilationRateInY:given.dilation[0]
                                                                       groups:given.groups
                                                                  paddingLeft:given.padding[1]
                                                                 paddingRight:given.padding[1]
                                                                   paddingTop:given.padding[0]
                                                                paddingBottom:given.padding[0]
                                                                 paddingStyle:MPSGraphPaddingStyleExplicit
                                                                   dataLayout:MPSGraphTensorNamedDataLayoutNCHW
                                                                weightsLayout:MPSGraphTensorNamedDataLayoutOIHW];
    Term sums = given.transposed
                    ? [mps_ convolutionTranspose2DWithSourceTensor:x_
                                                     weightsTensor:inputs_[1]
                                                       outputShape:shape_of(result_)
                                                        descriptor:window
                                                              name:nil]
                    : [mps_ convolution2DWithSourceTensor:x_ weightsTensor:inputs_[1] descriptor:window name:nil];
    if (inputs_.count == 2) return sums;
    return binary(Function::Add, sums, [mps_ reshapeTensor:inputs_[2] withShape:list_of({result_[1], 1, 1}) name:nil]);
  }

  Term pool(const wire::PoolT& given) const {
    const auto after = [&](size_t axis) {
      const int64_t covered =
          (result_[axis + 2] - 1) * given.stride[axis] + (given.kernel[axis] - 1) * given.dilation[axis] + 1;
      return std::max<int64_t>(covered - given.padding[axis] - input_shape_[axis + 2], 0);
    };
    auto* window = [MPSGraphPooling2DOpDescriptor descriptorWithKernelWidth:given.kernel[1]
                                                               kernelHeight:given.kernel[0]
                                                                  strideInX:given.stride[1]
                                                                  strideInY:given.stride[0]
                                                            dilationRateInX:given.dilation[1]
                                                            dilationRateInY:given.dilation[0]
                                                                paddingLeft:given.padding[1]
                                                               paddingRight:after(1)
                                                                 paddingTop:given.padding[0]
                                                              paddingBottom:after(0)
                                                               paddingStyle:MPSGraphPaddingStyleExplicit
                                                                 dataLayout:MPSGraphTensorNamedDataLayoutNCHW];
    return given.maximum ? [mps_ maxPooling2DWithSourceTensor:x_ descriptor:window name:nil]
                         : [mps_ avgPooling2DWithSourceTensor:x_ descriptor:window name:nil];
  }

  /// The weight and the bias are the inputs from `first` on.
  Term normalize(Term mean, Term variance, NSUInteger first, float epsilon) const {
    return [mps_ normalizationWithTensor:wide(x_)
                              meanTensor:mean
                          varianceTensor:variance
                             gammaTensor:wide(inputs_[first])
                              betaTensor:wide(inputs_[first + 1])
                                 epsilon:epsilon
                                    name:nil];
  }

  Term layer_norm(const wire::LayerNormT& given) const {
    Ints dims(result_.size() - given.first_dim);
    std::iota(dims.begin(), dims.end(), given.first_dim);
    Term mean = [mps_ meanOfTensor:wide(x_) axes:list_of(dims) name:nil];
    return normalize(mean, [mps_ varianceOfTensor:wide(x_) meanTensor:mean axes:list_of(dims) name:nil], 1,
                     given.epsilon);
  }

  Term reduce(const wire::ReduceT& given) const {
    NSArray<NSNumber*>* dims = list_of(given.dims);
    switch (given.function) {
      case wire::Reduction::Sum: return [mps_ reductionSumWithTensor:wide(x_) axes:dims name:nil];
      case wire::Reduction::Mean: return [mps_ meanOfTensor:wide(x_) axes:dims name:nil];
      case wire::Reduction::Maximum: return [mps_ reductionMaximumWithTensor:x_ axes:dims name:nil];
      case wire::Reduction::Minimum: return [mps_ reductionMinimumWithTensor:x_ axes:dims name:nil];
      case wire::Reduction::ArgMaximum: return [mps_ reductionArgMaximumWithTensor:x_ axis:given.dims[0] name:nil];
      case wire::Reduction::ArgMinimum: return [mps_ reductionArgMinimumWithTensor:x_ axis:given.dims[0] name:nil];
    }
    throw Error("a reduction is unknown");
  }

  Term slice(const wire::SliceT& given) const {
    Ints starts(result_.size(), 0);
    Ints ends = input_shape_;
    Ints steps(result_.size(), 1);
    starts[given.dim] = given.start;
    ends[given.dim] = given.start + (result_[given.dim] - 1) * given.step + 1;
    steps[given.dim] = given.step;
    return [mps_ sliceTensor:x_ starts:list_of(starts) ends:list_of(ends) strides:list_of(steps) name:nil];
  }

  Term pad(const wire::PadT& given) const {
    Ints after = result_;
    for (size_t dim = 0; dim < after.size(); ++dim) after[dim] -= input_shape_[dim] + given.before[dim];
    return [mps_ padTensor:x_
           withPaddingMode:MPSGraphPaddingModeConstant
               leftPadding:list_of(given.before)
              rightPadding:list_of(after)
             constantValue:given.value
                      name:nil];
  }

  MPSGraph* mps_;
  NSArray<Term>* inputs_;
  Term x_;
  const Ints& input_shape_;
  const Ints& result_;
};

/// One graph for all runners, which take turns.
class NativeGraph {
 public:
  explicit NativeGraph(const LoadedGraph& loaded) {
    id<MTLDevice> device = find_device();
    device_ = made([MPSGraphDevice deviceWithMTLDevice:device], "a device");
    queue_ = made([device newCommandQueue], "a queue");

    const Graph& graph = loaded.graph;
    std::vector<Term> terms(graph.tensors.size());
    for (size_t index = 0; index < terms.size(); ++index) {
      const Tensor& tensor = *graph.tensors[index];
      if (loaded.constants[index] == nullptr) continue;
      NSData* bytes =
          made([NSData dataWithBytes:loaded.constants[index] length:byte_count(tensor)], "a copy of a weight");
      terms[index] =
          made([mps_ constantWithData:bytes shape:shape_of(tensor.shape) dataType:type_of(tensor)], "a constant");
    }
    for (const TensorId input : graph.inputs) {
      const Tensor& tensor = *graph.tensors[input];
      terms[input] =
          made([mps_ placeholderWithShape:shape_of(tensor.shape) dataType:type_of(tensor) name:nil], "an input");
      inputs_.push_back({terms[input], byte_count(tensor)});
    }
    for (const auto& node : graph.nodes) {
      NSMutableArray<Term>* inputs = [NSMutableArray array];
      for (const TensorId input : node->inputs) [inputs addObject:terms[input]];
      const Ints& shape = graph.tensors[node->inputs[0]]->shape;
      const Tensor& result = *graph.tensors[node->output];
      Term term = made(NodeCalls(mps_, inputs, shape, result.shape).run(node->kind), "a node");
      if (term.dataType != type_of(result)) term = [mps_ castTensor:term toType:type_of(result) name:nil];
      terms[node->output] = made([mps_ reshapeTensor:term withShape:shape_of(result.shape) name:nil], "a node");
      if (const wire::GatherT* gather = node->kind.AsGather()) watch_indices(inputs[1], shape[gather->dim]);
    }
    for (const TensorId output : graph.outputs) {
      outputs_.push_back(made([mps_ identityWithTensor:terms[output] name:nil], "an output"));
      [targets_ addObject:outputs_.back()];
    }
  }

  void run(const plugin::Call& call) {
    const std::scoped_lock lock(mutex_);
    NSMutableDictionary<Term, MPSGraphTensorData*>* feeds = [NSMutableDictionary dictionary];
    for (size_t index = 0; index < inputs_.size(); ++index) {
      Term input = inputs_[index].term;
      NSData* bytes = made([NSData dataWithBytes:call.input(index) length:inputs_[index].size], "a copy of an input");
      feeds[input] = made([[MPSGraphTensorData alloc] initWithDevice:device_
                                                                data:bytes
                                                               shape:input.shape
                                                            dataType:input.dataType],
                          "a buffer for an input");
    }
    MPSGraphTensorDataDictionary* results = execute(feeds);
    const auto read = [&](Term term, void* bytes) {
      [made([results[term] mpsndarray], "a result") readBytes:bytes strideBytes:nullptr];
    };
    for (const Bound& bound : bounds_) {
      int32_t index = 0;
      read(bound.extreme, &index);
      if (index < 0 || index >= bound.size)
        throw Error(plugin::concatenate("index ", index, " is out of range for a size of ", bound.size));
    }
    for (size_t index = 0; index < outputs_.size(); ++index) read(outputs_[index], call.output(index));
  }

 private:
  struct Input {
    Term term;
    size_t size;
  };

  struct Bound {
    Term extreme;
    int64_t size;
  };

  MPSGraphTensorDataDictionary* execute(MPSGraphTensorDataDictionary* feeds) {
    MPSGraphCompilationDescriptor* compilation = made([MPSGraphCompilationDescriptor new], "its settings");
    // The next level may move work to the Neural Engine, which computes in float16.
    compilation.optimizationLevel = MPSGraphOptimizationLevel0;
    MPSGraphExecutionDescriptor* execution = made([MPSGraphExecutionDescriptor new], "its settings");
    execution.compilationDescriptor = compilation;
    execution.waitUntilCompleted = YES;
    __block NSError* failure = nil;
    execution.completionHandler = ^(MPSGraphTensorDataDictionary* /*results*/, NSError* error) {
      failure = error;
    };
    MPSGraphTensorDataDictionary* results = [mps_ runAsyncWithMTLCommandQueue:queue_
                                                                        feeds:feeds
                                                                targetTensors:targets_
                                                             targetOperations:nil
                                                          executionDescriptor:execution];
    if (failure != nil) throw Error(std::string("the GPU failed: ") + failure.localizedDescription.UTF8String);
    return results;
  }

  /// MPSGraph's gather reports no index that is out of range.
  void watch_indices(Term indices, int64_t size) {
    bounds_.push_back({[mps_ reductionMinimumWithTensor:indices axis:0 name:nil], size});
    [targets_ addObject:bounds_.back().extreme];
    bounds_.push_back({[mps_ reductionMaximumWithTensor:indices axis:0 name:nil], size});
    [targets_ addObject:bounds_.back().extreme];
  }

  MPSGraph* mps_ = made([MPSGraph new], "a graph");
  NSMutableArray<Term>* targets_ = [NSMutableArray array];
  MPSGraphDevice* device_;
  id<MTLCommandQueue> queue_;
  std::vector<Input> inputs_;
  std::vector<Term> outputs_;
  std::vector<Bound> bounds_;
  std::mutex mutex_;
};

}  // namespace

plugin::Executable run_natively(const LoadedGraph& loaded) {
  @autoreleasepool {
    return plugin::Executable::of([graph = std::make_shared<NativeGraph>(loaded)](const plugin::Call& call) {
      @autoreleasepool {
        graph->run(call);
      }
    });
  }
}

}  // namespace ferrule::mps
