#include "primitive.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <omp.h>
#include <functional>
#include <numeric>

#include "ferrule/plugin.hpp"

namespace ferrule::onednn {
namespace {

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);  // Steps may outlive static objects.
  return *cpu;
}

// LLVM's OpenMP sets a thread up under a lock that it also takes for a fork. The thread that loads the plugin does that
// at once, since the host can get ahead of that lock only from its next call on.
[[maybe_unused]] const int kThreadsAtLoad = omp_get_max_threads();

/// oneDNN takes its thread count from OpenMP, both when a primitive is made and when it runs.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

dnnl::memory::data_type type_of(DType dtype) {
  using enum dnnl::memory::data_type;
  switch (dtype) {
    case DType::kBFloat16: return bf16;
    case DType::kInt8: return s8;
    case DType::kUInt8: return u8;
    case DType::kInt32: return s32;
    default: return f32;
  }
}

dnnl::primitive_attr attributes_for(bool adds_to_output) {
  dnnl::post_ops steps;
  if (adds_to_output) steps.append_sum(1.0F);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  // With its own scratch memory a primitive could not serve two runners at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // The process or its environment may have made bfloat16 the default.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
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

dnnl::primitive_desc describe_with(const Problem& problem, const Layout& bias, const dnnl::primitive_attr& attributes) {
  const Layout input = problem.input.layout();
  const Layout output = problem.output.layout();
  if (problem.kind == Problem::Kind::kMatrixProduct)
    return describe_as<dnnl::matmul>(attributes, input, problem.weight.layout(), bias, output);
  const Layout packed(problem.weight.shape, type_of(problem.weight.dtype), dnnl::memory::format_tag::any);
  const auto convolution = [&]<class Primitive>(std::type_identity<Primitive>, dnnl::algorithm algorithm) {
    const Window& window = problem.window;
    return describe_as<Primitive>(attributes, dnnl::prop_kind::forward_inference, algorithm, input, packed, bias,
                                  output, window.strides, window.gaps, window.padding_before, window.padding_after);
  };
  if (problem.kind == Problem::Kind::kConvolution)
    return convolution(std::type_identity<dnnl::convolution_forward>(), dnnl::algorithm::convolution_direct);
  return convolution(std::type_identity<dnnl::deconvolution_forward>(), dnnl::algorithm::deconvolution_direct);
}

}  // namespace

Layout View::layout() const { return {shape, type_of(dtype), strides}; }

int64_t View::count() const { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

dnnl::primitive_desc describe(const Problem& problem, const Layout& bias, bool adds_to_output) try {
  const OneThread alone;
  dnnl::primitive_desc description = describe_with(problem, bias, attributes_for(adds_to_output));
  plugin::require(!std::string_view(description.impl_info_str()).starts_with("ref"),
                  "oneDNN has only its slow reference kernel for it");
  return description;
} catch (const dnnl::error& error) {
  throw plugin::Declined(fmt::format("oneDNN has no kernel for it: {}", error.what()));
}

dnnl::primitive make_primitive(const dnnl::primitive_desc& description) {
  const OneThread alone;
  return {description};
}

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
  return fmt::to_string(parts);
}

Invocation::Invocation(dnnl::primitive primitive, const std::vector<std::pair<int, Layout>>& arguments)
    : primitive_(std::move(primitive)), stream_(engine()) {
  for (const auto& [role, layout] : arguments) {
    const dnnl::memory& memory = memories_.emplace_back(layout, engine(), static_cast<void*>(DNNL_MEMORY_NONE));
    if (!layout.is_zero()) arguments_.push_back({role, memory.get()});
  }
}

Invocation Invocation::of_reorder(const Layout& from, const Layout& to) {
  const OneThread alone;
  return {dnnl::reorder(dnnl::reorder::primitive_desc(engine(), from, engine(), to)),
          {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
}

void Invocation::operator()(std::initializer_list<const void*> buffers) {
  const OneThread alone;
  auto memory = memories_.begin();
  for (const void* buffer : buffers) (memory++)->set_data_handle(const_cast<void*>(buffer));
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()), arguments_.data()),
      "oneDNN could not execute a primitive");
  stream_.wait();
}

}  // namespace ferrule::onednn
