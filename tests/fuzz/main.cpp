// libFuzzer's entry points, with mutations that keep an input's checksums and syntax whole.
//
// usage: FERRULE_FUZZ=TARGET ferrule_fuzz [FLAG...] CORPUS_FOLDER|INPUT
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "core/program/program_file.hpp"
#include "fuzz/seeds.hpp"
#include "fuzz/targets.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t largest_size);

namespace ferrule::fuzz {
namespace {

using Json = nlohmann::json;
using Random = std::mt19937;

std::string target_name;

int64_t edge_number(Random& random) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 3;
  const uint64_t power = uint64_t{1} << (random() % 64);
  return static_cast<int64_t>((random() % 2 == 0 ? power : ~power + 1) + random() % 3 - 1);
}

/// Moving any byte of a FlatBuffer breaks its offsets, so this keeps the size and mostly changes single fields.
void mutate_in_place(std::span<uint8_t> bytes, Random& random) {
  const size_t width = size_t{1} << (random() % 4);
  if (random() % 4 == 0 || bytes.size() < width) {
    if (!bytes.empty()) LLVMFuzzerMutate(bytes.data(), bytes.size(), bytes.size());
    return;
  }
  uint8_t* field = &bytes[random() % (bytes.size() / width) * width];
  uint64_t number = 0;
  std::memcpy(&number, field, width);
  number = random() % 2 == 0 ? static_cast<uint64_t>(edge_number(random)) : number + random() % 9 - 4;
  std::memcpy(field, &number, width);
}

void mutate_table(std::span<uint8_t> file, Random& random) {
  core::ProgramHeader header{};
  if (file.size() < sizeof(header)) return;
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.size > file.size() - sizeof(header) || random() % 32 == 0) return mutate_in_place(file, random);
  mutate_in_place(file.subspan(sizeof(header), header.size), random);
  header.checksum = core::checksum(std::as_bytes(file.subspan(sizeof(header), header.size)));
  std::memcpy(file.data(), &header, sizeof(header));
}

std::string with_mutated_payload(std::span<const uint8_t> file, Random& random) try {
  const core::Model model = core::read_program(core::Buffer::copy_of(std::as_bytes(file)), {});
  for (const core::Partition& partition : model.lowerings.at(0).partitions) {
    if (!partition.payload) continue;
    const core::Buffer& bytes = partition.payload->bytes;
    mutate_in_place({reinterpret_cast<uint8_t*>(bytes.mutable_data()), bytes.size()}, random);
  }
  std::string written;
  write_program(model, [&](core::Parts parts) {
    for (const auto part : parts) written.append(reinterpret_cast<const char*>(part.data()), part.size());
  });
  return written;
} catch (const Error&) {
  return "";
}

using Places = std::vector<std::pair<std::string, Json*>>;

void list_places(const std::string& key, Json& value, Places& places) {
  if (key == "metadata") return;
  places.emplace_back(key, &value);
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item)
    list_places(value.is_object() ? item.key() : key, *item, places);
}

std::string with_mutated_json(std::span<const uint8_t> text, Random& random) {
  Json root = Json::parse(text.begin(), text.end(), nullptr, false);
  if (root.is_discarded()) return "";
  Places places;
  list_places("", root, places);
  const auto [key, place] = places[random() % places.size()];
  if (random() % 3 == 0) {
    // Most often something that stands under the same key elsewhere.
    if (random() % 4 != 0)
      std::erase_if(places, [&, wanted = key](const auto& other) { return other.first != wanted; });
    *place = Json(*places[random() % places.size()].second);
  } else if (place->is_string()) {
    auto& letters = place->get_ref<std::string&>();
    const size_t size = letters.size();
    letters.resize(size + 16);
    letters.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(letters.data()), size, letters.size()));
  } else if (!place->is_structured() || place->empty()) {
    *place = random() % 16 == 0 ? Json(1e300) : Json(edge_number(random));
  } else if (const auto item = std::next(place->begin(), static_cast<int>(random() % place->size()));
             place->is_array() && random() % 2 == 0) {
    place->push_back(Json(*item));
  } else {
    place->erase(item);
  }
  return root.dump(-1, ' ', true, Json::error_handler_t::replace);
}

/// Keeps the operator's name, and makes one choice anew or many.
void mutate_choices(std::span<uint8_t> input, Random& random) {
  const auto name_size = static_cast<size_t>(std::ranges::find(input, '\n') - input.begin()) + 1;
  if (name_size >= input.size()) return;
  const std::span<uint8_t> choices = input.subspan(name_size);
  for (size_t count = random() % 2 == 0 ? 1 : random() % choices.size(); count > 0; --count)
    choices[random() % choices.size()] = random() % 3 == 0 ? 0 : static_cast<uint8_t>(random());
}

size_t mutate(std::span<uint8_t> room, size_t size, Random& random) {
  const std::span<uint8_t> input = room.first(size);
  if (target_name == "graph" || target_name == "xnnpack" || target_name == "mps") {
    const std::string changed =
        target_name == "graph" ? with_mutated_json(input, random) : with_mutated_payload(input, random);
    if (changed.size() > room.size()) return size;
    return static_cast<size_t>(std::ranges::copy(changed, room.begin()).out - room.begin());
  }
  if (target_name == "program") {
    mutate_table(input, random);
  } else if (target_name == "tosa" || (target_name == "archive" && random() % 2 == 0)) {
    mutate_in_place(input, random);
  } else if (target_name == "operator" || target_name == "rule") {
    mutate_choices(input, random);
  } else {
    return LLVMFuzzerMutate(room.data(), size, room.size());
  }
  return size;
}

}  // namespace
}  // namespace ferrule::fuzz

using namespace ferrule;

/// Seeds an empty corpus. The plugins must be open before libFuzzer counts the code that it can cover.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const char* name = std::getenv("FERRULE_FUZZ");
  fuzz::target_name = name == nullptr ? "" : name;
  if (!fuzz::targets().contains(fuzz::target_name)) {
    for (const auto& [known, target] : fuzz::targets()) std::puts(known.c_str());
    std::exit(name == nullptr ? 0 : 2);
  }
  fuzz::registry()->open_all();
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus) || !std::filesystem::is_empty(corpus)) return 0;
  for (size_t index = 0; const std::string& seed : fuzz::seeds_of(fuzz::target_name))
    std::ofstream(corpus / std::to_string(index++), std::ios::binary) << seed;
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t largest_size, unsigned int seed) {
  fuzz::Random random(seed);
  return fuzz::mutate({data, largest_size}, size, random);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::accepts(fuzz::targets().at(fuzz::target_name), {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
