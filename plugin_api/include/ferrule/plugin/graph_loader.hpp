// What the `load` of every graph backend has in common. A payload comes from a file, so none of it is to be trusted.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ferrule/plugin/backend.hpp"
#include "ferrule/plugin/scratch_layout.hpp"

namespace ferrule::plugin {

/// Throws that the payload is damaged, unless the condition holds.
template <class... Parts>
void check_payload(bool condition, const Parts&... problem) {
  if (!condition) throw Error(concatenate("the payload is damaged: ", problem...));
}

/// Has the host lower the model again if the payload has another version.
inline void check_version(const Payload& payload, uint32_t version, std::string_view plugin) {
  if (payload.version != version)
    throw Incompatible(concatenate("the payload is from another version of the ", plugin, " plugin"));
}

/// For a payload that lists its own inputs and outputs. `fits(port, value)` compares one with the partition's.
template <class Ports, class Fits>
void check_border(const Partition& partition, const Ports& inputs, const Ports& outputs, const Fits& fits) {
  check_payload(
      std::ranges::equal(inputs, partition.inputs, fits) && std::ranges::equal(outputs, partition.outputs, fits),
      "its inputs and outputs are not those of its partition");
}

/// Reads what `payload_of` wrote. The fields of each record are still to be checked.
template <class Record>
  requires std::is_trivially_copyable_v<Record>
std::vector<Record> records_of(const Payload& payload) {
  check_payload(!payload.bytes.empty() && payload.bytes.size() % sizeof(Record) == 0, "it is truncated");
  std::vector<Record> records(payload.bytes.size() / sizeof(Record));
  std::memcpy(records.data(), payload.bytes.data(), payload.bytes.size());
  return records;
}

/// The number of elements for sizes that a payload gives. Throws where their product would wrap.
inline uint64_t count_of(std::initializer_list<uint64_t> sizes) {
  uint64_t count = 1;
  for (const uint64_t size : sizes) {
    check_payload(size == 0 || count <= UINT64_MAX / size, "a tensor is too large");
    count *= size;
  }
  return count;
}

/// Finds the buffer for each of the host's ids in a payload: an input, an output, a constant or a part of scratch.
/// Tell it of each operation in order, first what that reads and then what it writes, and call `finish`. It throws
/// unless every id and size is right, so that no operation can leave its buffers.
class BufferTable {
 public:
  /// With a device, it uploads each constant that is read. One that you pack yourself is not read through the table.
  BufferTable(Host host, const Partition& partition, const DeviceMemory* device = nullptr)
      : host_(host), device_(device), reusable_inputs_(partition.outputs.size(), -1) {
    const auto add = [&](Value value, Home home, size_t index) -> Entry& {
      return entries_[value.id()] = {home, index, value.dtype(), static_cast<uint64_t>(value.element_count()),
                                     home != Home::kOutput};
    };
    for (size_t index = 0; index < partition.inputs.size(); ++index) add(partition.inputs[index], Home::kInput, index);
    for (size_t index = 0; index < partition.outputs.size(); ++index)
      add(partition.outputs[index], Home::kOutput, index);
    for (const Value constant : partition.constants) add(constant, Home::kConstant, 0).unread_constant = constant;
  }

  /// The operation reads so many elements.
  void read(uint32_t id, DType dtype, uint64_t count) {
    const auto found = entries_.find(id);
    check_payload(found != entries_.end() && found->second.is_written, "value ", id, " is read before it is written");
    Entry& entry = entries_.at(found->second.viewed.value_or(id));
    check_fits(id, entry, dtype, count);
    entry.last_read = writes_;
    if (const auto constant = std::exchange(entry.unread_constant, std::nullopt))
      entry.constant = device_ != nullptr ? host_.upload(*device_, *constant)
                                          : DeviceRegion{const_cast<void*>(constant->constant<void>())};
    if (entry.home == Home::kScratch) scratch_.read(entry.index);
  }

  /// `overwritable` is an id that the operation has read, and in whose buffer it could write its result. Where both are
  /// on the border, that lets the host update state in place.
  void write(uint32_t id, DType dtype, uint64_t count, std::optional<uint32_t> overwritable = {}) {
    check_payload(count <= SIZE_MAX / 16, "value ", id, " is too large");
    const auto [found, is_inside] = entries_.try_emplace(id, Entry{Home::kScratch, 0, dtype, count, false});
    Entry& entry = found->second;
    check_payload(!entry.is_written, "value ", id, " is written twice");
    check_fits(id, entry, dtype, count);
    if (is_inside) {
      if (device_ == nullptr) host_.check_memory(count * size_of(dtype));
      entry.index = scratch_.write(count * size_of(dtype));
    }
    if (overwritable && !is_inside) overwrites_.push_back({id, *overwritable, writes_});
    entry.is_written = true;
    ++writes_;
  }

  /// For an operation whose result is its operand's bytes, in place of `read` and `write`. The two then share a buffer,
  /// unless the result is an output of the partition: so copy the bytes if a call finds them in different places.
  void view(uint32_t id, uint32_t operand, DType dtype, uint64_t count) {
    read(operand, dtype, count);
    if (entries_.contains(id)) return write(id, dtype, count);
    entries_[id] = {.is_written = true, .viewed = entries_.at(operand).viewed.value_or(operand)};
  }

  void finish() {
    for (const auto& [id, entry] : entries_) check_payload(entry.is_written, "value ", id, " is never written");
    for (const auto& [output, input, operation] : overwrites_) {
      const auto source = entries_.find(entries_.contains(input) ? entries_.at(input).viewed.value_or(input) : input);
      if (source != entries_.end() && source->second.home == Home::kInput && source->second.last_read <= operation)
        reusable_inputs_[entries_.at(output).index] = static_cast<int32_t>(source->second.index);
    }
    scratch_size_ =
        scratch_.finish(std::max<size_t>(FERRULE_ALIGNMENT, device_ != nullptr ? device_->abi()->alignment : 0));
  }

  /// What `load` returns: the kernel, with this table's scratch size and reuses.
  Executable executable(Kernel kernel) const {
    Executable made = Executable::of(std::move(kernel), scratch_size_);
    made.reusable_inputs = reusable_inputs_;
    return made;
  }

  /// Where a value lies in this call, in host memory.
  template <class T>
  T* pointer(const Call& call, uint32_t id) const {
    if (device_ != nullptr) throw Error("the values of this BufferTable lie on a device; use region(), not pointer()");
    const Entry& entry = entry_of(id);
    if (entry.home == Home::kInput) return static_cast<T*>(const_cast<void*>(call.input(entry.index)));
    if (entry.home == Home::kOutput) return call.output<T>(entry.index);
    if (entry.home == Home::kConstant) return static_cast<T*>(entry.constant.buffer);
    return reinterpret_cast<T*>(call.scratch<std::byte>() + scratch_.offset_of(entry.index));
  }

  /// The same on a device.
  DeviceRegion region(const Call& call, uint32_t id) const {
    if (device_ == nullptr) throw Error("this BufferTable was made without a device; give it one, or use pointer()");
    const Entry& entry = entry_of(id);
    if (entry.home == Home::kInput) return call.input_region(entry.index);
    if (entry.home == Home::kOutput) return call.output_region(entry.index);
    if (entry.home == Home::kConstant) return entry.constant;
    return {call.scratch_region().buffer, call.scratch_region().offset + scratch_.offset_of(entry.index)};
  }

 private:
  enum class Home : uint8_t { kInput, kOutput, kConstant, kScratch };

  struct Entry {
    Home home = Home::kScratch;
    size_t index = 0;  ///< in the call, or in the scratch layout
    DType dtype = DType::kFloat32;
    uint64_t count = 0;
    bool is_written = false;
    size_t last_read = 0;  ///< as a count of the writes before it
    DeviceRegion constant{};
    std::optional<Value> unread_constant{};  ///< only of use during load
    std::optional<uint32_t> viewed{};        ///< the id whose buffer it shares
  };

  struct Overwrite {
    uint32_t output;
    uint32_t input;
    size_t operation;
  };

  const Entry& entry_of(uint32_t id) const {
    const Entry& entry = entries_.at(id);
    return entry.viewed ? entries_.at(*entry.viewed) : entry;
  }

  static void check_fits(uint32_t id, const Entry& entry, DType dtype, uint64_t count) {
    check_payload(entry.dtype == dtype && entry.count == count, "value ", id, " has another dtype or size");
  }

  Host host_;
  const DeviceMemory* device_;
  std::unordered_map<uint32_t, Entry> entries_;
  std::vector<Overwrite> overwrites_;
  std::vector<int32_t> reusable_inputs_;
  ScratchLayout scratch_;
  size_t scratch_size_ = 0;
  size_t writes_ = 0;
};

}  // namespace ferrule::plugin
