#include "kernels/simd/compressed/weights.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace ferrule::kernels::simd {
namespace {

/// From the start of a column to each of its numbers.
std::vector<int64_t> offsets_in_a_column(const TensorView& numbers) {
  TensorView depth = depth_of(numbers);
  depth.offset = 0;
  std::vector<int64_t> offsets;
  offsets.reserve(depth.element_count());
  for_each_index(depth, [&](const Index& index) { offsets.push_back(depth.offset_of(index)); });
  return offsets;
}

int64_t start_of(const TensorView& numbers, int64_t group, int64_t column) {
  return numbers.offset + group * numbers.strides[0] + column * numbers.strides[1];
}

/// Calls `body(read)`, where `read(offset)` gives the bits to store for the number there.
template <class Body>
void with_reader(const WeightSource& source, const Body& body) {
  const auto* bytes = static_cast<const uint8_t*>(source.numbers.data);
  const DType dtype = source.numbers.dtype;
  if (source.is_nibbles) return body([=](int64_t at) -> uint32_t { return (bytes[at >> 1] >> (4 * (at & 1))) & 15; });
  if (size_of(dtype) == 1)
    return body([=, flip = dtype == DType::kUInt8 ? 0x80U : 0U](int64_t at) -> uint32_t { return bytes[at] ^ flip; });
  if (dtype == DType::kFloat32) {
    return body([numbers = static_cast<const float*>(source.numbers.data)](int64_t at) -> uint32_t {
      return BFloat16(numbers[at]).bits;
    });
  }
  body([numbers = static_cast<const uint16_t*>(source.numbers.data)](int64_t at) -> uint32_t { return numbers[at]; });
}

/// Where each weight of a word starts in it. Those of one step lie as far apart as the arithmetic's numbers do, so that
/// a pair of shifts brings them all into place.
std::array<int, 8> shifts_of(const WeightLayout& layout) {
  const int count = numbers_in_a_word(layout.arithmetic);
  std::array<int, 8> shifts{};
  for (int at = 0; at < layout.weights_in_a_word(); ++at)
    shifts[at] = at % count * (32 / count) + at / count * width_of(layout.storage);
  return shifts;
}

/// The CPU converts float16 from half a vector, so there a vector of words is two of those and not lanes of pairs.
void unzip_halves(uint32_t* words, int64_t lanes) {
  std::array<uint16_t, 32> halves{};
  for (int64_t lane = 0; lane < lanes; ++lane) {
    halves[lane] = static_cast<uint16_t>(words[lane]);
    halves[lanes + lane] = static_cast<uint16_t>(words[lane] >> 16U);
  }
  std::memcpy(words, halves.data(), lanes * sizeof(uint32_t));
}

/// `padding` fills the last word of each segment. Returns the end of the words.
template <int64_t Count, class Read>
uint32_t* pack_segment(const WeightLayout& layout, const std::array<int, 8>& shifts, const Read& read, int64_t start,
                       const int64_t* offsets, uint32_t padding, uint32_t* words) {
  const int64_t lanes = layout.lanes;
  int64_t left = layout.segment_length;
  for (; left >= Count; left -= Count, offsets += Count, words += lanes) {
    uint32_t word = 0;
#pragma GCC unroll 8
    for (int64_t at = 0; at < Count; ++at) word |= read(start + offsets[at]) << shifts[at];
    *words = word;
  }
  if (left == 0) return words;
  for (int64_t at = 0; at < Count; ++at) *words |= (at < left ? read(start + offsets[at]) : padding) << shifts[at];
  return words + lanes;
}

/// For a column whose weights follow each other in whole words, as a linear layer's do: each byte of four goes to its
/// place in the word by a table.
class WordShuffle {
 public:
  WordShuffle(const WeightLayout& layout, const WeightSource& source)
      : bytes_(static_cast<const uint8_t*>(source.numbers.data)), width_(width_of(layout.storage)) {
    const std::array<int, 8> shifts = shifts_of(layout);
    const uint32_t flip = source.numbers.dtype == DType::kUInt8 ? 0x80 : 0;
    for (int bit = 0; bit < 32; bit += 4) {
      for (uint32_t byte = 0; byte < 256; ++byte)
        tables_[bit / 8][byte] |= (((byte ^ flip) >> bit % 8) & 15U) << (shifts[bit / width_] + bit % width_);
    }
  }

  static bool suits(const WeightLayout& layout, const WeightSource& source, const std::vector<int64_t>& offsets) {
    const int source_width = source.is_nibbles ? 4 : 8 * static_cast<int>(size_of(source.numbers.dtype));
    return source_width == width_of(layout.storage) && layout.segment_length % layout.weights_in_a_word() == 0 &&
           std::ranges::adjacent_find(offsets, [](int64_t at, int64_t next) { return next != at + 1; }) ==
               offsets.end();
  }

  uint32_t* operator()(int64_t start, int64_t count, int64_t lanes, uint32_t* words) const {
    for (const uint8_t *from = bytes_ + start * width_ / 8, *end = from + 4 * count; from != end;
         from += 4, words += lanes)
      *words = tables_[0][from[0]] | tables_[1][from[1]] | tables_[2][from[2]] | tables_[3][from[3]];
    return words;
  }

 private:
  const uint8_t* bytes_;
  int width_;
  std::array<std::array<uint32_t, 256>, 4> tables_{};
};

template <class Read>
void pack_block(const WeightLayout& layout, const WeightSource& source, const std::vector<int64_t>& offsets,
                const Read& read, const std::optional<WordShuffle>& shuffle, int64_t block, std::byte* packed) {
  const int64_t lanes = layout.lanes;
  const int64_t runs = layout.runs();
  const int64_t segment_words = layout.segment_words();
  const int64_t group = block / layout.blocks();
  const int64_t first = block % layout.blocks() * lanes;
  const std::array<int, 8> shifts = shifts_of(layout);
  auto* const start = reinterpret_cast<uint32_t*>(packed + block * layout.block_size());
  auto* const end = start + layout.block_size() / 4;
  auto* const zero_points = reinterpret_cast<int8_t*>(packed + layout.zero_points_offset());
  std::fill(start, end, 0);
  if (layout.has_zero_points) std::fill_n(zero_points + block * runs * lanes, runs * lanes, 0);
  auto* pack_words = &pack_segment<2, Read>;
  if (layout.storage == Storage::kInt8) pack_words = &pack_segment<4, Read>;
  if (layout.storage == Storage::kInt4) pack_words = &pack_segment<8, Read>;

  for (int64_t lane = 0; lane < std::min(lanes, layout.columns - first); ++lane) {
    uint32_t* words = start + lane;
    const int64_t column = start_of(source.numbers, group, first + lane);
    for (int64_t segment = 0; segment < layout.segments; ++segment) {
      const int64_t run = layout.has_scales ? segment : 0;
      const int64_t place = (group * layout.columns + first + lane) * runs + run;
      uint32_t padding = 0;
      if (layout.has_zero_points) {
        zero_points[(block * runs + run) * lanes + lane] = source.zero_points[place];
        padding = static_cast<uint32_t>(source.zero_points[place]) & ((1U << width_of(layout.storage)) - 1);
      }
      const int64_t* const places = &offsets[segment * layout.segment_length];
      words = shuffle ? (*shuffle)(column + *places, segment_words, lanes, words)
                      : pack_words(layout, shifts, read, column, places, padding, words);
      if (layout.has_scales) *std::exchange(words, words + lanes) = std::bit_cast<uint32_t>(source.scales[place]);
    }
  }
  for (uint32_t* words = start; layout.storage == Storage::kFloat16 && words != end; words += lanes)
    unzip_halves(words, lanes);
}

}  // namespace

std::string WeightLayout::name() const {
  std::string text;
  for (const int64_t number : {static_cast<int64_t>(storage), static_cast<int64_t>(arithmetic), groups, columns,
                               segments, segment_length, int64_t{has_scales}, int64_t{has_zero_points}, lanes})
    text += " " + std::to_string(number);
  return text;
}

void pack(plugin::Host host, const WeightLayout& layout, const WeightSource& source, std::byte* packed) {
  const std::vector<int64_t> offsets = offsets_in_a_column(source.numbers);
  std::optional<WordShuffle> shuffle;
  if (WordShuffle::suits(layout, source, offsets)) shuffle.emplace(layout, source);
  with_reader(source, [&](const auto& read) {
    host.parallel_for(layout.groups * layout.blocks(), grain_for(layout.block_size()), [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block)
        pack_block(layout, source, offsets, read, shuffle, block, packed);
    });
  });
}

void sum_columns(plugin::Host host, const TensorView& numbers, int32_t* sums) {
  const std::vector<int64_t> offsets = offsets_in_a_column(numbers);
  const int64_t columns = numbers.shape[1];
  const uint8_t flip = numbers.dtype == DType::kUInt8 ? 0x80 : 0;
  host.parallel_for(numbers.shape[0] * columns, grain_for(std::ssize(offsets)), [&](int64_t begin, int64_t end) {
    for (int64_t column = begin; column < end; ++column) {
      const auto* bytes =
          static_cast<const uint8_t*>(numbers.data) + start_of(numbers, column / columns, column % columns);
      int64_t sum = 0;
      for (const int64_t offset : offsets) sum += static_cast<int8_t>(bytes[offset] ^ flip);
      sums[column] = static_cast<int32_t>(sum);
    }
  });
}

}  // namespace ferrule::kernels::simd
