#include "host/conformance/subject.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/limits.hpp"
#include "core/operators/table.hpp"
#include "core/program/program_file.hpp"
#include "host/compiler/lowering.hpp"
#include "host/conformance/answers.hpp"
#include "host/conformance/cases.hpp"
#include "host/conformance/driver/protocol.hpp"
#include "host/conformance/exports.hpp"
#include "host/conformance/fault.hpp"
#include "host/conformance/guarded_device.hpp"
#include "host/conformance/guarded_memory.hpp"
#include "host/conformance/guarded_run.hpp"
#include "host/conformance/payload_checks.hpp"
#include "host/conformance/state_check.hpp"

namespace ferrule::conformance {
namespace {

namespace fs = std::filesystem;
using Tensors = std::vector<core::Tensor>;

constexpr std::byte kFill{0x5B};
constexpr std::byte kOtherFill{0xFF};

/// Calls the body, and takes an Error from it for a Fault of this kind.
template <class Body>
decltype(auto) blaming(const char* kind, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Fault(kind, error.what());
  }
}

/// Goes by the usual file name first, so that no other plugin has to be loaded.
fs::path locate(const std::string& plugin, const std::vector<fs::path>& folders) {
  if (!host::is_plugin_name(plugin)) return plugin;
  for (const fs::path& folder : folders) {
    if (fs::path file = folder / fmt::format("libferrule_{}.so", plugin); fs::exists(file)) return file;
  }
  return host::Registry(host::find_plugin_files(folders, Registry::Search::kNamedOnly)).at(plugin).library.path;
}

/// The checks that load a case again are for those whose tensors are small.
bool is_small(const Case& test) {
  constexpr size_t kMostBytes = 16 << 10;
  return std::ranges::all_of(test.graph.values,
                             [](const core::Value& value) { return value.type.byte_count() <= kMostBytes; });
}

bool has_oracle(const Case& test) {
  return std::ranges::none_of(test.graph.nodes,
                              [](const core::Node& node) { return node.op->kind == core::Operator::Kind::kCustom; });
}

std::vector<std::string> constants_of(const core::Graph& graph) {
  std::vector<std::string> contents;
  for (const core::Value& value : graph.values) {
    if (value.constant) contents.emplace_back(value.constant->text());
  }
  return contents;
}

void check_refusal(const host::Refusal& refusal) {
  using enum host::Refusal::Cause;
  expect(refusal.cause != kLoweringFailure, "accepts what it cannot lower", "its dry run took a node, but {}",
         refusal.reason);
  expect(refusal.cause != kVisitorFault, "visitor fails", "{}", refusal.reason);
  expect(refusal.cause != kUnexplained, "decline without a reason", "a visitor declined and left the message empty");
}

/// Spoils an index that comes straight from an input. The run must fail, and the next one will show that it recovers.
void check_stray_indices(GuardedRunner& runner, const Case& test) {
  const core::Graph& graph = test.graph;
  const core::Uses uses(graph);
  const auto node =
      std::ranges::find_if(graph.nodes, [](const core::Node& each) { return each.op->traits.indices.has_value(); });
  if (node == graph.nodes.end() || !has_oracle(test)) return;
  core::ValueId index = std::get<core::ValueId>(node->arguments[node->op->traits.indices.value_or(0)]);
  if (const core::Node* maker = uses.producing_node(index); maker != nullptr && maker->op->name == core::kReorder)
    index = maker->first_input();
  const auto place = std::ranges::find(graph.inputs, index) - graph.inputs.begin();
  if (place == std::ssize(graph.inputs) || graph[index].type.byte_count() == 0) return;
  const int64_t size = graph[node->first_input()]
                           .type.shape[node->op->has_parameter("dim") ? std::get<int64_t>(node->argument("dim")) : 0];

  Tensors inputs = test.inputs[0];
  const core::Tensor& spoilt =
      inputs[place] = {inputs[place].type, core::Buffer::copy_of(inputs[place].buffer.bytes())};
  // The last is 0 if it is cut down to 32 bits.
  const int64_t far = spoilt.type.dtype == DType::kInt64 ? int64_t{1} << 32U : INT32_MAX;
  for (const int64_t stray : {size, int64_t{-1}, far}) {
    store_as(spoilt.type.dtype, spoilt.buffer.mutable_data(), core::element_count(spoilt.type.shape) - 1, stray);
    try {
      runner.run(inputs, {kFill});
    } catch (const Error&) {
      continue;
    }
    throw Fault("accepts a stray index", fmt::format("it ran with the index {} for a size of {}", stray, size));
  }
}

/// Two runners on different inputs, each of which must keep giving what it gave alone. On a device, the first must also
/// give what a run gave that waited for each step.
void check_runners_at_once(const host::Plan& plan, const Case& test, const Tensors* with_waits) {
  using Clock = std::chrono::steady_clock;
  std::array<host::Runner, 2> runners{host::Runner(plan), host::Runner(plan)};
  const std::array<Tensors, 2> alone{runners[0].run(test.inputs[0]), runners[1].run(test.inputs[1])};
  expect(with_waits == nullptr || are_identical(alone[0], *with_waits), "missing wait",
         "its results change if the host waits only at the end of the call, so it does not keep to its queue's order");
  const auto is_steady = [&](size_t side) { return are_identical(runners[side].run(test.inputs[side]), alone[side]); };

  // One runner works without a break and the other in bursts. If the threads have to share a core, each waking of the
  // second stops the first in the middle of a call. Slow calls overlap for long enough in fewer bursts, and a
  // simulator that spent its case's time on them would be reported as hanging.
  const Clock::time_point enough = Clock::now() + std::chrono::seconds(1);
  std::atomic<bool> has_differed = false;
  std::future<void> bursts = std::async(std::launch::async, [&] {
    for (int burst = 0; burst < 8 && !has_differed; ++burst) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      const Clock::time_point end = Clock::now() + std::chrono::microseconds(40);
      do {
        if (!is_steady(1)) has_differed = true;
      } while (Clock::now() < end);
      if (Clock::now() > enough) break;
    }
  });
  while (bursts.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    if (!is_steady(0)) has_differed = true;
  }
  bursts.get();
  if (!has_differed) return;

  // Unless it is steady alone, the other runner is not to blame.
  for (size_t call = 0; call < 50; ++call) {
    expect(is_steady(call / 25), "results do not repeat", "the same inputs gave other bits in a later run");
  }
  throw Fault("race", "a runner's results change while another runner of the same program is at work");
}

}  // namespace

Subject::Subject(const std::string& plugin, const std::vector<fs::path>& folders, host::Options options,
                 Announce announce)
    : options_(std::move(options)), announce_(std::move(announce)) {
  const fs::path reference = folders.back() / "libferrule_reference.so";
  const auto open = [](const fs::path& path) {
    return core::in_context(path.string(), [&] { return host::PluginLibrary::open(path); });
  };
  oracle_->add(open(reference));
  announce_("loading the plugin");
  const fs::path path = locate(plugin, folders);
  core::check(fs::exists(path), "{}: there is no such file", path.string());
  blaming("does not load", [&] {
    host::PluginLibrary library = open(path);
    library.abi_memory = &guarded_structs();
    registry_->add(std::move(library));
  });
  const std::string name = registry_->open_all().front().library.name;
  registry_->add(open(reference));
  options_.backends = {name};
  // A failure to lower is caught as a refusal, so its warning would only be noise.
  options_.log = [](LogLevel, std::string_view) {};
  host::BackendSet backends(registry_, options_);
  info_ = backends.get(name).info();
  device_ = backends.get(name).device();
}

Subject::Findings Subject::inspect() const {
  Findings findings;
  if (auto symbols = exported_symbols(info_.path)) {
    std::erase(*symbols, "ferrule_plugin_entry");
    const std::span shown = std::span(*symbols).first(std::min<size_t>(symbols->size(), 5));
    if (!shown.empty()) {
      findings.faults.emplace_back("exports more than one symbol",
                                   fmt::format("it also exports {}{}; build it with ferrule_add_plugin()",
                                               fmt::join(shown, ", "), symbols->size() > shown.size() ? ", ..." : ""));
    }
  } else {
    findings.notes.emplace_back("its exported symbols cannot be read on this system");
  }

  announce_("asking for an unknown extension");
  host::BackendSet backends(registry_, options_);
  const FerruleBackend& abi = backends.get(info_.name).abi();
  if (abi.extension != nullptr && abi.extension(abi.state, "ferrule.no-such-extension") != nullptr) {
    findings.faults.emplace_back("answers an unknown extension", "it must return NULL for an id that it does not know");
  }
  if (device_ != nullptr && info_.execution != Execution::kElsewhere) {
    announce_("copying to and from its device");
    blaming("wrong transfer", [&] { check_transfers(*device_); });
    if (!allocated_bytes(device_))
      findings.notes.emplace_back("its device does not count its bytes, so leaks are not found");
  }
  if (info_.execution == Execution::kElsewhere)
    findings.notes.emplace_back("it does not execute here, so cases were lowered but not run");
  for (const OperatorInfo& declared : info_.operators) {
    const core::Operator* op = find_operator(declared.target, custom_operators());
    if (op != nullptr && op->kind == core::Operator::Kind::kCustom) {
      findings.notes.push_back(declared.target +
                               " has no oracle: it gets the contract checks, but its numbers are not judged");
    }
    if (declared.dtypes.empty() && declared.quantized_dtypes.empty())
      findings.faults.emplace_back("claims too much", declared.target + " is declared with no dtype");
  }
  return findings;
}

Trial Subject::run(const Case& test, const fs::path& program) const {
  const std::optional<uint64_t> before = allocated_bytes(device_);
  Trial trial = try_out(test, program);
  const std::optional<uint64_t> after = allocated_bytes(device_);
  expect(after <= before, "leaks device memory",
         "{} bytes are still allocated when the program and its runners are gone",
         after.value_or(0) - before.value_or(0));
  return trial;
}

Trial Subject::try_out(const Case& test, const fs::path& program) const {
  Trial trial;
  host::Options options = options_;
  options.on_refusal = [&](std::string_view backend, std::string_view target, const host::Refusal& refusal) {
    if (backend != info_.name) return;
    check_refusal(refusal);
    if (trial.reason.empty() && target != core::kReorder) trial.reason = refusal.reason;
  };
  const std::vector<std::string> constants = constants_of(test.graph);
  announce_("lowering");
  host::BackendSet backends(registry_, options);
  host::PreparedLowering lowered;
  try {
    lowered = lower(test.graph, backends, {.backends = options.backends, .weighs_transfers = false});
  } catch (const Error&) {
    if (has_oracle(test)) throw;
    return trial;  // No other backend can take a custom node that the plugin declines.
  }
  const core::Lowering& lowering = *lowered.lowering;
  for (const core::Partition& partition : lowering.partitions) {
    if (partition.backend != info_.name) continue;
    for (size_t node = partition.nodes().begin; node < partition.nodes().end; ++node)
      trial.covers.insert(group_of(lowering.graph, lowering.graph.nodes[node]));
  }
  if (trial.covers.empty() || info_.execution == Execution::kElsewhere) return trial;

  announce_("loading");
  const host::Plan plan = blaming("accepts what it cannot load", [&] { return load(lowered, backends); });
  std::vector<host::Oracle> answers;
  host::BackendSet reference(oracle_, {});
  for (size_t set = 0; set < test.inputs.size() && has_oracle(test); ++set)
    answers.emplace_back(test.graph, test.inputs[set], test.depth, info_, reference);

  blaming("accepts what it cannot run", [&] {
    GuardedRunner runner(plan);
    const auto run_and_check = [&](const char* stage, size_t set, GuardedRunner::Manner manner, std::string_view when) {
      announce_(stage);
      Tensors outputs = runner.run(test.inputs[set], manner);
      if (!answers.empty()) check_answers(answers[set], outputs, "wrong result", when, manner.fill);
      return outputs;
    };
    const Tensors first = run_and_check("running", 0, {kFill}, "");
    run_and_check("running again, with a profile", 1, {.fill = kOtherFill, .is_profiled = true},
                  "in a second run, with other inputs and a profile, ");
    announce_("running with an index that is out of range");
    check_stray_indices(runner, test);
    announce_("running again");
    expect(are_identical(runner.run(test.inputs[0], {kOtherFill}), first), "results do not repeat",
           "the same inputs gave other bits in a later run");
    run_and_check("running in place or on plain buffers", 0, {kFill, true},
                  "with outputs in the inputs' buffers, or on plain buffers, ");
    announce_("running two runners at once");
    check_runners_at_once(plan, test, device_ != nullptr ? &first : nullptr);
    if (answers.empty() || !is_small(test)) return;
    announce_("running with state");
    check_as_state(plan, test.inputs[0], backends, [&](auto inputs, auto outputs, std::string_view when) {
      check_answers({test.graph, inputs, test.depth, info_, reference}, outputs, "wrong state", when, kFill);
    });
  });
  expect(constants_of(test.graph) == constants, "writes to an input", "it changed a constant");

  trial.wrote_program = info_.is_graph_backend;
  if (trial.wrote_program) core::write_program(program, {test.graph, {lowering}, test.inputs[0], ""});
  return trial;
}

void Subject::reload(const Case& test, const fs::path& program) const {
  constexpr const char* kKind = "payload fails in a fresh process";
  const core::Model model = read_program(core::Buffer::map(program), custom_operators());
  const auto lowering = std::make_shared<core::Lowering>(model.lowerings.at(0));
  host::BackendSet backends(registry_, options_);
  announce_("running its payload in a fresh process");
  const host::Plan plan = blaming(kKind, [&] { return load({lowering, {}}, backends); });
  const Tensors outputs = blaming(kKind, [&] { return GuardedRunner(plan).run(test.inputs[0], {kFill}); });
  host::BackendSet reference(oracle_, {});
  if (has_oracle(test))
    check_answers({test.graph, test.inputs[0], test.depth, info_, reference}, outputs, kKind, "", kFill);

  announce_("loading a truncated payload");
  check_truncations(*lowering, backends);
  if (!is_small(test)) return;
  announce_(kDamagedStage);
  // A backend takes the limit when it is made, and must refuse a changed size that would need more.
  core::set_memory_limit(size_t{64} << 20U);
  host::BackendSet frugal(registry_, options_);
  core::set_memory_limit(0);
  check_changed_words(*lowering, test.inputs[0], frugal);
}

}  // namespace ferrule::conformance
