#include "ferrule/plugin/status.hpp"
#include "kernels/reference/kernels.hpp"

namespace ferrule::kernels::reference {

void copy(const TensorView& from, const TensorView& to) {
  in_wide_type(from.dtype, [&]<class T>(T) { map<T>(to, [](T value) { return value; }, from); });
}

void index_select(const TensorView& input, int64_t dim, const TensorView& indices, const TensorView& output) {
  for (int64_t position = 0; position < indices.shape[0]; ++position) {
    const auto index = indices.get<int64_t>({position});
    if (index < 0 || index >= input.shape[dim]) {
      throw Error(plugin::concatenate("the index ", index, " is out of range for a size of ", input.shape[dim]));
    }
    copy(input.sliced(dim, index, 1), output.sliced(dim, position, 1));
  }
}

}  // namespace ferrule::kernels::reference
