// The tensors of an XNNPACK payload, as values of a graph.
#pragma once

#include <map>
#include <optional>

#include "core/formats/pte/method_values.hpp"
#include "xnnpack_generated.h"

namespace ferrule::core::pte {

namespace xnn = ferrule::xnnpack::wire;

/// XNNPACK knows only the order in memory, which here is `tensor.permute(order)`. So a transpose only changes the
/// order, and a network that the payload has as channels-last comes out as PyTorch wrote it.
struct Arranged {
  static Arranged plain(Traced tensor) { return {tensor, contiguous_order(tensor.shape().size())}; }

  /// The tensor that has the same memory in that order.
  Traced in(const DimOrder& wanted) const;
  Traced as_in_memory() const { return in(contiguous_order(order.size())); }

  Traced tensor;
  DimOrder order;
};

class XnnpackValues {
 public:
  /// Verifies the payload, and reads its inputs from among the arguments of the delegate's call.
  XnnpackValues(Buffer payload, const Indices& arguments, MethodValues& method);

  const xnn::Graph& graph() const { return *graph_; }
  size_t rank_of(uint32_t id) const { return flatbuffers::VectorLength(record_of(id).tensor->shape()); }

  /// As it is stored, which may be integers.
  Arranged stored(uint32_t id);
  /// The real numbers, in their own order or in this one.
  Arranged real(uint32_t id);
  Traced real(uint32_t id, const DimOrder& order);
  /// True if the integers of both stand for the same numbers, or if both are floats.
  bool are_alike(uint32_t one, uint32_t other) const;

  void define_stored(uint32_t id, Arranged value);
  /// Quantizes the numbers if the tensor is of integers.
  void define(uint32_t id, Arranged real);

  void write_outputs();

 private:
  struct Record {
    const xnn::Tensor* tensor;
    const xnn::QuantizedTensor* quantized;  ///< or null
  };

  const Record& record_of(uint32_t id) const;
  Index argument_for(const xnn::Tensor& tensor) const;
  Traced constant(uint32_t index, const TensorType& type);
  Traced stored_constant(const xnn::Tensor& tensor);
  template <class Scaling>
  Traced scales_of(const Scaling& scaling, DType dtype, int64_t count);
  Traced dequantized(const Record& record, const Arranged& integers);

  Buffer payload_;
  Buffer constants_;
  const xnn::Graph* graph_ = nullptr;
  Indices arguments_;
  MethodValues* method_;
  std::map<uint32_t, Record> records_;
  std::map<uint32_t, Arranged> values_;
};

}  // namespace ferrule::core::pte
