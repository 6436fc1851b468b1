#include "kernels/general/typed_step.hpp"

#include <algorithm>
#include <utility>

#include "kernels/general/vectorized.hpp"

namespace ferrule::kernels {
namespace {

template <class From, class To>
void cast_row(const void* from, void* to, int64_t count) {
  // A byte from a file may hold any number, which a C++ bool must not.
  using Raw = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  const auto loop = [=] {
    for (int64_t at = 0; at < count; ++at)
      static_cast<To*>(to)[at] = convert<To>(convert<From>(static_cast<const Raw*>(from)[at]));
  };
  if constexpr (std::is_class_v<From> || std::is_class_v<To> ||
                (std::is_floating_point_v<From> != std::is_floating_point_v<To>)) {
    loop();
  } else {
    vectorized(loop);
  }
}

/// A tensor and its place in scratch memory.
struct Copy {
  void convert(plugin::Host host, const void* from, void* to) const {
    constexpr int64_t kGrain = 16384;
    host.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
      cast(static_cast<const std::byte*>(from) + begin * from_size, static_cast<std::byte*>(to) + begin * to_size,
           end - begin);
    });
  }

  size_t index = 0;
  CastRow cast = nullptr;  ///< null if no copy is needed
  int64_t count = 0;
  size_t from_size = 0;
  size_t to_size = 0;
  size_t offset = 0;
};

}  // namespace

CastRow cast_between(DType from, DType to) {
  return dispatch(
      to, [&]<class To>(To) { return dispatch(from, []<class From>(From) -> CastRow { return cast_row<From, To>; }); });
}

void run_typed(plugin::Visit& visit, const std::vector<Form>& inputs, const Form& output, TypedKernel kernel,
               size_t scratch_size) {
  const auto copy_of = [&](size_t index, const Form& form, DType from, DType to) {
    if (from == to) return Copy{index};
    const size_t offset = (scratch_size + FERRULE_ALIGNMENT - 1) / FERRULE_ALIGNMENT * FERRULE_ALIGNMENT;
    scratch_size = offset + form.value.element_count() * size_of(form.dtype);
    return Copy{index, cast_between(from, to), form.value.element_count(), size_of(from), size_of(to), offset};
  };
  std::vector<Copy> sources;
  sources.reserve(inputs.size());
  for (const Form& form : inputs)
    sources.push_back(copy_of(visit.take(form.value, form.order), form, form.value.dtype(), form.dtype));
  visit.give(output.value, output.order);
  const Copy result = copy_of(0, output, output.dtype, output.value.dtype());
  visit.run(
      [=, host = visit.host(), kernel = std::move(kernel)](const plugin::Call& call) {
        auto* const scratch = call.scratch<std::byte>();
        TypedBuffers buffers{{}, result.cast != nullptr ? scratch + result.offset : call.output(), scratch};
        for (size_t place = 0; place < sources.size(); ++place) {
          const Copy& source = sources[place];
          if (source.cast != nullptr) source.convert(host, call.input(source.index), scratch + source.offset);
          buffers.inputs[place] = source.cast != nullptr ? scratch + source.offset : call.input(source.index);
        }
        kernel(buffers);
        if (result.cast != nullptr) result.convert(host, buffers.result, call.output());
      },
      scratch_size);
}

}  // namespace ferrule::kernels
