#include <algorithm>
#include <cmath>
#include <utility>

#include "access.hpp"
#include "core/archives/npy.hpp"
#include "core/data/check.hpp"

namespace ferrule {
namespace {

/// A float may have been rounded, but not to infinity. An integer must be the same number.
bool keeps_values(const Tensor& given, const Tensor& converted) {
  return dispatch(given.dtype(), [&]<class From>(From) {
    return dispatch(converted.dtype(), [&]<class To>(To) {
      const auto* first = static_cast<const From*>(given.data());
      const auto is_kept = [](From before, To after) {
        return std::is_integral_v<From> ? convert<int64_t>(before) == convert<int64_t>(after)
                                        : !std::isinf(convert<double>(after)) || std::isinf(convert<double>(before));
      };
      return std::equal(first, first + given.element_count(), static_cast<const To*>(converted.data()), is_kept);
    });
  });
}

}  // namespace

Tensor::Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : Tensor(Access::make_tensor(core::Tensor::allocate({dtype, std::move(shape)}))) {
  std::fill_n(impl_->binding.data, impl_->type.byte_count(), std::byte{});
}

Tensor Tensor::borrow(DType dtype, std::vector<int64_t> shape, void* data) {
  core::check_shape(shape);
  core::check(data != nullptr || core::element_count(shape) == 0, "a tensor's memory must not be null");
  core::check(reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0, "the memory is not aligned for {}", dtype);
  return Tensor(std::make_shared<Impl>(Impl{{dtype, std::move(shape)}, {static_cast<std::byte*>(data), false}}));
}

namespace {

Tensor tensor_of(const core::Array& array) {
  const Tensor tensor = Access::make_tensor(static_cast<const core::Tensor&>(array));
  return array.is_complex ? tensor.as_complex() : tensor;
}

}  // namespace

Tensor Tensor::load(const std::filesystem::path& path) {
  return tensor_of(core::in_context(path.string(), [&] { return read_npy(core::Buffer::map(path)); }));
}

std::map<std::string, Tensor> Tensor::load_all(const std::filesystem::path& path) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : core::in_context(path.string(), [&] { return read_npz(core::Buffer::map(path)); }))
    tensors.emplace(name, tensor_of(array));
  return tensors;
}

void Tensor::save(const std::filesystem::path& path) const { save_each({{path, *this}}); }

void Tensor::save_each(const std::map<std::filesystem::path, Tensor>& tensors) {
  core::StagedFiles files;
  for (const auto& [path, tensor] : tensors) write_npy(files, path, Access::as_core(tensor), tensor.impl_->is_complex);
  files.commit();
}

Tensor Tensor::as_complex() const {
  core::check((dtype() == DType::kFloat32 || dtype() == DType::kFloat64) && !shape().empty() && shape().back() == 2,
              "{} does not hold the parts of complex numbers", impl_->type.to_string());
  Impl marked = *impl_;
  marked.is_complex = true;
  return Access::make_tensor(std::move(marked));
}

DType Tensor::dtype() const { return impl_->type.dtype; }
const std::vector<int64_t>& Tensor::shape() const { return impl_->type.shape; }
int64_t Tensor::element_count() const { return core::element_count(shape()); }

void* Tensor::data() const {
  if (impl_->device)
    core::fail("the tensor is on the device of {}; copy it with to_host() first", impl_->device->name());
  return impl_->binding.data;
}

Tensor Tensor::to(DType dtype) const {
  core::Tensor source = Access::as_core(*this);
  // The caller's true may be any byte but 0.
  if (source.type.dtype == DType::kBool)
    source = core::Tensor{{DType::kUInt8, shape()}, source.buffer}.to(DType::kBool);
  return Access::make_tensor(source.to(dtype));
}

Tensor Tensor::fitted_to(const TensorInfo& input) const {
  core::check(input.is_complex || !impl_->is_complex, "the input {} must be real, but is complex", input.name);
  if (dtype() == input.dtype || is_float(dtype()) != is_float(input.dtype)) return *this;
  if (impl_->device) return to_host().fitted_to(input);
  Tensor converted = to(input.dtype);
  if (dtype() == DType::kBool) return converted;
  core::check(keeps_values(*this, converted), "the input {} has values that do not fit {}", input.name, input.dtype);
  return converted;
}

}  // namespace ferrule
