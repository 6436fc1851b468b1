// The one place that knows XNNPACK's versions. The build defines a macro for each function that not all of them have.
#pragma once

#include <pthreadpool.h>

#include <memory>
#include <span>
#include <vector>

#include "format/graph.hpp"

struct xnn_runtime;

namespace ferrule::xnnpack {

/// Whether the library is from late 2024 on. Those have more kinds of node, fully connected layers with a scale for
/// each channel or with run-time weights, and one call for all element-wise nodes.
#ifdef HAS_XNN_DEFINE_UNARY
inline constexpr bool kIsRecent = true;
#else
inline constexpr bool kIsRecent = false;
#endif

bool library_has(Kind kind, bool is_recent = kIsRecent);

/// A graph with its weights packed and its memory planned, for one runner.
class Runtime {
 public:
  /// Every constant must have its data, which must outlive this. The pool may be null.
  Runtime(const Graph& graph, pthreadpool_t pool);

  /// Takes the buffers of the inputs, then those of the outputs.
  void run(std::span<void* const> buffers);

 private:
  std::unique_ptr<xnn_runtime, void (*)(xnn_runtime*)> runtime_;
  std::vector<void*> bound_;
};

}  // namespace ferrule::xnnpack
