// The target that tosa.spec names, and what it can run.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "format/rules.hpp"

namespace ferrule::tosa {

class Spec {
 public:
  /// Throws, with the cause, for a string that names no TOSA 1.0 target.
  explicit Spec(std::string_view text);

  bool has(std::string_view token) const { return tokens_.contains(token); }

  /// Says what the target lacks for this operator on these types. Empty if nothing.
  std::string lack(Op op, const Signature& types) const;
  /// The same for quantized activations of this type.
  std::string lack_for_activations(Type type) const;

  /// The FP profile cannot rearrange integers, but it can cast narrow ones to floats and back.
  bool moves_as_floats(Op op, Type type) const;

  /// Throws if the target has a limit of its own that the operation is past.
  void check_limits(const Graph& graph, const Operation& operation) const;

 private:
  std::string lack_of(Type type, std::string_view profile, std::string_view extension = "") const;

  std::set<std::string, std::less<>> tokens_;
};

}  // namespace ferrule::tosa
