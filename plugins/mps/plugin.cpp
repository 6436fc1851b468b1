// Lowers to graphs for Apple's MPSGraph, and runs them on the GPU or, anywhere, on the CPU.
#include <algorithm>
#include <cctype>

#include "executors.hpp"
#include "visitors/visitors.hpp"

namespace ferrule::mps {
namespace {

#ifdef __APPLE__
constexpr bool kHasNativeExecutor = true;
#else
constexpr bool kHasNativeExecutor = false;
#endif

std::string in_lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

DType precision_of(const std::string& option) {
  if (option == "fp32" || option == "float32") return DType::kFloat32;
  if (option == "fp16" || option == "float16") return DType::kFloat16;
  throw Error("mps.precision must be fp32 or fp16, not '" + option + "'");
}

bool is_native(const std::string& option) {
  if (option != "native" && option != "portable")
    throw Error("mps.executor must be native or portable, not '" + option + "'");
  if (option == "native" && !kHasNativeExecutor) throw Error("mps.executor can be native only on Apple's systems");
  return option == "native";
}

/// A payload from an earlier release may have nodes that are now declined, and must then be lowered again.
void check_suits_gpu(const Graph& graph) try {
  for (const auto& operation : graph.nodes) check_known_faults(graph, *operation);
} catch (const Error& error) {
  throw plugin::Incompatible(error.what());
}

plugin::Backend create(plugin::Host host, const plugin::Options& options) {
  const DType precision = precision_of(in_lower_case(options.at("precision")));
  const bool runs_natively = is_native(in_lower_case(options.at("executor")));
  const auto load = [=](const plugin::Partition& partition, const plugin::Payload& payload) {
    const auto loaded = std::make_shared<const LoadedGraph>(host, partition, payload);
    if (runs_natively) check_suits_gpu(loaded->graph);
#ifdef __APPLE__
    if (runs_natively) return run_natively(*loaded);
#endif
    return run_portably(host, loaded);
  };
  const plugin::Builders<Builder> builders(precision);
  plugin::Backend backend{
      .device = runs_natively ? "Apple GPU" : "MPSGraph on the CPU",
      .execution = runs_natively ? FERRULE_EXECUTES_NATIVELY : FERRULE_EXECUTES_EMULATED,
      .precision = precision,
      // Behind reference, so that it is used only when named.
      .priority = -400,
      .payload_version = kPayloadVersion,
      .begin_partition = builders,
      .extract = [=](const plugin::Partition& partition,
                     const plugin::Payload& payload) { return write_self_contained({host, partition, payload}); },
      .load = load};
  for (const auto family : {elementwise_visitors, layer_visitors, movement_visitors}) {
    for (const Row& row : family()) {
      const auto visit = [row](Builder& builder, const Node& node) {
        builder.choose_precision(node, row.width);
        row.visit(builder, node);
      };
      backend.visitors.push_back({std::string(row.target), row.dtypes, builders.visitor(visit)});
    }
  }
  return backend;
}

}  // namespace
}  // namespace ferrule::mps

FERRULE_PLUGIN("mps", FERRULE_VERSION, ferrule::mps::create,
               {{"precision", "fp32", "fp16 runs float32 layers in half precision, but not norms or sums"},
                {"executor", ferrule::mps::kHasNativeExecutor ? "native" : "portable",
                 "native runs on Apple's GPU, and portable on any CPU", FERRULE_OPTION_LOAD_TIME}})
