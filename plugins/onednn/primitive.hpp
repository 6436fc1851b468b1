// oneDNN's primitives, each on one thread. All differences between oneDNN 2 and 3 are kept in this file's source.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/dim_order.hpp"
#include "ferrule/dtype.hpp"

namespace ferrule::onednn {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;

/// Where elements lie in a buffer.
struct View {
  static View dense(const Dims& shape, const DimOrder& order, DType dtype = DType::kFloat32) {
    return {shape, strides_of(shape, order), dtype};
  }

  Layout layout() const;
  int64_t count() const;
  size_t byte_offset() const { return offset * size_of(dtype); }

  Dims shape;
  Dims strides;
  DType dtype = DType::kFloat32;
  int64_t offset = 0;
};

struct Window {
  Dims strides;
  Dims gaps;  ///< oneDNN's dilation, which is PyTorch's less one
  Dims padding_before;
  Dims padding_after;
};

struct Problem {
  enum class Kind : uint8_t { kConvolution, kTransposedConvolution, kMatrixProduct };

  Kind kind;
  View input;
  View weight;
  View output;
  Window window{};
};

/// The kernel that oneDNN has for the problem, which may add to what the output holds. Throws plugin::Declined if it
/// has no fast one.
dnnl::primitive_desc describe(const Problem& problem, const Layout& bias, bool adds_to_output);
dnnl::primitive make_primitive(const dnnl::primitive_desc& description);

/// Tells any two layouts apart.
std::string fingerprint(const Layout& layout);

/// A primitive with memory objects of its own, so that each runner can point them at its buffers.
class Invocation {
 public:
  Invocation(dnnl::primitive primitive, const std::vector<std::pair<int, Layout>>& arguments);
  static Invocation of_reorder(const Layout& from, const Layout& to);

  /// One buffer for each argument, absent ones included. Goes through the C API, as the C++ one allocates.
  void operator()(std::initializer_list<const void*> buffers);

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

}  // namespace ferrule::onednn
