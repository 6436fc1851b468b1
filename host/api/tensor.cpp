#include <algorithm>
#include <utility>

#include "core/check.hpp"
#include "core/npy.hpp"
#include "host/api/access.hpp"

namespace ferrule {
namespace {

core::Tensor as_core(const Tensor& tensor) {
  const auto& [type, data, owner] = *Access::impl(tensor);
  return {type, owner ? *owner : core::Buffer::copy_of({data, type.byte_count()})};
}

}  // namespace

Tensor::Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : Tensor(Access::make_tensor(core::Tensor::allocate({dtype, std::move(shape)}))) {
  std::fill_n(impl_->data, impl_->type.byte_count(), std::byte{});
}

Tensor Tensor::borrow(DType dtype, std::vector<int64_t> shape, void* data) {
  core::check_shape(shape);
  core::check(data != nullptr || core::element_count(shape) == 0, "a tensor's memory must not be null");
  core::check(reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0, "the memory is not aligned for {}", dtype);
  return Tensor(std::make_shared<Impl>(Impl{{dtype, std::move(shape)}, static_cast<std::byte*>(data), {}}));
}

Tensor Tensor::load(const std::filesystem::path& path) {
  return Access::make_tensor(core::in_context(path.string(), [&] { return read_npy(core::Buffer::map(path)); }));
}

std::map<std::string, Tensor> Tensor::load_all(const std::filesystem::path& path) {
  std::map<std::string, Tensor> tensors;
  for (auto& [name, tensor] : core::in_context(path.string(), [&] { return read_npz(core::Buffer::map(path)); }))
    tensors.emplace(name, Access::make_tensor(std::move(tensor)));
  return tensors;
}

void Tensor::save(const std::filesystem::path& path) const { write_npy(path, as_core(*this)); }

DType Tensor::dtype() const { return impl_->type.dtype; }
const std::vector<int64_t>& Tensor::shape() const { return impl_->type.shape; }
int64_t Tensor::element_count() const { return core::element_count(shape()); }
void* Tensor::data() const { return impl_->data; }
Tensor Tensor::to(DType dtype) const { return Access::make_tensor(as_core(*this).to(dtype)); }

}  // namespace ferrule
