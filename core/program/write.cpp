#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "core/data/atomic_file.hpp"
#include "core/program/program_file.hpp"
#include "core/generic/input_shapes.hpp"
#include "program_generated.h"

namespace ferrule::core {
namespace {

using flatbuffers::Offset;

class Writer {
 public:
  void write(const Model& model, const std::function<void(Parts)>& sink) {
    const auto graph = add(model.graph);
    const auto lowerings = add_all(model.lowerings);
    const auto source = model.source ? add(*model.source) : 0;
    std::vector<int32_t> samples;
    samples.reserve(model.samples.size());
    for (const Tensor& sample : model.samples) samples.push_back(segment_of(sample.buffer));
    builder_.Finish(frl::CreateProgramDirect(builder_, &segments_, graph, &lowerings, &samples,
                                             model.sample_problem.c_str(), source, model.signature.c_str()));

    static constexpr std::array<std::byte, FERRULE_ALIGNMENT> kZeros{};
    const auto padding_after = [](size_t size) { return std::span(kZeros).first(aligned_size(size) - size); };
    const auto table = std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
    ProgramHeader header{{}, ProgramHeader::kVersion, checksum(table), table.size(), 0};
    std::ranges::copy(ProgramHeader::kMagic, header.magic.begin());
    std::vector<std::span<const std::byte>> parts{std::as_bytes(std::span(&header, 1)), table,
                                                  padding_after(sizeof(header) + table.size())};
    for (const Buffer& segment : contents_) parts.insert(parts.end(), {segment.bytes(), padding_after(segment.size())});
    parts.emplace_back(kZeros);  // The last segment needs readable bytes behind it too.
    for (const auto& part : parts) header.file_size += part.size();
    sink(parts);
  }

 private:
  /// Buffers that share their bytes share a segment.
  int32_t segment_of(const Buffer& buffer) {
    const auto [entry, is_new] =
        segment_ids_.try_emplace({buffer.data(), buffer.size()}, static_cast<int32_t>(segments_.size()));
    if (is_new) {
      const uint64_t offset = segments_.empty() ? 0 : segments_.back().offset() + aligned_size(segments_.back().size());
      segments_.emplace_back(offset, buffer.size(), checksum(buffer.bytes()));
      contents_.push_back(buffer);
    }
    return entry->second;
  }

  template <class Number>
  static std::vector<Number> numbers_of(const ValueIds& ids) {
    std::vector<Number> numbers;
    for (const ValueId id : ids) numbers.push_back(static_cast<Number>(id));
    return numbers;
  }

  Offset<flatbuffers::String> add(const std::string& text) { return builder_.CreateSharedString(text); }

  Offset<frl::Value> add(const Value& value) {
    Offset<frl::Quantization> quantization;
    if (const auto& source = value.quantization) {
      quantization = frl::CreateQuantizationDirect(builder_, source->axis, &source->scales, &source->zero_points,
                                                   source->minimum, source->maximum);
    }
    return frl::CreateValueDirect(builder_, value.name.c_str(), static_cast<int32_t>(value.type.dtype),
                                  &value.type.shape, &value.order, value.constant ? segment_of(*value.constant) : -1,
                                  quantization);
  }

  Offset<frl::Argument> add(const Argument& argument) {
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
    return frl::CreateArgumentDirect(builder_, static_cast<uint8_t>(argument.index()), std::visit(integer_of, argument),
                                     text != nullptr ? text->c_str() : nullptr,
                                     values != nullptr ? &ids : std::get_if<Ints>(&argument),
                                     std::get_if<Floats>(&argument));
  }

  Offset<frl::Node> add(const Node& node) {
    const auto arguments = builder_.CreateVector(add_all(node.arguments));
    const auto outputs = builder_.CreateVector(numbers_of<uint32_t>(node.outputs));
    return frl::CreateNode(builder_, add(node.op->name), arguments, outputs, node.debug_handle, node.is_quantized);
  }

  Offset<frl::Origin> add(const Origin& origin) {
    // In braces, so that they are added in this order with any compiler.
    const std::array texts{add(origin.name), add(origin.target), add(origin.module_path), add(origin.line.file),
                           add(origin.line.code)};
    return frl::CreateOrigin(builder_, texts[0], texts[1], texts[2], texts[3], origin.line.number, texts[4]);
  }

  Offset<frl::State> add(const State& state) {
    return frl::CreateState(builder_, static_cast<uint32_t>(state.input), static_cast<uint32_t>(state.output),
                            segment_of(state.initial));
  }

  Offset<frl::Check> add(const Check& entry) {
    return frl::CreateCheck(builder_, static_cast<uint32_t>(entry.condition), add(entry.message));
  }

  Offset<frl::Graph> add(const Graph& graph) {
    const auto values = add_all(graph.values);
    const auto nodes = add_all(graph.nodes);
    const auto inputs = numbers_of<uint32_t>(graph.inputs);
    const auto outputs = numbers_of<uint32_t>(graph.outputs);
    const auto states = add_all(graph.states);
    const auto origins = add_all(graph.origins);
    const auto checks = add_all(graph.checks);
    std::vector<frl::InputWrite> writes;
    writes.reserve(graph.input_writes.size());
    for (const auto& [input, value] : graph.input_writes) writes.emplace_back(input, static_cast<uint32_t>(value));
    return frl::CreateGraphDirect(builder_, &values, &nodes, &inputs, &outputs, &states, &origins, &writes, &checks);
  }

  Offset<frl::Source> add(const Source& source) {
    std::vector<Offset<frl::Value>> weights;
    weights.reserve(source.weights.size());
    for (const auto& [path, weight] : source.weights)
      weights.push_back(add(Value{path, weight.type, contiguous_order(weight.type.shape.size()), weight.buffer}));
    return frl::CreateSourceDirect(builder_, segment_of(source.json), &weights);
  }

  Offset<frl::Partition> add(const Partition& partition) {
    std::vector<Offset<frl::Option>> options;
    options.reserve(partition.options.size());
    for (const auto& [key, value] : partition.options)
      options.push_back(frl::CreateOptionDirect(builder_, key.c_str(), value.c_str()));
    std::vector<frl::NodeRange> steps;
    steps.reserve(partition.steps.size());
    for (const NodeRange& step : partition.steps) steps.emplace_back(step.begin, step.end);
    const auto& payload = partition.payload;
    return frl::CreatePartitionDirect(builder_, partition.backend.c_str(), partition.plugin_version.c_str(), &options,
                                      &steps, payload ? segment_of(payload->bytes) : -1,
                                      payload ? payload->version : 0);
  }

  Offset<frl::Lowering> add(const Lowering& lowering) {
    const auto graph = add(lowering.graph);
    const auto partitions = add_all(lowering.partitions);
    std::vector<Offset<frl::Decline>> declines;
    for (uint32_t node = 0; node < lowering.declines.size(); ++node) {
      for (const auto& [backend, reason] : lowering.declines[node]) {
        const auto name = add(backend);
        declines.push_back(frl::CreateDecline(builder_, node, name, add(reason)));
      }
    }
    const auto named_backends = add_all(lowering.named_backends);
    std::vector<Offset<frl::Option>> pins;
    pins.reserve(lowering.pins.size());
    for (const auto& [subject, backend] : lowering.pins)
      pins.push_back(frl::CreateOptionDirect(builder_, subject.c_str(), backend.c_str()));
    return frl::CreateLoweringDirect(builder_, graph, &partitions, &declines, &named_backends, &pins);
  }

  template <class Items>
  auto add_all(const Items& items) -> std::vector<decltype(add(items[0]))> {
    std::vector<decltype(add(items[0]))> offsets;
    offsets.reserve(items.size());
    for (const auto& item : items) offsets.push_back(add(item));
    return offsets;
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<frl::Segment> segments_;
  std::vector<Buffer> contents_;
  std::map<std::pair<const std::byte*, size_t>, int32_t> segment_ids_;
};

}  // namespace

void write_program(const Model& model, const std::function<void(Parts)>& sink) { Writer().write(model, sink); }

void write_program(const std::filesystem::path& path, const Model& model) {
  write_program(model, [&](Parts parts) { write_atomically(path, parts); });
}

}  // namespace ferrule::core
