#include "core/formats/pte/method_writer.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <variant>

#include "core/data/check.hpp"
#include "core/formats/pte/layout.hpp"
#include "ferrule/range_allocator.hpp"
#include "pte_generated.h"

namespace ferrule::core::pte {

struct MethodWriter::Method {
  /// What a tensor and its views share.
  struct Storage {
    size_t size;
    std::optional<Buffer> contents{};  ///< of a constant, or the first value of a state
    std::optional<std::string> state_name{};
  };
  struct TensorValue {
    TensorType type;
    size_t storage;
    bool is_view = false;
  };
  struct List {
    wire::Content kind;
    Slots items;
  };
  using Value = std::variant<Argument, TensorValue, List>;
  struct Instruction {
    wire::Action action;
    int32_t callee;
    Slots arguments;
  };

  Slot add(Value value) {
    values.push_back(std::move(value));
    return static_cast<Slot>(values.size() - 1);
  }
  Slot add(TensorType type, Storage storage) {
    check(std::ranges::all_of(type.shape, [](int64_t size) { return size <= INT32_MAX; }),
          "a .pte has no sizes of 2^31 or more");
    storages.push_back(std::move(storage));
    return add(TensorValue{std::move(type), storages.size() - 1});
  }
  const Value& operator[](Slot slot) const { return values[static_cast<size_t>(slot)]; }

  std::vector<Storage> storages;
  std::deque<Value> values;
  std::vector<Instruction> instructions;
  std::vector<std::string> kernels;
  std::vector<Delegate> delegates;
  std::map<std::string, Buffer> named_data;
};

namespace {

using flatbuffers::Offset;
using Method = MethodWriter::Method;

constexpr size_t kTensorAlignment = 16;
constexpr size_t kSegmentAlignment = 128;

int8_t code_of(DType dtype) { return std::ranges::find(kDTypeCodes, dtype, &std::pair<DType, int8_t>::first)->second; }

template <class Number>
std::vector<Number> numbers_of(const Slots& slots) {
  std::vector<Number> numbers(slots.size());
  std::ranges::transform(slots, numbers.begin(), [](Slot slot) { return static_cast<Number>(slot); });
  return numbers;
}

struct Arena {
  std::vector<std::optional<size_t>> offsets;  ///< for each storage that is no constant
  size_t size = 0;
};

/// A tensor has its memory from the first instruction that names it to the last.
Arena plan_arena(const Method& method, const Slots& inputs, const Slots& outputs) {
  const auto for_each_storage = [&](const Slots& slots, const auto& function) {
    for (const Slot slot : slots) {
      const auto* list = std::get_if<Method::List>(&method[slot]);
      for (const Slot item : list != nullptr ? list->items : Slots{slot}) {
        const auto* tensor = std::get_if<Method::TensorValue>(&method[item]);
        if (tensor != nullptr && !method.storages[tensor->storage].contents) function(tensor->storage);
      }
    }
  };
  std::vector<size_t> last_use(method.storages.size());
  for (size_t step = 0; step < method.instructions.size(); ++step)
    for_each_storage(method.instructions[step].arguments, [&](size_t storage) { last_use[storage] = step; });
  for_each_storage(outputs, [&](size_t storage) { last_use[storage] = SIZE_MAX; });

  Arena arena{std::vector<std::optional<size_t>>(method.storages.size())};
  RangeAllocator ranges(kTensorAlignment);
  const auto allocate = [&](size_t storage) {
    if (!arena.offsets[storage]) arena.offsets[storage] = ranges.allocate(method.storages[storage].size);
  };
  for (size_t storage = 0; storage < method.storages.size(); ++storage) {
    if (method.storages[storage].state_name) allocate(storage);
  }
  for_each_storage(inputs, allocate);
  for (size_t step = 0; step < method.instructions.size(); ++step) {
    for_each_storage(method.instructions[step].arguments, allocate);
    for_each_storage(method.instructions[step].arguments, [&](size_t storage) {
      if (last_use[storage] != step) return;
      last_use[storage] = SIZE_MAX;
      ranges.release(arena.offsets[storage].value_or(0), method.storages[storage].size);
    });
  }
  for_each_storage(outputs, allocate);
  arena.size = ranges.size() + FERRULE_ALIGNMENT;  // XNNPACK reads a little past a tensor's end.
  return arena;
}

/// The bytes behind the FlatBuffer.
class Segments {
 public:
  /// Returns the index of the segment, which then grows with each append.
  uint32_t begin() {
    pad_to(kSegmentAlignment);
    ranges_.emplace_back(size_, 0);
    return static_cast<uint32_t>(ranges_.size() - 1);
  }
  /// Returns the offset in the segment.
  uint64_t append(std::span<const std::byte> bytes) {
    pad_to(kTensorAlignment);
    const uint64_t offset = size_ - ranges_.back().first;
    parts_.push_back(bytes);
    size_ += bytes.size();
    ranges_.back().second = offset + bytes.size();
    return offset;
  }
  uint32_t add(const Buffer& bytes) {
    const uint32_t index = begin();
    append(bytes.bytes());
    return index;
  }
  static std::span<const std::byte> zeros(size_t count) {
    static constexpr std::array<std::byte, kSegmentAlignment> kZeros{};
    return std::span(kZeros).first(count);
  }

  const std::vector<std::pair<uint64_t, uint64_t>>& ranges() const { return ranges_; }
  Parts parts() const { return parts_; }
  uint64_t size() const { return size_; }

 private:
  void pad_to(size_t alignment) { size_ += parts_.emplace_back(zeros(-size_ % alignment)).size(); }

  std::vector<std::pair<uint64_t, uint64_t>> ranges_;
  std::vector<std::span<const std::byte>> parts_;
  uint64_t size_ = 0;
};

class Serializer {
 public:
  Serializer(const Method& method, const Slots& inputs, const Slots& outputs)
      : method_(method), arena_(plan_arena(method, inputs, outputs)), data_indices_(method.storages.size()) {
    const auto constants = add_contents(false);
    const std::vector first_values{add_contents(true)};
    const std::vector methods{add_method(inputs, outputs)};
    std::vector<Offset<wire::NamedData>> named;
    named.reserve(method.named_data.size());
    for (const auto& [key, bytes] : method.named_data)
      named.push_back(wire::CreateNamedDataDirect(builder_, key.c_str(), segments_.add(bytes)));
    std::vector<Offset<wire::Segment>> ranges;
    for (const auto& [offset, size] : segments_.ranges()) ranges.push_back(wire::CreateSegment(builder_, offset, size));
    const std::vector<Offset<wire::Bytes>> none;
    wire::FinishProgramBuffer(builder_, wire::CreateProgramDirect(builder_, 0, &methods, &none, &none, &ranges,
                                                                  constants, &first_values, &named));
  }

  void write(const std::function<void(Parts)>& sink) const {
    const auto tables = std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
    Header header{.program_size = tables.size() + sizeof(Header), .segments_size = segments_.size()};
    const auto padding = Segments::zeros(-header.program_size % kSegmentAlignment);
    header.segments_offset = header.program_size + padding.size();
    // Only the root's offset counts from before the header.
    const uint32_t root = flatbuffers::ReadScalar<uint32_t>(tables.data()) + sizeof(Header);
    std::vector<std::span<const std::byte>> parts{std::as_bytes(std::span(&root, 1)), tables.subspan(4, 4),
                                                  std::as_bytes(std::span(&header, 1)), tables.subspan(Header::kOffset),
                                                  padding};
    parts.insert(parts.end(), segments_.parts().begin(), segments_.parts().end());
    parts.push_back(Segments::zeros(kTensorAlignment));  // for a file that is mapped, and read a little too far
    sink(parts);
  }

 private:
  Offset<wire::Offsets> add_contents(bool of_states) {
    const uint32_t segment = segments_.begin();
    std::vector<uint64_t> offsets{0};
    for (size_t index = 0; index < method_.storages.size(); ++index) {
      const auto& [size, contents, state_name] = method_.storages[index];
      if (!contents || state_name.has_value() != of_states) continue;
      data_indices_[index] = static_cast<uint32_t>(offsets.size());
      offsets.push_back(segments_.append(contents->bytes()));
    }
    return wire::CreateOffsetsDirect(builder_, segment, &offsets);
  }

  template <class Table>
  Offset<wire::Value> value_of(wire::Content kind, Offset<Table> table) {
    return wire::CreateValue(builder_, kind, table.Union());
  }

  Offset<wire::Value> add_value(const Method::TensorValue& tensor) {
    const Method::Storage& storage = method_.storages[tensor.storage];
    const std::vector<int32_t> shape(tensor.type.shape.begin(), tensor.type.shape.end());
    std::vector<uint8_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    const std::optional<size_t> offset = arena_.offsets[tensor.storage];
    const auto place =
        offset ? wire::CreatePlace(builder_, 1, static_cast<uint32_t>(*offset), static_cast<uint32_t>(*offset >> 32U))
               : 0;
    const auto details = storage.state_name && !tensor.is_view
                             ? wire::CreateTensorDetailsDirect(builder_, 0, storage.state_name->c_str())
                             : 0;
    const uint32_t data = storage.state_name && tensor.is_view ? 0 : data_indices_[tensor.storage];
    return value_of(wire::Content::Tensor, wire::CreateTensorDirect(builder_, code_of(tensor.type.dtype), 0, &shape,
                                                                    &order, false, data, place, 0, 0, details));
  }

  Offset<wire::Value> add_value(const Method::List& list) {
    if (list.kind == wire::Content::Ints)
      return value_of(list.kind, wire::CreateInts(builder_, builder_.CreateVector(numbers_of<int64_t>(list.items))));
    return value_of(list.kind, wire::CreateTensors(builder_, builder_.CreateVector(numbers_of<int32_t>(list.items))));
  }

  Offset<wire::Value> add_value(const Argument& argument) {
    using enum wire::Content;
    if (const auto* flag = std::get_if<bool>(&argument)) return value_of(Bool, wire::CreateBool(builder_, *flag));
    if (const auto* integer = std::get_if<int64_t>(&argument))
      return value_of(Int, wire::CreateInt(builder_, *integer));
    if (const auto* dtype = std::get_if<DType>(&argument))
      return value_of(Int, wire::CreateInt(builder_, code_of(*dtype)));
    if (const auto* real = std::get_if<double>(&argument)) return value_of(Double, wire::CreateDouble(builder_, *real));
    if (const auto* list = std::get_if<Floats>(&argument))
      return value_of(Doubles, wire::CreateDoublesDirect(builder_, list));
    if (const auto* text = std::get_if<std::string>(&argument))
      return value_of(String, wire::CreateStringDirect(builder_, text->c_str()));
    return value_of(Null, wire::CreateNull(builder_));
  }

  Offset<wire::Delegate> add_delegate(const Delegate& delegate) {
    std::vector<Offset<wire::Setting>> settings;
    for (const auto& [key, value] : delegate.settings) {
      const std::vector<uint8_t> bytes(value.begin(), value.end());
      settings.push_back(wire::CreateSettingDirect(builder_, key.c_str(), &bytes));
    }
    return wire::CreateDelegateDirect(builder_, delegate.id.c_str(),
                                      wire::CreatePayloadPlace(builder_, true, segments_.add(delegate.payload)),
                                      &settings);
  }

  Offset<wire::Method> add_method(const Slots& input_slots, const Slots& output_slots) {
    std::vector<Offset<wire::Value>> values;
    values.reserve(method_.values.size());
    for (const Method::Value& value : method_.values)
      values.push_back(std::visit([&](const auto& content) { return add_value(content); }, value));
    std::vector<Offset<wire::Instruction>> instructions;
    for (const auto& [action, callee, arguments] : method_.instructions) {
      const auto call = wire::CreateCall(builder_, callee, builder_.CreateVector(numbers_of<int32_t>(arguments)));
      instructions.push_back(wire::CreateInstruction(builder_, action, call.Union()));
    }
    std::vector<Offset<wire::Kernel>> kernels;
    for (const std::string& kernel : method_.kernels) {
      const size_t dot = kernel.find('.');
      kernels.push_back(wire::CreateKernelDirect(builder_, kernel.substr(0, dot).c_str(),
                                                 dot == std::string::npos ? "" : kernel.c_str() + dot + 1));
    }
    std::vector<Offset<wire::Delegate>> delegates;
    delegates.reserve(method_.delegates.size());
    for (const Delegate& delegate : method_.delegates) delegates.push_back(add_delegate(delegate));
    const std::vector<int32_t> inputs = numbers_of<int32_t>(input_slots);
    const std::vector<int32_t> outputs = numbers_of<int32_t>(output_slots);
    const std::vector chains{wire::CreateChainDirect(builder_, &inputs, &outputs, &instructions)};
    const std::vector<int64_t> arena_sizes{0, static_cast<int64_t>(arena_.size)};
    const auto nesting = wire::CreateNestingDirect(builder_, "", "");
    return wire::CreateMethodDirect(builder_, "forward", nesting, &values, &inputs, &outputs, &chains, &kernels,
                                    &delegates, &arena_sizes);
  }

  const Method& method_;
  Arena arena_;
  std::vector<uint32_t> data_indices_;  ///< for each storage
  Segments segments_;
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

MethodWriter::MethodWriter() : method_(std::make_unique<Method>()) {}
MethodWriter::~MethodWriter() = default;

Slot MethodWriter::tensor(TensorType type) {
  const size_t size = type.byte_count();
  return method_->add(std::move(type), {size});
}

Slot MethodWriter::constant(const Tensor& contents) {
  const size_t size = contents.type.byte_count();
  // An empty constant would have no address, which ExecuTorch takes for a mistake.
  return size == 0 ? tensor(contents.type) : method_->add(contents.type, {size, contents.buffer});
}

Slot MethodWriter::state(const std::string& name, const Tensor& first_value) {
  return method_->add(first_value.type, {first_value.type.byte_count(), first_value.buffer, name});
}

Slot MethodWriter::view(Slot tensor, const Shape& shape) {
  const auto base = std::get<Method::TensorValue>((*method_)[tensor]);
  return base.type.shape == shape ? tensor
                                  : method_->add(Method::TensorValue{{base.type.dtype, shape}, base.storage, true});
}

Slot MethodWriter::plain(const Argument& argument) {
  const auto* list = std::get_if<Ints>(&argument);
  if (list == nullptr) return method_->add(argument);
  Slots items;
  for (const int64_t item : *list) items.push_back(plain(item));
  return method_->add(Method::List{wire::Content::Ints, std::move(items)});
}

Slot MethodWriter::list(const Slots& tensors, bool is_optional) {
  return method_->add(Method::List{is_optional ? wire::Content::OptionalTensors : wire::Content::Tensors, tensors});
}

const TensorType& MethodWriter::type_of(Slot tensor) const {
  return std::get<Method::TensorValue>((*method_)[tensor]).type;
}

bool MethodWriter::outlives_a_call(Slot tensor) const {
  return method_->storages[std::get<Method::TensorValue>((*method_)[tensor]).storage].contents.has_value();
}

void MethodWriter::call(std::string_view kernel, Slots arguments, const Slots& results, bool is_in_place) {
  std::vector<std::string>& kernels = method_->kernels;
  const auto callee = static_cast<int32_t>(std::ranges::find(kernels, kernel) - kernels.begin());
  if (callee == std::ssize(kernels)) kernels.emplace_back(kernel);
  if (!is_in_place) arguments.insert(arguments.end(), results.begin(), results.end());
  arguments.push_back(results.size() == 1 ? results.front() : list(results));  // what the kernel returns
  method_->instructions.push_back({wire::Action::KernelCall, callee, std::move(arguments)});
}

void MethodWriter::call(Delegate delegate, const Slots& inputs, const Slots& outputs) {
  Slots arguments = inputs;
  arguments.insert(arguments.end(), outputs.begin(), outputs.end());
  method_->instructions.push_back(
      {wire::Action::DelegateCall, static_cast<int32_t>(method_->delegates.size()), arguments});
  method_->delegates.push_back(std::move(delegate));
}

void MethodWriter::add_named_data(const std::string& key, const std::function<Buffer()>& bytes) {
  if (!method_->named_data.contains(key)) method_->named_data[key] = bytes();
}

void MethodWriter::write(const Slots& inputs, const Slots& outputs, const std::function<void(Parts)>& sink) const {
  Serializer(*method_, inputs, outputs).write(sink);
}

}  // namespace ferrule::core::pte
