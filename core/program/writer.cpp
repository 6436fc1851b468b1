#include "core/program/writer.hpp"

#include <array>
#include <bit>

namespace ferrule::core {

int32_t Writer::segment_of(const Buffer& buffer) {
  const auto [entry, is_new] =
      segment_ids_.try_emplace({buffer.data(), buffer.size()}, static_cast<int32_t>(segments.size()));
  if (is_new && buffer.is_blank()) {
    blank_sizes.push_back(buffer.size());
    entry->second = -1 - static_cast<int32_t>(blank_sizes.size());
  } else if (is_new) {
    const uint64_t offset = segments.empty() ? 0 : segments.back().offset() + aligned_size(segments.back().size());
    segments.emplace_back(offset, buffer.size(), checksum(buffer.bytes()));
    contents.push_back(buffer);
  }
  return entry->second;
}

std::optional<int32_t> Writer::find_segment(const Buffer& buffer) const {
  const auto found = segment_ids_.find({buffer.data(), buffer.size()});
  return found == segment_ids_.end() ? std::nullopt : std::optional(found->second);
}

Offset<frl::Value> Writer::add(const Value& value) {
  Offset<frl::Quantization> quantization;
  if (const auto& source = value.quantization) {
    quantization = frl::CreateQuantizationDirect(builder, source->axis, &source->scales, &source->zero_points,
                                                 source->minimum, source->maximum);
  }
  return frl::CreateValueDirect(builder, value.name.c_str(), static_cast<int32_t>(value.type.dtype), &value.type.shape,
                                &value.order, value.constant ? segment_of(*value.constant) : -1, quantization);
}

Offset<frl::Argument> Writer::add(const Argument& argument) {
  const auto integer_of = []<class T>(const T& held) -> int64_t {
    if constexpr (std::is_same_v<T, double>)
      return std::bit_cast<int64_t>(held);
    else if constexpr (std::is_scalar_v<T>)
      return static_cast<int64_t>(held);
    else
      return 0;
  };
  const auto* text = std::get_if<std::string>(&argument);
  const auto* values = std::get_if<ValueIds>(&argument);
  const Ints ids = values != nullptr ? numbers_of<int64_t>(*values) : Ints{};
  return frl::CreateArgumentDirect(builder, static_cast<uint8_t>(argument.index()), std::visit(integer_of, argument),
                                   text != nullptr ? text->c_str() : nullptr,
                                   values != nullptr ? &ids : std::get_if<Ints>(&argument),
                                   std::get_if<Floats>(&argument));
}

Offset<frl::Check> Writer::add(const Check& entry) {
  return frl::CreateCheck(builder, static_cast<uint32_t>(entry.condition), add(entry.message));
}

std::vector<Offset<frl::Origin>> Writer::add(const Origins& origins) {
  std::vector<Offset<frl::Origin>> offsets;
  if (origins.size() == shared_origins) return offsets;
  offsets.reserve(origins.size());
  for (size_t handle = 0; handle < origins.size(); ++handle) {
    const auto& [name, target, module_path, line] = origins[handle];
    // In braces, so that they are added in this order with any compiler.
    const std::array texts{add(name), add(target), add(module_path), add(line.file), add(line.code)};
    offsets.push_back(frl::CreateOrigin(builder, texts[0], texts[1], texts[2], texts[3], line.number, texts[4]));
  }
  return offsets;
}

}  // namespace ferrule::core
