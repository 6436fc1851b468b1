#pragma once

#include <random>
#include <span>
#include <vector>

#include "ferrule/generator.hpp"

namespace ferrule::host {

/// Chooses tokens. A seed gives the same draws with any standard library.
class Sampler {
 public:
  /// Throws if an option is out of range.
  explicit Sampler(const GenerationOptions& options);

  int64_t choose(std::span<const float> logits);

 private:
  struct Candidate {
    float weight;
    int64_t token;
  };

  /// Both leave the candidates that may be drawn. The second also returns the sum of their weights.
  void keep_top_k();
  double keep_top_p();

  double temperature_;
  int64_t top_k_;
  double top_p_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
};

}  // namespace ferrule::host
