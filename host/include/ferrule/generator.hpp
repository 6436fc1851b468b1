// Text generation, on token ids.
//
//   ferrule::Generator generator(program);
//   generator.start(prompt, {.max_new_tokens = 64, .stop_ids = {2}});
//   while (const std::optional<int64_t> token = generator.next()) show(*token);
#pragma once

#include "ferrule/ferrule.hpp"

namespace ferrule {

struct GenerationOptions {
  int64_t max_new_tokens = 256;
  /// 0 takes the likeliest token. Otherwise the logits are divided by it, and a token is drawn.
  double temperature = 0;
  /// Draws among so many of the likeliest tokens, and of those among the fewest whose probabilities add up to `top_p`.
  std::optional<int64_t> top_k{};
  std::optional<double> top_p{};
  std::optional<uint64_t> seed{};
  /// One of these is the last token of an answer.
  std::vector<int64_t> stop_ids{};
};

/// One conversation with a decoder that has the signature of Transformers' static-cache wrapper: it takes input_ids
/// [1, n] and cache_position [n], keeps a cache as state, and returns logits. Use it on one thread at a time.
class FERRULE_EXPORT Generator {
 public:
  explicit Generator(const Program& program);
  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  /// Adds the prompt to the conversation, and begins an answer to it. A refusal changes nothing.
  void start(std::span<const int64_t> prompt, const GenerationOptions& options = {});
  /// The answer's next token, which joins the conversation, or none if the answer is complete. Throws if the cache is
  /// full. A call that fails or is cancelled can be made again.
  std::optional<int64_t> next();

  /// The whole conversation.
  const std::vector<int64_t>& tokens() const;
  /// The most tokens that the model can read.
  int64_t capacity() const;
  /// Forgets the conversation.
  void reset();
  /// From any thread: makes the running call of `next` fail soon, or else the answer's next one.
  void cancel();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ferrule
