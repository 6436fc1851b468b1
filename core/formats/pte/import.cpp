// Follows a method's instructions, and builds a graph of what they do. Sizes are known, so loops are unrolled.
#include "core/formats/pte/import.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "core/data/interrupt.hpp"
#include "core/formats/pte/kernel_calls.hpp"
#include "core/formats/pte/xnnpack_nodes.hpp"
#include "core/generic/problems.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core {
namespace pte {
namespace {

std::string name_in(const flatbuffers::String* text) {
  check_file(text == nullptr || text->size() <= kMaxNameSize, "a name is too long");
  return flatbuffers::GetString(text);
}

const wire::Method& choose_method(const wire::Program& program, std::string_view name) {
  const auto methods = items_of<const wire::Method*>(program.methods());
  check(!methods.empty(), "the program has no methods");
  if (methods.size() == 1 && name.empty()) return *methods.front();
  const std::string_view wanted = name.empty() ? "forward" : name;
  std::vector<std::string> names;
  for (const wire::Method* method : methods) {
    if (names.emplace_back(name_in(method->name())) == wanted) return *method;
  }
  const auto is_alike = [&](const std::string& other) { return boost::iequals(other, wanted); };
  if (std::ranges::count_if(names, is_alike) == 1)
    return *methods[std::ranges::find_if(names, is_alike) - names.begin()];
  check(name.empty(), "the program has no method called {}; it has {}", name, fmt::join(names, ", "));
  fail("the program has {} methods ({}); choose one with --model", names.size(), fmt::join(names, ", "));
}

class Replay {
 public:
  Replay(Container& file, const wire::Method& method, Graph& graph)
      : method_(method), values_(file, method, graph), kernels_(values_) {}

  /// Returns the names of the states without a first value.
  std::vector<std::string> run() && {
    for (const auto* chain : items_of<const wire::Chain*>(method_.chains())) {
      instructions_ = items_of<const wire::Instruction*>(chain->instructions());
      follow(0, std::ssize(instructions_), 0);
    }
    problems_.report();
    return values_.finish();
  }

 private:
  void spend(size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxValues) throw PastLimit(fmt::format("the method is past the limit of {} steps", kMaxValues));
    check_interrupt();
  }

  /// Returns the targets of the moves on the way, which are the results of a branch.
  Indices follow(int64_t begin, int64_t end, int depth) {
    check(depth <= kMaxNesting, "the method is past the limit of {} levels of nesting", kMaxNesting);
    Indices moved;
    for (int64_t at = begin; at < end;) {
      spend(1);
      const wire::Instruction& instruction = *instructions_[at++];
      if (const wire::Call* call = instruction.action_as_KernelCall()) call_kernel(*call);
      if (const wire::Call* call = instruction.action_as_DelegateCall()) call_delegate(*call);
      if (const wire::Move* move = instruction.action_as_Move())
        values_.bind(moved.emplace_back(move->target()), values_.argument(move->source()));
      if (const wire::JumpIfFalse* jump = instruction.action_as_JumpIfFalse()) {
        const int64_t destination = jump->destination();
        check_file(destination >= begin && destination <= end, "a jump leaves its block");
        // The condition may be a stand-in, with which a loop would never end.
        if (destination < at) problems_.report();
        const Argument condition = values_.argument(jump->condition());
        if (const auto* flag = std::get_if<ValueId>(&condition)) {
          at = take_both_branches(values_.builder()[*flag], at, destination, end, depth);
        } else if (number_of(condition) == 0) {
          at = destination;
        }
      }
      check_file(instruction.action() != nullptr && instruction.action_type() <= wire::Action::MAX,
                 "an instruction is of no known kind");
    }
    return moved;
  }

  /// A `cond` on data: its branches are pure, so both are computed and one is chosen. The first ends with a jump over
  /// the second. Returns where they meet.
  int64_t take_both_branches(Traced flag, int64_t first, int64_t second, int64_t limit, int depth) {
    const wire::JumpIfFalse* over = second > first ? instructions_[second - 1]->action_as_JumpIfFalse() : nullptr;
    check(over != nullptr && over->destination() >= second && over->destination() <= limit &&
              values_.argument(over->condition()) == Argument(false),
          "the method has a loop that depends on data, which Ferrule reads only from a .pt2");
    const Traced holds = flag.call("aten.all.default").to(DType::kBool);
    const MethodValues::Written before = values_.written();
    spend(before.held.size() + before.bound.size() + before.views.size());
    std::map<Index, Argument> chosen;
    for (const Index index : follow(first, second - 1, depth + 1)) chosen[index] = values_.argument(index);
    values_.written() = before;
    const Indices results = follow(second, over->destination(), depth + 1);
    values_.begin_node("cond", "cond");
    for (const Index index : std::set(results.begin(), results.end())) {
      if (!chosen.contains(index)) continue;
      const auto* one = std::get_if<ValueId>(&chosen.at(index));
      check(one != nullptr && values_.builder()[*one].type() == values_.tensor(index).type(),
            "the branches of a cond give different shapes, which Ferrule reads only from a .pt2");
      values_.bind(index, where(holds, *one, values_.tensor(index)));
    }
    return over->destination();
  }

  /// A call that fails is listed, and gets stand-ins for its results so that the later ones are checked too.
  template <class Body>
  void try_call(const Origin& origin, const Indices& results, const Body& body) {
    try {
      body();
    } catch (const PastLimit&) {
      throw;
    } catch (const Error& error) {
      problems_.add(origin, error.what());
      for (const Index index : results) {
        if (values_.kind_of(index) != wire::Content::Tensor) continue;
        try {
          values_.write(index, values_.builder().graph().add_value(origin.name, values_.record_of(index).type));
        } catch (const Error&) {
          problems_.report();
        }
      }
    }
  }

  void call_kernel(const wire::Call& call) {
    const wire::Kernel& kernel = *item_of(method_.kernels(), call.callee());
    std::string name = name_in(kernel.name());
    const size_t colons = name.find("::");
    const std::string plain = colons == std::string::npos ? name : name.substr(colons + 2);
    if (colons != std::string::npos) name.replace(colons, 2, ".");
    name += '.' + name_in(kernel.overload());
    const Indices arguments = items_of<Index>(call.arguments());
    check_file(!arguments.empty(), "a call has no arguments");
    for (const Index index : arguments) spend(values_.tensors_in(index).size() / 8);
    spend(arguments.size() / 8);
    try_call(Origin(values_.begin_node(plain, name)), values_.tensors_in(arguments.back()),
             [&] { kernels_.replay(name, arguments); });
  }

  void call_delegate(const wire::Call& call) {
    const wire::Delegate& delegate = *item_of(method_.delegates(), call.callee());
    const std::string id = name_in(delegate.id());
    const Indices arguments = items_of<Index>(call.arguments());
    spend(arguments.size());
    try_call(Origin(values_.begin_node("delegate", id)), arguments, [&] {
      check(id == "XnnpackBackend", "Ferrule cannot read this delegate; use the model's .pt2, or a .pte without it");
      raise_xnnpack(values_.file().payload_of(delegate), arguments, values_);
    });
  }

  const wire::Method& method_;
  MethodValues values_;
  KernelCalls kernels_;
  std::vector<const wire::Instruction*> instructions_;
  Problems problems_;
  size_t steps_ = 0;
};

}  // namespace
}  // namespace pte

Model import_pte(const Buffer& file, const std::filesystem::path& path, std::string_view method) {
  pte::Container container(file, path);
  Model model;
  const std::vector<std::string> unset =
      pte::Replay(container, pte::choose_method(container.program(), method), model.graph).run();
  if (!unset.empty()) {
    model.warning = fmt::format(
        "the file has no first value for {}{}, so Ferrule starts from zeros; ExecuTorch stores first values with "
        "InitializedMutableBufferPass",
        unset.front(), unset.size() > 1 ? fmt::format(" and {} more buffers", unset.size() - 1) : "");
  }
  if (!model.graph.inputs.empty()) model.sample_problem = "a .pte holds none";
  return model;
}

}  // namespace ferrule::core
