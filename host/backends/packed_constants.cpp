#include "host/backends/packed_constants.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"

namespace ferrule::host {

Memory PackedConstants::allocate_on(const Device& device, size_t size) {
  const size_t slab_size = std::min<size_t>(size_t{1} << 20U, device.abi.largest_buffer);
  const size_t padded = (size / device.abi.alignment + 1) * device.abi.alignment;
  if (padded > slab_size / 8) return Memory::allocate(&device, size);
  Slab& slab = device_slabs_[&device];
  std::shared_ptr<const void> owner = slab.owner.lock();
  if (!owner || slab.room < padded) {
    const Memory memory = Memory::allocate(&device, slab_size);
    owner = memory.owner;
    slab = {owner, memory.address, slab_size};
  }
  slab.room -= padded;
  return {std::exchange(slab.next, slab.next + padded), size, std::move(owner)};
}

Memory PackedConstants::form_of(const core::Value& value, const Device* device, std::string packing, size_t size,
                                const Fill& fill) {
  if (!value.constant) core::fail("{} is no constant", value.name);
  const core::Buffer& original = *value.constant;
  if (fill) {
    packing += '\0';
    core::append_to_key(value.type.dtype, packing);
    core::append_to_key(value.type.shape, packing);
    core::append_to_key(value.order, packing);
  } else {
    packing.clear();
    size = original.size();
  }
  const Key key{original.data(), device, std::move(packing), size};
  const std::scoped_lock lock(mutex_);
  if (const auto found = forms_.find(key); found != forms_.end() && !found->second.original.expired())
    return found->second.memory;

  core::Buffer bytes = original;
  if (fill) {
    bytes = device == nullptr ? host_slabs_.allocate(size) : core::Buffer::allocate(size);
    fill(bytes.mutable_data());
  }
  Memory memory = device == nullptr ? Memory::of(bytes) : allocate_on(*device, size);
  queues_.copy_now(on_host(bytes.data()), memory.address, size);
  forms_[key] = {original.lifetime(), memory};
  return memory;
}

void PackedConstants::forget_unused() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(forms_, [](const auto& entry) { return entry.second.original.expired(); });
}

}  // namespace ferrule::host
