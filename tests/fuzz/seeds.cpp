#include "fuzz/seeds.hpp"

#include "core/archives/zip.hpp"
#include "core/formats/pt2/exported_program.hpp"
#include "fuzz/targets.hpp"
#include "host/conformance/cases.hpp"
#include "host/program/open.hpp"
#include "host/program/program.hpp"

namespace ferrule::fuzz {
namespace {

using core::Buffer;
using Seeds = std::vector<std::string>;

std::vector<Buffer> fixtures(std::string_view extension) {
  std::vector<Buffer> files;
  for (const std::filesystem::path& path : std::filesystem::recursive_directory_iterator(FIXTURES)) {
    if (path.extension() == extension) files.push_back(Buffer::map(path));
  }
  return files;
}

std::vector<Buffer> entries(const std::vector<Buffer>& archives, std::string_view suffix) {
  std::vector<Buffer> found;
  for (const Buffer& file : archives) {
    if (!core::Zip::is_zip(file)) continue;
    const core::Zip zip(file);
    for (const std::string& name : zip.names_ending_in(suffix)) found.push_back(zip.read(name));
  }
  return found;
}

void add(Seeds& seeds, const std::vector<Buffer>& files) {
  for (const Buffer& file : files) seeds.emplace_back(file.text());
}

void add_unpacked(Seeds& seeds, const std::vector<Buffer>& archives) {
  for (const Buffer& file : archives) {
    const core::Zip zip(file);
    std::map<std::string, std::string> contents;
    for (const std::string& name : zip.names_ending_in("")) contents[name] = zip.read(name).text();
    seeds.push_back(plain_zip(contents));
  }
}

host::Options on(const std::string& backend) {
  host::Options options;
  options.backends = {backend};
  options.threads = 1;
  return options;
}

std::string text_of(const std::vector<std::byte>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A few small programs for each operator and dtype, or only their payloads.
void add_cases(Seeds& seeds, const std::string& backend, int each, bool as_payloads = false) {
  const PluginInfo& subject = registry()->at(backend).defaults;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const std::string& group : conformance::groups_of(subject)) {
    for (int draw = 0, made = 0; draw < 40 && made < each; ++draw) {
      conformance::Choices choices(random);
      const auto test = make_case(group, choices, subject, {});
      const auto is_large = [](const core::Value& value) { return value.type.byte_count() > 1000; };
      if (!test || std::ranges::any_of(test->graph.values, is_large)) continue;
      const host::Program model({test->graph, {}, {}, "none"}, registry(), on(backend));
      const auto lowering = model.lowering();
      const auto partition = std::ranges::find(lowering->partitions, backend, &core::Partition::backend);
      if (partition == lowering->partitions.end()) continue;
      seeds.push_back(as_payloads ? std::string(partition->payload.value_or(core::Payload{}).bytes.text())
                                  : text_of(model.serialize()));
      ++made;
    }
  }
}

void add_programs(Seeds& seeds) {
  for (const char* backend : {"cpu", "onednn", "xnnpack"}) add_cases(seeds, backend, 1);
  for (const char* name : {"files/decoder", "files/even", "files/network", "operators/input_written",
                           "operators/state_swaps", "flows/nested", "flows/selection", "flows/writes"}) {
    const core::Model model = read_model(Buffer::map(fmt::format(FIXTURES "/{}.pt2", name)), *registry());
    for (const char* backend : {"reference", "tosa"})
      seeds.push_back(text_of(host::Program(model, registry(), on(backend)).serialize()));
  }
}

}  // namespace

Seeds seeds_of(const std::string& target) {
  Seeds seeds;
  if (target == "archive") {
    add_unpacked(seeds, fixtures(".pt2"));
    add(seeds, {Buffer::map(FIXTURES "/files/network.pt2"), Buffer::map(FIXTURES "/files/even.pt2")});
  } else if (target == "graph") {
    add(seeds, entries(fixtures(".pt2"), "models/model.json"));
  } else if (target == "operator" || target == "rule") {
    for (const auto& [name, op] : core::builtin_operators()) seeds.push_back(name + '\n' + std::string(64, '\0'));
  } else if (target == "size_expression") {
    seeds = {"Add(Mul(Integer(2), Symbol('s0', positive=True)), Rational(1, 2))", "Float('1.5', precision=53)",
             "Piecewise(ExprCondPair(int_oo, Equality(Symbol('s1'), 0)), ExprCondPair(FloorDiv(oo, 3), true))",
             "not (L['x'].size()[0] % 2 == 0 and -max(1, 2) ** 3 // 4 <= math.trunc(5 / 6)) or False"};
  } else if (target == "pickle") {
    add(seeds, entries(entries(fixtures(".pt2"), ".pt"), "data.pkl"));
    add(seeds, entries(fixtures(".pt"), "data.pkl"));
  } else if (target == "npy") {
    add(seeds, entries(fixtures(".npz"), "0.npy"));
    add(seeds, fixtures(".npz"));
    add_unpacked(seeds, fixtures(".npz"));
  } else if (target == "pte") {
    add(seeds, fixtures(".pte"));
  } else if (target == "program") {
    add_programs(seeds);
  } else {
    add_cases(seeds, target, 2, target == "tosa");
  }
  constexpr size_t kLargestSeed = 24000;
  std::erase_if(seeds, [](const std::string& seed) { return seed.size() > kLargestSeed; });
  return seeds;
}

}  // namespace ferrule::fuzz
