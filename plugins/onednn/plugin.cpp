// Convolutions and matrix products through oneDNN.
#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.h>

#include "visitors.hpp"

namespace ferrule::onednn {
namespace {

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& /*options*/) {
  const dnnl_version_t& version = *dnnl_version();
  plugin::Backend backend{.device = fmt::format("CPU (oneDNN {}.{})", version.major, version.minor),
                          .flags = FERRULE_PROPAGATES_NAN | FERRULE_FORGETS_RELEASED_CONSTANTS,
                          .priority = -200};
  const auto add = [&](const char* target, void (*visitor)(plugin::Visit&, const plugin::Node&)) {
    backend.visitors.push_back({target, {DType::kFloat32, DType::kBFloat16}, visitor});
    if (std::string_view(target) != "aten.bmm.default")
      backend.visitors.back().quantized_dtypes = {DType::kInt8, DType::kUInt8};
  };
  add("aten.convolution.default", visit_convolution);
  for (const char* target : plugin::kMatrixProductTargets) add(target, visit_matrix_product);
  return backend;
}

}  // namespace
}  // namespace ferrule::onednn

FERRULE_PLUGIN("onednn", FERRULE_VERSION, ferrule::onednn::create)
