// What each value of a method stands for, as its instructions are replayed into a graph.
//
// A method is not pure. Its tensors share the arenas, and a view is only a second tensor at the same place. So a read
// goes by the last write to that place, and a place that is read before any write is state.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/formats/pte/container.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core::pte {

/// A place in Method.values.
using Index = int64_t;
using Indices = std::vector<Index>;

class MethodValues {
 public:
  struct Record {
    TensorType type;
    DimOrder order;
    bool is_dynamic;
  };

  /// Gives the graph its inputs.
  MethodValues(Container& file, const wire::Method& method, Graph& graph);

  Container& file() const { return *file_; }
  /// Starts a source node, to which all that is built from now on belongs.
  const Origin& begin_node(std::string_view name, std::string target);
  Builder& builder() { return builder_; }

  wire::Content kind_of(Index index) const { return value_at(index).content_type(); }
  Record record_of(Index index) const;
  /// The items of a list of tensors, or else the index itself.
  Indices tensors_in(Index index) const;

  Traced tensor(Index index);
  /// A number that was taken from a tensor is a 0-d tensor.
  Argument argument(Index index);

  /// With kNoValue, it is an error to read the tensor.
  void write(Index index, ValueId value);
  /// Reads and writes of the view then reach the base.
  void define_view(Index view, Index base, Shape shape);
  /// Makes the index stand for this number or tensor, wherever its record says that it lies.
  void bind(Index index, Argument value) { written_.bound[index] = std::move(value); }

  /// All that a branch can change.
  struct Written {
    struct Held {
      Index writer;
      ValueId value;
    };
    /// An arena and an offset.
    using Place = std::pair<uint32_t, uint64_t>;

    std::map<Place, Held> held;
    std::map<Index, Argument> bound;
    std::map<Index, std::pair<Index, Shape>> views;
  };
  Written& written() { return written_; }

  /// Gives the graph its outputs, states and written inputs. Returns the names of the states without a first value.
  std::vector<std::string> finish();

 private:
  using Place = Written::Place;

  struct State {
    Index index;
    ValueId input;
    std::optional<Buffer> first_value;
  };

  const wire::Value& value_at(Index index) const { return *item_of(method_->values(), index); }
  const wire::Tensor& stored_tensor(Index index) const;
  std::optional<Place> place_of(Index index) const;
  bool has_contents(Index index) const;
  std::map<Place, Written::Held>::iterator first_overlap(Place place, size_t size);
  void add_inputs();
  State& add_state(Index index, Place place);
  Traced read_place(Index index, Place place);
  Traced output_of(Index index);

  Container* file_;
  const wire::Method* method_;
  Graph* graph_;
  CompositeTypes composite_types_;
  Builder builder_;
  Written written_;
  std::map<Index, ValueId> constants_;
  std::map<Place, State> states_;
  std::map<Index, uint32_t> inputs_;  ///< their places among the graph's
  std::map<uint32_t, ValueId> input_writes_;
  std::set<Index> ever_written_;
  std::set<Index> viewed_;
};

}  // namespace ferrule::core::pte
