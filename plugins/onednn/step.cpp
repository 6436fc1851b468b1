#include "step.hpp"

#include <algorithm>
#include <exception>
#include <string>

#include "kernels/simd/sharing.hpp"
#include "pieces.hpp"

namespace ferrule::onednn {
namespace {

bool mentions(const dnnl::primitive_desc& kernel, std::string_view word) {
  return std::string_view(kernel.impl_info_str()).find(word) != std::string_view::npos;
}

/// The multiply-adds of one lane and instruction, where float32 has one. Those for AMX are far below its peak.
double density_of(DType dtype, const dnnl::primitive_desc& kernel, double depth) {
  constexpr double kDepthOfTiles = 256;
  const bool has_tiles = mentions(kernel, "amx") && depth >= kDepthOfTiles;
  if (dtype == DType::kFloat32) return 1;
  if (dtype == DType::kBFloat16) return has_tiles ? 3 : 0.5;
  if (has_tiles) return 8;
  return mentions(kernel, "vnni") || mentions(kernel, "amx") ? 4 : 1.3;
}

/// The efficiencies are what oneDNN 2.6 reaches with AVX2, on channels-last images.
double cycles_of(const Step& step, const dnnl::primitive_desc& kernel) {
  constexpr double kCyclesOfACall = 4000;
  const Problem& problem = step.problem;
  const bool is_matrix = problem.kind == Problem::Kind::kMatrixProduct;
  const auto outputs = static_cast<double>(problem.output.count());
  const auto weights = static_cast<double>(problem.weight.count());
  const double depth =
      is_matrix ? static_cast<double>(problem.weight.shape[1]) : weights / static_cast<double>(problem.output.shape[1]);
  const double lanes = mentions(kernel, "avx512") ? 16 : 8;
  const double efficiency = mentions(kernel, "gemm") || mentions(kernel, "dw") ? 0.5 : 0.85;
  const double packing = step.weight.is_constant() && !is_matrix ? 0 : weights;
  const double finishing = step.finish ? 2 * outputs / lanes : 0;
  const double multiplying = outputs * (depth / density_of(problem.weight.dtype, kernel, depth) + 8);
  // With fewer than four rows, the time goes on fetching the weights.
  const double fetching = weights * static_cast<double>(size_of(problem.weight.dtype));
  return kCyclesOfACall + packing + finishing + std::max(multiplying, fetching) / (2 * lanes * efficiency);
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

Piece piece_for(const Step& step, const Problem& problem) {
  Piece piece{problem, describe(problem, step.bias, static_cast<bool>(step.preload))};
  plugin::require(!step.may_saturate || mentions(piece.description, "vnni") || mentions(piece.description, "amx"),
                  "without VNNI, oneDNN's sums saturate unless the weights are within 64 of zero");
  return piece;
}

/// What the runners of one step share.
struct PreparedStep {
  plugin::Host host;
  Step step;
  std::vector<Piece> pieces{};
};

/// What one runner has for a piece.
class PieceRunner {
 public:
  PieceRunner(const Step& step, const Piece& piece)
      : step_(&step),
        piece_(&piece),
        multiply_(piece.primitive, {{DNNL_ARG_SRC, piece.description.src_desc(0)},
                                    {DNNL_ARG_WEIGHTS, piece.description.weights_desc(0)},
                                    {DNNL_ARG_BIAS, step.bias},
                                    {DNNL_ARG_DST, piece.description.dst_desc(0)},
                                    {DNNL_ARG_SCRATCHPAD, piece.description.scratchpad_desc()}}) {
    if (piece.repacking_offset)
      repack_ = Invocation::of_reorder(piece.problem.weight.layout(), piece.description.weights_desc(0));
  }

  void run(const plugin::Call& call, const Step::Buffers& buffers) noexcept try {
    const Problem& problem = piece_->problem;
    const void* weights = piece_->packed_weight;
    if (weights == nullptr) weights = call.input<std::byte>(step_->weight_index) + problem.weight.byte_offset();
    if (repack_ && piece_->repacking_offset) {
      void* const repacked = call.scratch<std::byte>() + *piece_->repacking_offset;
      (*repack_)({weights, repacked});
      weights = repacked;
    }
    if (step_->preload) step_->preload(call, problem.output.offset, problem.output.count());
    multiply_({static_cast<const std::byte*>(buffers.input) + problem.input.byte_offset(), weights, buffers.bias,
               static_cast<std::byte*>(buffers.sums) + problem.output.byte_offset(),
               call.scratch<std::byte>() + piece_->scratchpad_offset});
    if (step_->finish) step_->finish(call, problem.output.offset, problem.output.count());
  } catch (...) {
    failure_ = std::current_exception();
  }

  std::exception_ptr take_failure() { return std::exchange(failure_, nullptr); }

 private:
  const Step* step_;
  const Piece* piece_;
  Invocation multiply_;
  std::optional<Invocation> repack_;
  std::exception_ptr failure_;
};

plugin::Kernel kernel_of(const std::shared_ptr<const PreparedStep>& prepared) {
  std::vector<PieceRunner> runners;
  runners.reserve(prepared->pieces.size());
  for (const Piece& piece : prepared->pieces) runners.emplace_back(prepared->step, piece);
  return [prepared, runners](const plugin::Call& call) mutable {
    const Step::Buffers buffers = prepared->step.begin(call);
    prepared->host.parallel_for(std::ssize(runners), 1, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) runners[index].run(call, buffers);
    });
    std::exception_ptr failure;
    for (PieceRunner& runner : runners) {
      if (std::exception_ptr own = runner.take_failure()) failure = std::move(own);
    }
    if (failure) std::rethrow_exception(failure);
  };
}

/// Empty if oneDNN has no fast kernel for one of them.
std::vector<Piece> pieces_for(const Step& step, const std::vector<Problem>& problems) try {
  std::vector<Piece> pieces;
  pieces.reserve(problems.size());
  for (const Problem& problem : problems) pieces.push_back(piece_for(step, problem));
  return pieces;
} catch (const plugin::Declined&) {
  return {};
}

/// Makes the primitives and packs the weight for them. Returns the bytes of scratch that they need.
size_t prepare(PreparedStep& prepared) {
  const plugin::Value weight = prepared.step.weight;
  size_t scratch_size = 0;
  const auto reserve = [&](size_t size) {
    return std::exchange(scratch_size, scratch_size + (size / FERRULE_ALIGNMENT + 2) * FERRULE_ALIGNMENT);
  };
  reserve(prepared.step.scratch_size);
  for (Piece& piece : prepared.pieces) {
    piece.primitive = make_primitive(piece.description);
    piece.scratchpad_offset = reserve(piece.description.scratchpad_desc().get_size());
    const Layout given = piece.problem.weight.layout();
    const Layout packed = piece.description.weights_desc(0);
    // A convolution's constant is packed even if it lies as it should: another piece may release the original.
    if (weight.is_constant() && piece.problem.kind != Problem::Kind::kMatrixProduct) {
      piece.packed_weight = prepared.host.pack(
          weight, "onednn " + fingerprint(given) + " to " + fingerprint(packed), packed.get_size(),
          [&](void* bytes) { Invocation::of_reorder(given, packed)({weight.constant<void>(), bytes}); });
    } else if (packed != given) {
      piece.repacking_offset = reserve(packed.get_size());
    }
  }
  return scratch_size;
}

}  // namespace

void supply(plugin::Visit& visit, Step step) {
  const Piece whole = piece_for(step, step.problem);
  const double cycles = cycles_of(step, whole.description);
  const int64_t workers = kernels::simd::workers_for(visit.host(), cycles);
  const std::vector<Problem> problems = pieces_of(step.problem, workers);
  // Other backends' estimates assume that every thread has work.
  visit.estimate(cycles * static_cast<double>(workers) / static_cast<double>(problems.size()));
  if (visit.is_dry_run()) return;

  const auto prepared = std::make_shared<PreparedStep>(PreparedStep{visit.host(), std::move(step)});
  if (problems.size() > 1) prepared->pieces = pieces_for(prepared->step, problems);
  if (prepared->pieces.empty()) prepared->pieces = {whole};
  const size_t scratch_size = prepare(*prepared);
  visit.run(plugin::Executable{[prepared] { return kernel_of(prepared); }, scratch_size});
}

}  // namespace ferrule::onednn
