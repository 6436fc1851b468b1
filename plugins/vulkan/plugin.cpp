// Runs steps as compute shaders on any GPU with Vulkan 1.2.
#include "visitors/visitors.hpp"

namespace ferrule::vulkan {
namespace {

bool asks_for_float16(const std::string& option) {
  if (option == "fp32" || option == "float32") return false;
  if (option == "fp16" || option == "float16") return true;
  throw Error("vulkan.precision must be fp32 or fp16, not '" + option + "'");
}

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& options) {
  const bool halves_weights = asks_for_float16(in_lower_case(options.at("precision")));
  const Settings settings{&Gpu::of(choose_adapter(in_lower_case(options.at("device")))), halves_weights};
  const Adapter& adapter = settings.gpu->adapter();
  plugin::Backend backend{.device = adapter.properties.deviceName,
                          .flags = FERRULE_PROPAGATES_NAN | FERRULE_FORGETS_RELEASED_CONSTANTS,
                          .execution = adapter.is_software() ? FERRULE_EXECUTES_EMULATED : FERRULE_EXECUTES_NATIVELY,
                          .precision = halves_weights ? DType::kFloat16 : DType::kFloat32,
                          .memory = settings.gpu};
  for (const auto family :
       {attention_visitors, elementwise_visitors, movement_visitors, product_visitors, reduction_visitors}) {
    for (const Row& row : family()) {
      backend.visitors.push_back(
          {std::string(row.target), row.dtypes, [settings, row](plugin::Visit& visit, const Node& node) {
             Step step(visit, node, settings);
             row.visit(step, node);
             step.finish();
           }});
    }
  }
  return backend;
}

}  // namespace
}  // namespace ferrule::vulkan

FERRULE_PLUGIN("vulkan", FERRULE_VERSION, ferrule::vulkan::create,
               {{"precision", "fp32", "fp16 keeps the weights of float32 layers in half precision"},
                {"device", "auto", "a GPU's number or a part of its name; auto prefers a discrete one",
                 FERRULE_OPTION_LOAD_TIME}},
               FERRULE_ONLY_WHEN_NAMED)
