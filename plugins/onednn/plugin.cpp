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
                          .priority = -200,
                          .visitors = {{"aten.convolution.default", {DType::kFloat32}, visit_convolution}}};
  for (const char* target : plugin::kMatrixProductTargets)
    backend.visitors.push_back({target, {DType::kFloat32}, visit_matrix_product});
  return backend;
}

}  // namespace
}  // namespace ferrule::onednn

FERRULE_PLUGIN("onednn", FERRULE_VERSION, ferrule::onednn::create)
