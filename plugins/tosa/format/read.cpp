#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "format/file.hpp"
#include "format/rules.hpp"

namespace ferrule::tosa {
namespace {

// Any field of a table may be absent.

template <class T>
std::vector<const T*> list_of(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
  return list == nullptr ? std::vector<const T*>() : std::vector<const T*>(list->begin(), list->end());
}

Ints ints_of(const flatbuffers::Vector<int32_t>* list) {
  return list == nullptr ? Ints() : Ints(list->begin(), list->end());
}

std::span<const std::byte> bytes_of(const flatbuffers::Vector<uint8_t>* data) {
  return data == nullptr ? std::span<const std::byte>() : std::as_bytes(std::span(data->data(), data->size()));
}

template <class Body>
void in_context(const std::string& context, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    throw Error(context + ": " + error.what());
  }
}

/// The verifier has checked the table as the kind that the file names.
template <class Table>
const Table& table_of(const wire::Operation& stored) {
  rule(stored.attributes() != nullptr && static_cast<Op>(stored.attributes_type()) == stored.op(),
       "lacks its attributes");
  return *static_cast<const Table*>(stored.attributes());
}

Attributes attributes_of(const wire::Operation& stored, Type result) {
  const auto ignores_nan = [](const auto& table) { return table.nan_mode() == wire::NanMode::IGNORE; };
  switch (stored.op()) {
    case Op::ARGMAX:
    case Op::REDUCE_MAX:
    case Op::REDUCE_MIN:
      return {.axis = table_of<wire::Axis>(stored).axis(), .ignores_nan = ignores_nan(table_of<wire::Axis>(stored))};
    case Op::REDUCE_ALL:
    case Op::REDUCE_ANY:
    case Op::REDUCE_PRODUCT:
    case Op::REDUCE_SUM:
    case Op::CONCAT:
    case Op::REVERSE: return {.axis = table_of<wire::Axis>(stored).axis()};
    case Op::AVG_POOL2D: {
      const auto& table = table_of<wire::AveragePool>(stored);
      return {.kernel = ints_of(table.kernel()),
              .stride = ints_of(table.stride()),
              .pad = ints_of(table.pad()),
              .accumulator = table.accumulator()};
    }
    case Op::MAX_POOL2D: {
      const auto& table = table_of<wire::MaxPool>(stored);
      return {.kernel = ints_of(table.kernel()),
              .stride = ints_of(table.stride()),
              .pad = ints_of(table.pad()),
              .ignores_nan = ignores_nan(table)};
    }
    case Op::CONV2D:
    case Op::CONV3D:
    case Op::DEPTHWISE_CONV2D: {
      const auto& table = table_of<wire::Convolution>(stored);
      return {.stride = ints_of(table.stride()),
              .dilation = ints_of(table.dilation()),
              .pad = ints_of(table.pad()),
              .accumulator = table.accumulator()};
    }
    case Op::TRANSPOSE_CONV2D: {
      const auto& table = table_of<wire::TransposedConvolution>(stored);
      return {.stride = ints_of(table.stride()), .pad = ints_of(table.pad()), .accumulator = table.accumulator()};
    }
    case Op::CLAMP: {
      const auto& table = table_of<wire::Clamp>(stored);
      return {.low = decode(result, bytes_of(table.low()), 1).front(),
              .high = decode(result, bytes_of(table.high()), 1).front(),
              .ignores_nan = ignores_nan(table)};
    }
    case Op::ARITHMETIC_RIGHT_SHIFT: return {.rounds = table_of<wire::RightShift>(stored).rounds()};
    case Op::MAXIMUM:
    case Op::MINIMUM: return {.ignores_nan = ignores_nan(table_of<wire::Extreme>(stored))};
    case Op::TRANSPOSE: return {.dims = ints_of(table_of<wire::Transpose>(stored).dims())};
    case Op::RESIZE: {
      const wire::ResizeMode mode = table_of<wire::Resize>(stored).mode();
      rule(mode == wire::ResizeMode::NEAREST || mode == wire::ResizeMode::BILINEAR,
           "the mode must be NEAREST or BILINEAR");
      return {.is_bilinear = mode == wire::ResizeMode::BILINEAR};
    }
    case Op::RESCALE: {
      const auto& table = table_of<wire::Rescale>(stored);
      rule(table.rounding() != wire::Rounding::UNKNOWN && table.rounding() <= wire::Rounding::MAX,
           "the rounding mode is not set");
      return {.scale32 = table.scale32(),
              .rounds_twice = table.rounding() == wire::Rounding::DOUBLE,
              .per_channel = table.per_channel(),
              .input_unsigned = table.input_unsigned(),
              .output_unsigned = table.output_unsigned()};
    }
    case Op::CUSTOM:
      throw Error("no implementation of '" + flatbuffers::GetString(table_of<wire::Custom>(stored).name()) +
                  "' is known");
    default: return {};
  }
}

std::optional<uint32_t> debug_handle_of(const wire::Operation& stored) {
  const flatbuffers::String* text = stored.location() == nullptr ? nullptr : stored.location()->text();
  if (text == nullptr || !std::string_view(text->data(), text->size()).starts_with(kBeforeDebugHandle)) return {};
  uint32_t handle = 0;
  const auto read = std::from_chars(text->data() + kBeforeDebugHandle.size(), text->data() + text->size(), handle);
  return read.ec == std::errc() ? std::optional(handle) : std::nullopt;
}

class Reader {
 public:
  Graph read(const wire::Block& block) && {
    for (const wire::Tensor* tensor : list_of(block.tensors())) {
      declare({flatbuffers::GetString(tensor->name()), tensor->type(), ints_of(tensor->shape()), false,
               bytes_of(tensor->data())});
      rule(!tensor->is_unranked() && tensor->type() != Type::SHAPE, "the tensor ", graph_.tensors.back().name,
           " has no fixed shape");
    }
    for (const wire::Sizes* sizes : list_of(block.sizes()))
      declare({flatbuffers::GetString(sizes->name()), Type::SHAPE, {sizes->count()}, false, bytes_of(sizes->data())});
    graph_.inputs = ids_of(block.inputs());
    graph_.outputs = ids_of(block.outputs());
    for (const TensorId input : graph_.inputs) {
      define(input);
      in_context("the input " + graph_.tensors[input].name, [&] { check_tensor(graph_.tensors[input]); });
    }
    for (const wire::Operation* operation : list_of(block.operations())) add(*operation);
    sort_operations();
    for (const Operation& operation : graph_.operations)
      in_context(graph_.describe(operation), [&] { check(operation); });
    for (const TensorId output : graph_.outputs)
      rule(defined_.contains(output), "nothing computes the output ", graph_.tensors[output].name);
    return std::move(graph_);
  }

 private:
  void declare(Tensor tensor) {
    rule(ids_.try_emplace(tensor.name, graph_.tensors.size()).second, "two tensors are called ", tensor.name);
    graph_.tensors.push_back(std::move(tensor));
  }

  void define(TensorId id) {
    rule(defined_.insert(id).second, "the tensor ", graph_.tensors[id].name, " is written twice");
  }

  std::vector<TensorId> ids_of(const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* names) const {
    std::vector<TensorId> ids;
    for (const flatbuffers::String* name : list_of(names)) {
      const auto found = ids_.find(name->str());
      rule(found != ids_.end(), "there is no tensor called ", name->str());
      ids.push_back(found->second);
    }
    return ids;
  }

  void add(const wire::Operation& stored) {
    Operation operation{stored.op(), {}};
    in_context(name_of(stored.op()), [&] {
      check_is_known(stored.op());
      const std::vector<TensorId> outputs = ids_of(stored.outputs());
      if (stored.op() == Op::CUSTOM) attributes_of(stored, Type::UNKNOWN);
      rule(outputs.size() == 1, "needs one output, not ", outputs.size());
      operation.output = outputs.front();
    });
    in_context(graph_.describe(operation), [&] {
      Tensor& output = graph_.tensors[operation.output];
      operation.inputs = ids_of(stored.inputs());
      define(operation.output);
      check_tensor(output);
      if (stored.op() != Op::CONST && stored.op() != Op::CONST_SHAPE) {
        operation.attributes = attributes_of(stored, output.type);
        operation.debug_handle = debug_handle_of(stored);
        graph_.operations.push_back(std::move(operation));
        return;
      }
      const size_t size = byte_count(output.type, element_count(output.shape));
      rule(output.data.size() >= size, "has ", output.data.size(), " bytes of data, and needs ", size);
      output.is_constant = true;
    });
  }

  /// The format lets operations stand in any order.
  void sort_operations() {
    std::vector<Operation> all = std::exchange(graph_.operations, {});
    std::multimap<TensorId, size_t> readers;
    std::vector<size_t> waiting_for(all.size());
    std::set<size_t> ready;
    const std::set<TensorId> inputs(graph_.inputs.begin(), graph_.inputs.end());
    for (size_t index = 0; index < all.size(); ++index) {
      for (const TensorId input : all[index].inputs) {
        rule(defined_.contains(input), graph_.describe(all[index]), ": nothing computes its input ",
             graph_.tensors[input].name);
        if (graph_.tensors[input].is_constant || inputs.contains(input)) continue;
        readers.emplace(input, index);
        ++waiting_for[index];
      }
      if (waiting_for[index] == 0) ready.insert(index);
    }
    while (!ready.empty()) {
      const Operation& next = graph_.operations.emplace_back(all[ready.extract(ready.begin()).value()]);
      for (auto [reader, end] = readers.equal_range(next.output); reader != end; ++reader) {
        if (--waiting_for[reader->second] == 0) ready.insert(reader->second);
      }
    }
    for (size_t index = 0; index < all.size(); ++index)
      rule(waiting_for[index] == 0, graph_.describe(all[index]), ": depends on a cycle");
  }

  void check(const Operation& operation) const {
    const Tensor& output = graph_.tensors[operation.output];
    signature_of(graph_, operation, output.type);
    const Ints shape = result_shape(graph_, operation, output.type);
    rule(shape == output.shape, "the output must have the shape ", text_of(shape), ", not ", text_of(output.shape));
  }

  Graph graph_;
  std::map<std::string, TensorId> ids_;
  std::set<TensorId> defined_;
};

}  // namespace

bool is_tosa_file(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && wire::FileBufferHasIdentifier(bytes.data());
}

Graph read_file(std::span<const std::byte> bytes) {
  constexpr flatbuffers::uoffset_t kMostTables = 20'000'000;
  rule(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "TOSA files of 2 GiB and more are not supported");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), 64, kMostTables);
  rule(is_tosa_file(bytes), "this is not a TOSA file");
  // Older files number their attributes differently, so their version is read before the rest is verified.
  const wire::File& file = *wire::GetFile(bytes.data());
  const auto* root = reinterpret_cast<const flatbuffers::Table*>(&file);
  constexpr const char* kDamaged = "the TOSA file is damaged or cut short";
  rule(verifier.VerifyOffset(0) != 0 && root->VerifyTableStart(verifier) &&
           root->VerifyOffsetRequired(verifier, wire::File::VT_VERSION) && verifier.VerifyTable(file.version()) &&
           verifier.EndTable(),
       kDamaged);
  rule(file.version()->first() == 1, "the file is TOSA ", file.version()->first(), '.', file.version()->second(),
       ", and only version 1 is supported");
  rule(wire::VerifyFileBuffer(verifier), kDamaged);

  const auto main_of = [](const auto& list) {
    rule(!list.empty(), "the TOSA file holds no graph");
    const auto found =
        std::ranges::find(list, "main", [](const auto* item) { return flatbuffers::GetString(item->name()); });
    return found == list.end() ? list.front() : *found;
  };
  return Reader().read(*main_of(list_of(main_of(list_of(file.regions()))->blocks())));
}

}  // namespace ferrule::tosa
