#include "host/generation/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "core/data/check.hpp"

namespace ferrule::host {
namespace {

/// Of two equally likely tokens, the later counts as less so, as for argmax.
constexpr auto kIsLessLikely = [](const auto& left, const auto& right) {
  return left.weight != right.weight ? left.weight < right.weight : left.token > right.token;
};

int64_t likeliest_of(std::span<const float> logits) {
  int64_t best = 0;
  float largest = logits[0];
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= largest) [[likely]]
      continue;
    largest = logits[best = token];
    if (std::isnan(largest)) break;
  }
  core::check(std::isfinite(largest), "the model gave a logit of {}, so no token can be chosen", largest);
  return best;
}

}  // namespace

Sampler::Sampler(const GenerationOptions& options)
    : temperature_(options.temperature),
      top_k_(options.top_k.value_or(INT64_MAX)),
      top_p_(options.top_p.value_or(1)),
      random_(options.seed ? *options.seed : std::random_device()()) {
  core::check(temperature_ >= 0 && std::isfinite(temperature_), "the temperature must be 0 or more, not {}",
              temperature_);
  core::check(top_k_ >= 1, "top_k must be at least 1, not {}", top_k_);
  core::check(top_p_ > 0 && top_p_ <= 1, "top_p must be above 0 and at most 1, not {}", top_p_);
}

void Sampler::keep_top_k() {
  if (top_k_ >= std::ssize(candidates_)) return;
  std::ranges::partial_sort(candidates_, candidates_.begin() + top_k_,
                            [](const Candidate& one, const Candidate& other) { return kIsLessLikely(other, one); });
  candidates_.resize(top_k_);
}

double Sampler::keep_top_p() {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  if (top_p_ == 1) return total;
  // A heap, because a few tokens usually do and a vocabulary is slow to sort.
  std::ranges::make_heap(candidates_, kIsLessLikely);
  auto kept = candidates_.end();
  double sum = 0;
  while (kept != candidates_.begin() && sum < top_p_ * total) {
    std::pop_heap(candidates_.begin(), kept--, kIsLessLikely);
    sum += kept->weight;
  }
  candidates_.erase(candidates_.begin(), kept);
  return sum;
}

int64_t Sampler::choose(std::span<const float> logits) {
  const int64_t best = likeliest_of(logits);
  if (temperature_ == 0) return best;
  candidates_.clear();
  for (int64_t token = 0; token < std::ssize(logits); ++token) candidates_.push_back({logits[token], token});
  keep_top_k();
  for (Candidate& candidate : candidates_)
    candidate.weight = std::exp(static_cast<float>(std::max((candidate.weight - logits[best]) / temperature_, -1e3)));
  double left = keep_top_p() * std::ldexp(static_cast<double>(random_() >> 11U), -53);
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return best;
}

}  // namespace ferrule::host
