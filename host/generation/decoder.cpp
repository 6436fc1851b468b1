#include "host/generation/decoder.hpp"

#include <algorithm>

#include "core/data/check.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/graph/uses.hpp"

namespace ferrule::host {
namespace {

/// A prompt goes in pieces of these lengths, so that any prompt needs only these plans and the one for a single token.
constexpr std::array<int64_t, 3> kPieces{128, 32, 8};
static_assert(kPieces.size() < Runner::kRecentPlans);

std::string types_of(const core::Graph& graph, const core::ValueIds& ids) {
  std::vector<std::string> types;
  for (const core::ValueId id : ids) types.push_back(graph[id].type.to_string());
  return types.empty() ? "nothing" : fmt::to_string(fmt::join(types, ", "));
}

bool takes_ids_and_positions(const core::TensorType& ids, const core::TensorType& positions) {
  return positions.shape.size() == 1 && ids.shape == core::Shape{1, positions.shape[0]} &&
         std::ranges::all_of(std::array{ids.dtype, positions.dtype},
                             [](DType dtype) { return dtype == DType::kInt64 || dtype == DType::kInt32; });
}

bool are_logits(const core::TensorType& type) {
  return is_float(type.dtype) && type.shape.size() >= 2 && type.shape.front() == 1 && type.shape.back() > 0;
}

}  // namespace

DecoderSignature::DecoderSignature(const core::Model& model) {
  const core::Graph& graph = model.graph;
  core::check(!model.flow,
              "generating with a model that has control flow or sizes that depend on data is not supported; call it "
              "for each token");
  const auto input = [&](size_t index) { return graph[graph.inputs[index]].type; };
  const bool has_two = graph.inputs.size() == 2;
  ids_input = has_two && input(0).shape.size() == 1 ? 1 : 0;
  core::check(has_two && takes_ids_and_positions(input(ids_input), input(1 - ids_input)) && graph.outputs.size() == 1 &&
                  are_logits(graph[graph.outputs[0]].type) && !graph.states.empty(),
              "to generate, a model must take input_ids [1, n] and cache_position [n], keep a cache and return logits, "
              "as Transformers' TorchExportableModuleWithStaticCache does; this one takes {}, {} and returns {}",
              types_of(graph, graph.inputs), graph.states.empty() ? "keeps no state" : "keeps state",
              types_of(graph, graph.outputs));
  vocabulary = graph[graph.outputs[0]].type.shape.back();
  lengths = {input(ids_input).shape[1], input(ids_input).shape[1]};
  if (model.generic) {
    const auto free_dims = free_dims_of(*model.generic);
    for (const auto& [dim, range] : free_dims[1 - ids_input]) lengths = range;
  }
  core::check(lengths.minimum <= 1,
              "to generate, a model must take one token at a time, but this one needs at least {}; export it with a "
              "free length",
              lengths.minimum);

  const core::Uses uses(graph);
  for (const core::State& state : graph.states) {
    const core::Node* writer = uses.producing_node(state.output);
    if (writer != nullptr && writer->op->name == "aten.index_copy.default" && writer->first_input() == state.input) {
      capacity = std::min(capacity, graph[state.input].type.shape[std::get<int64_t>(writer->argument("dim"))]);
    } else if (uses.count_of(state.input) > 0) {
      writes_by_position = false;
    }
  }
}

core::Shapes DecoderSignature::shapes_for(int64_t length) const {
  core::Shapes shapes(2, {length});
  shapes[ids_input] = {1, length};
  return shapes;
}

Decoder::Decoder(Program& program)
    : program_(&program),
      signature_(program.model()),
      plans_{{1, program.plan_for(signature_.shapes_for(1))}},
      runner_(plans_.at(1)),
      output_(core::Tensor::allocate(runner_.plan().graph()[runner_.plan().graph().outputs[0]].type)) {
  for (core::Buffer& input : inputs_) input = core::Buffer::allocate(kPieces.front() * sizeof(int64_t));
}

int64_t Decoder::length_for(int64_t fed, int64_t end) const {
  if (!program_->allows_new_shapes()) return 1;
  for (const int64_t length : kPieces) {
    if (length > signature_.lengths.maximum || length > signature_.capacity - fed) continue;
    // Short calls wait for the weights, so it pays to fill up one of them even from a few tokens.
    const int64_t fewest = length == kPieces.back() ? 3 : length * 3 / 4;
    if (end - fed >= (signature_.writes_by_position ? fewest : length)) return length;
  }
  return 1;
}

void Decoder::call(const std::shared_ptr<const Plan>& plan, std::span<const int64_t> tokens, int64_t length) {
  const core::Graph& graph = plan->graph();
  std::array<Binding, 2> inputs{};
  for (size_t input = 0; input < inputs.size(); ++input) {
    inputs[input] = {inputs_[input].mutable_data(), true};
    for (int64_t at = 0; at < length; ++at) {
      store_as(
          graph[graph.inputs[input]].type.dtype, inputs[input].data, at,
          input == signature_.ids_input ? tokens[std::min<int64_t>(fed_ + at, std::ssize(tokens) - 1)] : fed_ + at);
    }
  }
  const Binding output{output_.buffer.mutable_data(), true};
  runner_.select(plan);
  try {
    runner_.run(inputs, {&output, graph.outputs.size()});
  } catch (...) {
    // The next call writes the same positions again, or else starts from the first token.
    if (runner_.states().is_half_updated && !signature_.writes_by_position) reset();
    runner_.states().is_half_updated = false;
    throw;
  }
  fed_ = std::min<int64_t>(fed_ + length, std::ssize(tokens));
}

void Decoder::prepare_for(int64_t tokens) {
  for (int64_t fed = fed_ < tokens ? fed_ : 0, length = 0; fed < tokens - 1; fed += length) {
    length = length_for(fed, tokens - 1);
    if (plans_.contains(length)) continue;
    std::shared_ptr<const Plan> plan = program_->state_plan_for(signature_.shapes_for(length));
    runner_.select(plan);
    plans_[length] = std::move(plan);
  }
}

std::span<const float> Decoder::logits_after(std::span<const int64_t> tokens) {
  if (fed_ >= std::ssize(tokens)) reset();  // Their logits were given before, and no token came of them.
  const std::span<const int64_t> earlier = tokens.first(tokens.size() - 1);
  while (fed_ < std::ssize(earlier)) {
    const int64_t length = length_for(fed_, std::ssize(earlier));
    call(plans_.at(length), earlier, length);
  }
  call(plans_.at(1), tokens, 1);
  const auto count = static_cast<size_t>(signature_.vocabulary);
  if (output_.type.dtype == DType::kFloat32) return {reinterpret_cast<const float*>(output_.buffer.data()), count};
  logits_.resize(count);
  dispatch(output_.type.dtype, [&]<class T>(T) {
    const auto* numbers = reinterpret_cast<const T*>(output_.buffer.data());
    for (size_t at = 0; at < count; ++at) logits_[at] = static_cast<float>(numbers[at]);
  });
  return logits_;
}

void Decoder::reset() {
  runner_.states().reset();
  fed_ = 0;
}

}  // namespace ferrule::host
