#include "layer.hpp"

#include <algorithm>
#include <exception>
#include <functional>
#include <numeric>
#include <string>

#include "kernels/simd/activation.hpp"
#include "kernels/simd/sharing.hpp"
#include "pieces.hpp"

namespace ferrule::onednn {
namespace {

namespace simd = kernels::simd;

int64_t count_of(const View& view) {
  return std::reduce(view.shape.begin(), view.shape.end(), int64_t{1}, std::multiplies());
}

/// The efficiencies are what oneDNN 2.6 reaches with AVX2, on channels-last images.
double cycles_of(const Layer& layer, const plugin::Epilogue& epilogue, std::string_view kernel) {
  constexpr double kCyclesOfACall = 4000;
  const Problem& problem = layer.problem;
  const bool is_matrix = problem.kind == Problem::Kind::kMatrixProduct;
  const auto outputs = static_cast<double>(count_of(problem.output));
  const auto weights = static_cast<double>(count_of(problem.weight));
  const double depth =
      is_matrix ? static_cast<double>(problem.weight.shape[1]) : weights / static_cast<double>(problem.output.shape[1]);
  const double lanes = kernel.find("avx512") != std::string_view::npos ? 16 : 8;
  double efficiency = kernel.find("gemm") != std::string_view::npos ? 0.5 : 0.85;
  if (kernel.find("dw") != std::string_view::npos) efficiency = 0.5;
  const double packing = layer.weight.is_constant() && !is_matrix ? 0 : weights;
  const double activating = epilogue.activation ? 2 * outputs / lanes : 0;
  // With fewer than four rows, the time goes on fetching the weights.
  return kCyclesOfACall + packing + activating +
         std::max(outputs * (depth + 8), 4 * weights) / (2 * lanes * efficiency);
}

/// One thread's part of a step.
struct Piece {
  Problem problem;
  dnnl::primitive_desc description;
  dnnl::primitive primitive{};
  const void* packed_weight = nullptr;
  std::optional<size_t> repacking_offset{};  ///< in scratch, for a weight that is not constant
  size_t scratchpad_offset = 0;
};

/// What the runners of one step share.
struct PreparedLayer {
  plugin::Host host;
  size_t input;
  size_t weight;
  std::optional<size_t> bias{};
  std::optional<size_t> residual{};
  Layout bias_layout{};
  /// Not left to oneDNN, whose activations turn a NaN into a number.
  std::optional<plugin::Activation> activation{};
  std::vector<Piece> pieces{};
};

/// What one runner has for a piece.
class PieceRunner {
 public:
  PieceRunner(const PreparedLayer& step, const Piece& piece)
      : step_(&step),
        piece_(&piece),
        multiply_(piece.primitive, {{DNNL_ARG_SRC, piece.description.src_desc(0)},
                                    {DNNL_ARG_WEIGHTS, piece.description.weights_desc(0)},
                                    {DNNL_ARG_BIAS, step.bias_layout},
                                    {DNNL_ARG_DST, piece.description.dst_desc(0)},
                                    {DNNL_ARG_SCRATCHPAD, piece.description.scratchpad_desc()}}) {
    if (piece.repacking_offset)
      repack_ = Invocation::of_reorder(piece.problem.weight.layout(), piece.description.weights_desc(0));
  }

  void run(const plugin::Call& call) noexcept try {
    const Problem& problem = piece_->problem;
    const void* weights = piece_->packed_weight;
    if (weights == nullptr) weights = call.input<float>(step_->weight) + problem.weight.offset;
    if (repack_ && piece_->repacking_offset) {
      void* const repacked = call.scratch<std::byte>() + *piece_->repacking_offset;
      (*repack_)({weights, repacked});
      weights = repacked;
    }
    float* const output = call.output<float>() + problem.output.offset;
    const int64_t count = count_of(problem.output);
    // oneDNN adds to what the output holds.
    if (step_->residual && call.input(*step_->residual) != call.output())
      std::copy_n(call.input<float>(*step_->residual) + problem.output.offset, count, output);
    multiply_({call.input<float>(step_->input) + problem.input.offset, weights,
               step_->bias ? call.input(*step_->bias) : nullptr, output,
               call.scratch<std::byte>() + piece_->scratchpad_offset});
    if (step_->activation) simd::activate(*step_->activation, output, output, count);
  } catch (...) {
    failure_ = std::current_exception();
  }

  std::exception_ptr take_failure() { return std::exchange(failure_, nullptr); }

 private:
  const PreparedLayer* step_;
  const Piece* piece_;
  Invocation multiply_;
  std::optional<Invocation> repack_;
  std::exception_ptr failure_;
};

plugin::Kernel kernel_of(const std::shared_ptr<const PreparedLayer>& step) {
  std::vector<PieceRunner> runners;
  runners.reserve(step->pieces.size());
  for (const Piece& piece : step->pieces) runners.emplace_back(*step, piece);
  return [step, runners](const plugin::Call& call) mutable {
    step->host.parallel_for(std::ssize(runners), 1, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) runners[index].run(call);
    });
    std::exception_ptr failure;
    for (PieceRunner& runner : runners) {
      if (std::exception_ptr own = runner.take_failure()) failure = std::move(own);
    }
    if (failure) std::rethrow_exception(failure);
  };
}

/// Empty if oneDNN has no fast kernel for one of them.
std::vector<Piece> describe_all(const std::vector<Problem>& problems, const PreparedLayer& step) try {
  std::vector<Piece> pieces;
  pieces.reserve(problems.size());
  for (const Problem& problem : problems)
    pieces.push_back({problem, describe(problem, step.bias_layout, step.residual.has_value())});
  return pieces;
} catch (const plugin::Declined&) {
  return {};
}

/// Makes the primitives and packs the weight for them. Returns the bytes of scratch that they need.
size_t prepare(PreparedLayer& step, plugin::Value weight) {
  size_t scratch_size = 0;
  const auto reserve = [&](const Layout& layout) {
    return std::exchange(scratch_size, scratch_size + (layout.get_size() / FERRULE_ALIGNMENT + 2) * FERRULE_ALIGNMENT);
  };
  for (Piece& piece : step.pieces) {
    piece.primitive = make_primitive(piece.description);
    piece.scratchpad_offset = reserve(piece.description.scratchpad_desc());
    const Layout given = piece.problem.weight.layout();
    const Layout packed = piece.description.weights_desc(0);
    // A convolution's constant is packed even if it lies as it should: another piece may release the original.
    if (weight.is_constant() && piece.problem.kind != Problem::Kind::kMatrixProduct) {
      piece.packed_weight =
          step.host.pack(weight, "onednn " + fingerprint(given) + " to " + fingerprint(packed), packed.get_size(),
                         [&](void* bytes) { Invocation::of_reorder(given, packed)({weight.constant<void>(), bytes}); });
    } else if (packed != given) {
      piece.repacking_offset = reserve(packed);
    }
  }
  return scratch_size;
}

}  // namespace

void run_layer(plugin::Visit& visit, const plugin::Node& node, const Layer& layer) {
  PreparedLayer step{visit.host(), visit.take(layer.input, layer.order), visit.take(layer.weight, layer.weight_order)};
  const plugin::Epilogue epilogue = claim_epilogue(visit, node, [](const plugin::Activation&) { return true; });
  step.activation = epilogue.activation;
  visit.give(epilogue.result, layer.order);
  if (epilogue.residual) {
    visit.allow_reuse(epilogue.result, *epilogue.residual);
    step.residual = visit.take(*epilogue.residual, layer.order);
  }
  if (const auto& bias = layer.bias) {
    step.bias = visit.take(*bias);
    const Dims shape = layer.problem.kind == Problem::Kind::kMatrixProduct ? Dims{1, 1, bias->size(0)} : bias->shape();
    step.bias_layout = View::dense(shape, contiguous_order(shape.size())).layout();
  }

  const Piece whole{layer.problem, describe(layer.problem, step.bias_layout, step.residual.has_value())};
  const double cycles = cycles_of(layer, epilogue, whole.description.impl_info_str());
  const int64_t workers = simd::workers_for(visit.host(), cycles);
  const std::vector<Problem> problems = pieces_of(layer.problem, workers);
  // Other backends' estimates assume that every thread has work.
  visit.estimate(cycles * static_cast<double>(workers) / static_cast<double>(problems.size()));
  if (visit.is_dry_run()) return;

  if (problems.size() > 1) step.pieces = describe_all(problems, step);
  if (step.pieces.empty()) step.pieces = {whole};
  const size_t scratch_size = prepare(step, layer.weight);
  visit.run(plugin::Executable{
      [shared = std::make_shared<const PreparedLayer>(std::move(step))] { return kernel_of(shared); }, scratch_size});
}

}  // namespace ferrule::onednn
