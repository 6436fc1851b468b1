// Feeds tokens to a model that keeps a cache.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <span>
#include <vector>

#include "host/program/program.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::host {

struct DecoderSignature {
  /// Throws if the model is no decoder.
  explicit DecoderSignature(const core::Model& model);

  core::Shapes shapes_for(int64_t length) const;

  size_t ids_input = 0;  ///< The other one takes the positions.
  int64_t vocabulary = 0;
  int64_t capacity = INT64_MAX;
  core::SymbolRange lengths;  ///< that one call may have
  /// True if a call changes the state only at its own positions, so that a later call can write over a wrong token.
  bool writes_by_position = true;
};

class Decoder {
 public:
  /// The program must outlive it.
  explicit Decoder(Program& program);

  const DecoderSignature& signature() const { return signature_; }
  /// Lowers what `logits_after` needs for so many tokens in all. That function then takes no lock.
  void prepare_for(int64_t tokens);
  /// The logits of what follows the tokens, which must extend those of the last call.
  std::span<const float> logits_after(std::span<const int64_t> tokens);
  void reset();
  std::atomic<bool>& is_cancelled() { return runner_.is_cancelled(); }

 private:
  /// The length of the next call on the way from one position to another.
  int64_t length_for(int64_t fed, int64_t end) const;
  /// Takes the tokens after those that were fed, with the last repeated to fill the call.
  void call(const std::shared_ptr<const Plan>& plan, std::span<const int64_t> tokens, int64_t length);

  Program* program_;
  DecoderSignature signature_;
  std::map<int64_t, std::shared_ptr<const Plan>> plans_;  ///< by length. Only the one for a single token gives logits.
  Runner runner_;
  int64_t fed_ = 0;
  std::array<core::Buffer, 2> inputs_;
  core::Tensor output_;
  std::vector<float> logits_;  ///< unless the output is float32
};

}  // namespace ferrule::host
