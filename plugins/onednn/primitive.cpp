#include "primitive.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <string>
#include <utility>

namespace ferrule::onednn {
namespace {

using plugin::Activation;

constexpr bool kIsVersion3 = DNNL_VERSION_MAJOR >= 3;
constexpr auto kFloat = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);  // Steps may outlive static objects.
  return *cpu;
}

/// oneDNN takes its thread count from OpenMP, both when a primitive is made and when it runs.
class ThreadLimit {
 public:
  explicit ThreadLimit(plugin::Host host) { omp_set_num_threads(static_cast<int>(host.thread_count())); }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

struct Eltwise {
  dnnl::algorithm algorithm;
  float alpha = 0;
  float beta = 0;
};

/// Empty if oneDNN cannot compute the activation.
std::vector<Eltwise> eltwise_of(const Activation& activation) {
  using enum dnnl::algorithm;
  switch (activation.kind) {
    case Activation::Kind::kClamp:
      if (activation.low == 0 && std::isinf(activation.high)) return {{eltwise_relu}};
      return {{eltwise_clip, activation.low, activation.high}};
    case Activation::Kind::kLeakyRelu: return {{eltwise_relu, activation.slope}};
    case Activation::Kind::kHardSwish:
      return {kIsVersion3 ? Eltwise{eltwise_hardswish, 1.0F / 6, 0.5F} : Eltwise{eltwise_hardswish}};
    case Activation::Kind::kHardSigmoid: return {{eltwise_linear, 1.0F / 6, 0.5F}, {eltwise_clip, 0, 1}};
    case Activation::Kind::kSigmoid: return {{eltwise_logistic}};
    case Activation::Kind::kSilu: return {{eltwise_swish, 1}};
    case Activation::Kind::kTanh: return {{eltwise_tanh}};
    case Activation::Kind::kGelu: return {{eltwise_gelu_erf}};
    case Activation::Kind::kGeluTanh: return {{eltwise_gelu_tanh}};
  }
  return {};
}

dnnl::primitive_attr attributes_of(const plugin::Epilogue& epilogue) {
  dnnl::post_ops steps;
  if (epilogue.residual) steps.append_sum(1.0F);
  for (const auto& [algorithm, alpha, beta] :
       epilogue.activation ? eltwise_of(*epilogue.activation) : std::vector<Eltwise>{}) {
#if DNNL_VERSION_MAJOR >= 3
    steps.append_eltwise(algorithm, alpha, beta);
#else
    steps.append_eltwise(1.0F, algorithm, alpha, beta);
#endif
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  // With its own scratch memory a primitive could not serve two runners at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

template <class Primitive, class... Arguments>
dnnl::primitive_desc describe_as(const dnnl::primitive_attr& attributes, const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return typename Primitive::primitive_desc(engine(), arguments..., attributes);
#else
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, engine());
#endif
}

dnnl::primitive_desc describe(const Layer& layer, const Dims& weight_shape, const Layout& bias,
                              const dnnl::primitive_attr& attributes) {
  if (layer.kind == Layer::Kind::kMatrixProduct) {
    return describe_as<dnnl::matmul>(attributes, layer.input.layout, layer.weight.layout, bias, layer.output);
  }
  const Layout packed(weight_shape, kFloat, dnnl::memory::format_tag::any);
  const auto describe_with = [&]<class Primitive>(std::type_identity<Primitive>, dnnl::algorithm algorithm) {
    const Window& window = layer.window;
    return describe_as<Primitive>(attributes, dnnl::prop_kind::forward_inference, algorithm, layer.input.layout, packed,
                                  bias, layer.output, window.strides, window.gaps, window.padding_before,
                                  window.padding_after);
  };
  if (layer.kind == Layer::Kind::kConvolution) {
    return describe_with(std::type_identity<dnnl::convolution_forward>(), dnnl::algorithm::convolution_direct);
  }
  return describe_with(std::type_identity<dnnl::deconvolution_forward>(), dnnl::algorithm::deconvolution_direct);
}

Dims shape_of(const Layout& layout) {
#if DNNL_VERSION_MAJOR >= 3
  return layout.get_dims();
#else
  return layout.dims();
#endif
}

/// Tells any two layouts apart.
std::string fingerprint(const Layout& layout) {
#if DNNL_VERSION_MAJOR >= 3
  const std::vector<Dims> parts{layout.get_dims(), layout.get_strides(), layout.get_inner_blks(),
                                layout.get_inner_idxs()};
#else
  const dnnl_blocking_desc_t& blocking = layout.data.format_desc.blocking;
  const std::vector<Dims> parts{layout.dims(),
                                {blocking.strides, blocking.strides + layout.data.ndims},
                                {blocking.inner_blks, blocking.inner_blks + blocking.inner_nblks},
                                {blocking.inner_idxs, blocking.inner_idxs + blocking.inner_nblks}};
#endif
  std::string text;
  for (const Dims& part : parts) {
    for (const int64_t number : part) text += std::to_string(number) + ',';
    text += ';';
  }
  return text;
}

/// A primitive with memory objects of its own, so that each runner can point them at its buffers.
class Invocation {
 public:
  Invocation(dnnl::primitive primitive, const std::vector<std::pair<int, Layout>>& arguments)
      : primitive_(std::move(primitive)), stream_(engine()) {
    for (const auto& [role, layout] : arguments) {
      const dnnl::memory& memory = memories_.emplace_back(layout, engine(), static_cast<void*>(DNNL_MEMORY_NONE));
      if (!layout.is_zero()) arguments_.push_back({role, memory.get()});
    }
  }

  /// One buffer for each argument, absent ones included. Goes through the C API, as the C++ one allocates.
  void operator()(std::initializer_list<const void*> buffers) {
    auto memory = memories_.begin();
    for (const void* buffer : buffers) (memory++)->set_data_handle(const_cast<void*>(buffer));
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()), arguments_.data()),
        "oneDNN could not execute a primitive");
    stream_.wait();
  }

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

Invocation reorder(const Layout& from, const Layout& to) {
  return {dnnl::reorder(dnnl::reorder::primitive_desc(engine(), from, engine(), to)),
          {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
}

/// The efficiencies are what oneDNN 2.6 reaches with AVX2, on channels-last images.
double cycles_of(const Layer& layer, std::string_view kernel) {
  constexpr double kCyclesOfACall = 4000;
  const Dims output = shape_of(layer.output);
  const Dims weight = shape_of(layer.weight.layout);
  const bool is_matrix = layer.kind == Layer::Kind::kMatrixProduct;
  const auto count = [](const Dims& shape) { return std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies()); };
  const double depth = is_matrix ? static_cast<double>(weight[1]) : count(weight) / static_cast<double>(output[1]);
  const double lanes = kernel.find("avx512") != std::string_view::npos ? 16 : 8;
  double efficiency = kernel.find("gemm") != std::string_view::npos ? 0.5 : 0.85;
  if (kernel.find("dw") != std::string_view::npos) efficiency = 0.5;
  const double packing = layer.weight.value.is_constant() && !is_matrix ? 0 : count(weight);
  // With fewer than four rows, the time goes on fetching the weights.
  return kCyclesOfACall + packing + std::max(count(output) * (depth + 8), 4 * count(weight)) / (2 * lanes * efficiency);
}

/// What the runners of one step share.
struct Step {
  plugin::Host host;
  dnnl::primitive_desc description;
  dnnl::primitive primitive;
  Layout bias_layout;
  Layout given_weight_layout;
  size_t input;
  size_t weight;
  std::optional<size_t> bias;
  std::optional<size_t> residual;
  const void* packed_weight = nullptr;
  size_t repacking_size = 0;  ///< at the start of scratch, for a weight that is not constant

  plugin::Kernel make_kernel() const {
    const ThreadLimit limit(host);
    Invocation invocation(primitive, {{DNNL_ARG_SRC, description.src_desc(0)},
                                      {DNNL_ARG_WEIGHTS, description.weights_desc(0)},
                                      {DNNL_ARG_BIAS, bias_layout},
                                      {DNNL_ARG_DST, description.dst_desc(0)},
                                      {DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()}});
    std::optional<Invocation> repack;
    if (repacking_size > 0) repack = reorder(given_weight_layout, description.weights_desc(0));
    return [step = *this, invocation, repack,
            size = description.dst_desc(0).get_size()](const plugin::Call& call) mutable {
      const ThreadLimit run_limit(step.host);
      const void* weights = step.packed_weight != nullptr ? step.packed_weight : call.input(step.weight);
      if (repack) {
        (*repack)({weights, call.scratch()});
        weights = call.scratch();
      }
      // oneDNN adds to what the output holds.
      if (step.residual && call.input(*step.residual) != call.output())
        std::memcpy(call.output(), call.input(*step.residual), size);
      invocation({call.input(step.input), weights, step.bias ? call.input(*step.bias) : nullptr, call.output(),
                  call.scratch<std::byte>() + step.repacking_size});
    };
  }
};

}  // namespace

Layout strided(const Dims& shape, const Dims& strides) { return {shape, kFloat, strides}; }
Layout dense(const Dims& shape, const DimOrder& order) { return strided(shape, strides_of(shape, order)); }

plugin::Epilogue claim_fusable(plugin::Visit& visit, const plugin::Node& node) {
  return claim_epilogue(visit, node, [](const Activation& activation) { return !eltwise_of(activation).empty(); });
}

void run_layer(plugin::Visit& visit, const plugin::Epilogue& epilogue, const Layer& layer,
               const std::optional<plugin::Value>& bias, const DimOrder& order) {
  Step step{visit.host(), {}, {}, {}, layer.weight.layout, layer.input.input_index, layer.weight.input_index, {}, {}};
  visit.give(epilogue.result, order);
  if (epilogue.residual) {
    visit.allow_reuse(epilogue.result, *epilogue.residual);
    step.residual = visit.take(*epilogue.residual, order);
  }
  if (bias) {
    step.bias = visit.take(*bias);
    const Dims shape = layer.kind == Layer::Kind::kMatrixProduct ? Dims{1, 1, bias->size(0)} : bias->shape();
    step.bias_layout = dense(shape, contiguous_order(shape.size()));
  }

  const ThreadLimit limit(visit.host());
  try {
    step.description = describe(layer, shape_of(layer.weight.layout), step.bias_layout, attributes_of(epilogue));
  } catch (const dnnl::error& error) {
    throw plugin::Declined(plugin::concatenate("oneDNN has no kernel for it: ", error.what()));
  }
  plugin::require(!std::string_view(step.description.impl_info_str()).starts_with("ref"),
                  "oneDNN has only its slow reference kernel for it");
  visit.estimate(cycles_of(layer, step.description.impl_info_str()));
  if (visit.is_dry_run()) return;

  step.primitive = dnnl::primitive(step.description);
  const Layout packed = step.description.weights_desc(0);
  if (packed != layer.weight.layout && layer.weight.value.is_constant()) {
    const std::string packing = "onednn " + fingerprint(layer.weight.layout) + " to " + fingerprint(packed);
    step.packed_weight = visit.host().pack(layer.weight.value, packing, packed.get_size(), [&](void* bytes) {
      reorder(layer.weight.layout, packed)({layer.weight.value.constant<void>(), bytes});
    });
  } else if (packed != layer.weight.layout) {
    step.repacking_size = (packed.get_size() / FERRULE_ALIGNMENT + 1) * FERRULE_ALIGNMENT;
  }
  visit.run(plugin::Executable{[step] { return step.make_kernel(); },
                               step.repacking_size + step.description.scratchpad_desc().get_size()});
}

}  // namespace ferrule::onednn
