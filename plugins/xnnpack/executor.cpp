#include "executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>

#include "format/payload.hpp"
#include "library.hpp"
#include "weights.hpp"

namespace ferrule::xnnpack {
namespace {

/// Waking the workers takes about as long as this much arithmetic on one thread.
bool is_worth_threads(const Graph& graph) {
  constexpr double kLeastProducts = 4e6;
  constexpr double kProductsPerElement = 8;
  double products = 0;
  for (const Operation& operation : graph.operations) {
    const auto count = [&](TensorId id) {
      return static_cast<double>(graph.tensors[id].byte_count()) /
             static_cast<double>(size_of(graph.tensors[id].type.dtype));
    };
    const bool is_layer = layout_of(operation.kind) == Layout::kConvolution || operation.kind == Kind::FullyConnected ||
                          operation.kind == Kind::BatchProduct;
    const double depth =
        is_layer ? count(operation.inputs[1]) / static_cast<double>(graph.tensors[operation.output].shape.back()) : 0;
    products += count(operation.output) * depth +
                std::max(count(operation.output), count(operation.inputs[0])) * kProductsPerElement;
  }
  return products >= kLeastProducts;
}

/// The host's threads spin for a while after their last work, which would take the cores from XNNPACK's. So they are
/// given a task that sleeps until the work is done. Whichever starts first does the work, so none waits for ever.
template <class Work>
void while_host_threads_sleep(plugin::Host host, const Work& work) {
  std::atomic_flag is_taken;
  std::atomic_flag is_done;
  std::exception_ptr failure;
  host.parallel_for(host.thread_count(), 1, [&](int64_t, int64_t) {
    if (is_taken.test_and_set()) return is_done.wait(false);
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    is_done.test_and_set();
    is_done.notify_all();
  });
  if (failure) std::rethrow_exception(failure);
}

/// What one runner has.
struct Context {
  Context(const Graph& graph, pthreadpool_t pool) : pool(pool), runtime(graph, pool) {}

  pthreadpool_t pool;
  Runtime runtime;
  std::vector<void*> buffers;
  CrowdWatch crowd;
  std::optional<Runtime> alone;  ///< without the pool, made when the machine is first found crowded
};

struct Loaded {
  Graph graph;
  std::shared_ptr<Threads> threads;  ///< null for a small graph
  std::mutex mutex{};
  std::shared_ptr<Context> spare{};  ///< made to see that the library takes the graph, and kept for the first runner

  pthreadpool_t pool() const { return threads ? threads->pool() : nullptr; }

  std::shared_ptr<Context> make_context() {
    const std::scoped_lock lock(mutex);
    return spare ? std::exchange(spare, nullptr) : std::make_shared<Context>(graph, pool());
  }
};

/// Throws for what only a newer library can run.
void check_library(const Graph& graph) {
  for (const Operation& operation : graph.operations) {
    const Tensor& filter = graph.tensors[operation.inputs[operation.kind == Kind::FullyConnected ? 1 : 0]];
    const bool is_recent_layer = operation.kind == Kind::FullyConnected && (filter.type.dim || !filter.is_constant());
    if (!library_has(operation.kind) || (is_recent_layer && !kIsRecent))
      throw plugin::Incompatible(
          fmt::format("the payload's {} needs a newer XNNPACK", wire::EnumNameKind(operation.kind)));
  }
}

}  // namespace

plugin::Executable load(plugin::Host host, const std::shared_ptr<Threads>& threads, const plugin::Partition& partition,
                        const plugin::Payload& payload) {
  check_version(payload, kPayloadVersion, "xnnpack");
  const auto loaded = std::make_shared<Loaded>();
  loaded->graph = read_payload(payload.bytes);
  if (is_worth_threads(loaded->graph)) loaded->threads = threads;
  check_border(partition, loaded->graph.inputs, loaded->graph.outputs, [&](TensorId id, plugin::Value value) {
    const Tensor& tensor = loaded->graph.tensors[id];
    return tensor.type.dtype == value.dtype() && tensor.byte_count() == value.byte_count();
  });
  check_library(loaded->graph);
  for (const Tensor& tensor : loaded->graph.tensors) host.check_memory(tensor.byte_count());
  resolve_keys(host, partition, loaded->graph);
  loaded->spare = loaded->make_context();

  return {[host, loaded] {
    return [host, loaded, context = loaded->make_context()](const plugin::Call& call) mutable {
      const Graph& graph = loaded->graph;
      if (pthreadpool_t pool = loaded->pool(); pool != context->pool) context = std::make_shared<Context>(graph, pool);
      std::vector<void*>& buffers = context->buffers;
      buffers.clear();
      // The library has one pointer type for both.
      for (size_t index = 0; index < graph.inputs.size(); ++index)
        buffers.push_back(const_cast<void*>(call.input(index)));
      for (size_t index = 0; index < graph.outputs.size(); ++index) buffers.push_back(call.output(index));
      if (context->pool == nullptr) return context->runtime.run(buffers);
      if (context->crowd.is_crowded()) {
        if (!context->alone) context->alone.emplace(graph, nullptr);
        return context->alone->run(buffers);
      }
      while_host_threads_sleep(host, [&] {
        context->crowd.watch([&] {
          context->runtime.run(buffers);
          put_to_sleep(context->pool);
        });
      });
    };
  }};
}

}  // namespace ferrule::xnnpack
