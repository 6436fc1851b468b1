// Lets the shapes of a model share their work on weights. Each shape is specialised and folded anew, and would else
// compute, hold and pack a transposed or rescaled copy of every weight for itself.
//
// A constant is known by a digest of how it came about: a weight by its path, a computed one by its operator, arguments
// and inputs, and any other by its contents. Equal digests are taken to mean equal bytes. With 128 bits that fails by
// no accident, and a model that was built to make it fail would only spoil its own results.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "core/passes/passes.hpp"

namespace ferrule::core {

/// The same in every process, so a .frl can store it.
using Digest = std::array<uint64_t, 2>;

struct KnownConstant {
  Digest digest;
  Buffer bytes;
};

class WeightMemo {
 public:
  void add_weight(std::string_view path, const Buffer& bytes);
  void add(const KnownConstant& constant);
  std::vector<KnownConstant> all() const;

  /// Gives what the evaluator would, but hands it only the outputs that are not known.
  std::vector<Tensor> evaluate(const Graph& graph, const Evaluator& evaluator);
  /// The constant in another dim order, which `reorder` makes unless it is known.
  Buffer reordered(const Value& constant, const DimOrder& order, const std::function<Buffer()>& reorder);
  /// Replaces each table that a rule made by an equal one that is known, so that they share their packed forms too.
  void share_tables(Graph& graph);

  /// Lets go of what nothing else holds, unless it was asked for since this was last called. That keeps the steps on
  /// the way to a folded weight, which the next shape will ask for again.
  void forget_unused();
  /// The same without that exception, for when no other shape may ever come.
  void forget_all_unused();

 private:
  struct Entry {
    Buffer bytes;
    bool is_recent = true;
  };
  using Place = std::pair<const std::byte*, size_t>;

  const Buffer* find(const Digest& digest);
  /// Of the bytes, whatever view of them the value is.
  Digest digest_of(const Buffer& bytes) const;

  std::map<Digest, Entry> entries_;
  std::map<Place, Digest> digests_;
};

}  // namespace ferrule::core
