#include "core/program/reader.hpp"

#include <algorithm>
#include <bit>

#include "core/operators/table.hpp"

namespace ferrule::core {
namespace {

static_assert(std::endian::native == std::endian::little, "files and tensors are little-endian");

/// Tables may share strings and lists, which reading copies. No sound file grows by more than this factor.
constexpr size_t kMaxSharing = 256;

void check_is_padding(const Buffer& bytes) {
  check(bytes.text().find_first_not_of('\0') == std::string_view::npos, "{}: its padding is not zero", kDamaged);
}

}  // namespace

DType stored_dtype(int64_t code) {
  check(is_dtype(code), "{}: there is no dtype {}", kDamaged, code);
  return static_cast<DType>(code);
}

Reader::Reader(const frl::Program& program, const Buffer& file, size_t table_end, const OperatorTable& custom_operators)
    : custom_operators_(&custom_operators), allowance_(kMaxSharing * table_end) {
  const size_t start = aligned_size(table_end);
  size_t end = table_end;
  for (const frl::Segment segment : list_of(program.segments())) {
    check(segment.offset() == aligned_size(end) - start, "{}: its segments are out of order", kDamaged);
    check_is_padding(file.slice(end, aligned_size(end) - end));
    const Buffer bytes = file.slice(aligned_size(end), segment.size()).aligned();
    check(checksum(bytes.bytes()) == segment.checksum(), "{}: segment {} fails its checksum", kDamaged,
          segments_.size());
    segments_.push_back(bytes.watched(segment.checksum()));
    end = aligned_size(end) + bytes.size();
  }
  check_is_padding(file.slice(end, file.size() - end));
  if (program.blank_sizes() == nullptr || program.blank_sizes()->size() == 0) return;
  const std::vector<uint64_t> sizes = list_of(program.blank_sizes());
  const Buffer zeros = Buffer::zeros(std::ranges::max(sizes));
  for (const uint64_t size : sizes) blanks_.push_back(zeros.slice(0, size));
}

const Buffer& Reader::segment(int32_t index) const {
  if (index < -1 && -2 - int64_t{index} < std::ssize(blanks_)) return blanks_[-2 - int64_t{index}];
  check(index >= 0 && index < std::ssize(segments_), "{}: there is no segment {}", kDamaged, index);
  return segments_[index];
}

void Reader::spend(size_t bytes) {
  check(bytes <= allowance_, "{}: its tables repeat each other", kDamaged);
  allowance_ -= bytes;
}

std::string Reader::text_of(const flatbuffers::String* text) {
  spend(text == nullptr ? 0 : text->size());
  return flatbuffers::GetString(text);
}

const Operator& Reader::operator_of(const flatbuffers::String* target) {
  const std::string name = text_of(target);
  const Operator* op = find_operator(name, *custom_operators_);
  check(op != nullptr, "the program uses the operator {}, which needs a newer Ferrule or the plugin that declares it",
        name);
  return *op;
}

Argument Reader::read(const frl::Argument& argument) {
  switch (argument.kind()) {
    case FERRULE_ARGUMENT_NONE: return None{};
    case FERRULE_ARGUMENT_BOOL: return argument.integer() != 0;
    case FERRULE_ARGUMENT_INT: return argument.integer();
    case FERRULE_ARGUMENT_FLOAT: return std::bit_cast<double>(argument.integer());
    case FERRULE_ARGUMENT_STRING: return text_of(argument.text());
    case FERRULE_ARGUMENT_DTYPE: return stored_dtype(argument.integer());
    case FERRULE_ARGUMENT_INTS: return list_of<int64_t>(argument.integers());
    case FERRULE_ARGUMENT_FLOATS: return list_of<double>(argument.reals());
    case FERRULE_ARGUMENT_TENSOR: return static_cast<ValueId>(argument.integer());
    case FERRULE_ARGUMENT_TENSORS: return list_of<ValueId>(argument.integers());
    default: fail("{}: there is no argument kind {}", kDamaged, argument.kind());
  }
}

Value Reader::read(const frl::Value& stored) {
  Value value{text_of(stored.name()),
              {stored_dtype(stored.dtype()), list_of<int64_t>(stored.shape())},
              list_of<int32_t>(stored.order())};
  if (stored.segment() != -1) value.constant = segment(stored.segment());
  if (const frl::Quantization* source = stored.quantization()) {
    value.quantization = {source->axis(), list_of<double>(source->scales()), list_of<int64_t>(source->zero_points()),
                          source->minimum(), source->maximum()};
  }
  return value;
}

Tensor Reader::read_weight(const frl::Value& stored) {
  const TensorType type = read(stored).type;
  check_shape(type.shape);
  return {type, segment(stored.segment()).slice(0, type.byte_count())};
}

Origins Reader::read(const flatbuffers::Vector<flatbuffers::Offset<frl::Origin>>& stored) {
  if (stored.size() == 0) return shared_origins;
  Origins origins;
  for (const frl::Origin* origin : stored) {
    origins.add({text_of(origin->name()),
                 text_of(origin->target()),
                 text_of(origin->module_path()),
                 {text_of(origin->file()), origin->line(), text_of(origin->code())}});
  }
  return origins;
}

std::vector<Check> Reader::read_checks(const flatbuffers::Vector<flatbuffers::Offset<frl::Check>>* stored) {
  std::vector<Check> checks;
  if (stored == nullptr) return checks;
  for (const frl::Check* entry : *stored) checks.push_back({ValueId{entry->condition()}, text_of(entry->message())});
  return checks;
}

}  // namespace ferrule::core
