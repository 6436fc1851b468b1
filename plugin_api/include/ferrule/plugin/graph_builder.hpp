// What the lowering of every graph backend has in common.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferrule/plugin/backend.hpp"

namespace ferrule::plugin {

template <class Builder>
class Builders;

/// Collects one partition. A dry run gets a trial builder that is then thrown away, so a visitor does the same either
/// way, and what it accepts is what it can lower. `Tensor` is how the payload names a tensor.
template <class Tensor = uint32_t>
class GraphBuilder : public PayloadBuilder {
 public:
  /// The offer that is being visited, and its node's name and debug handle.
  Visit& visit() const { return *visit_; }
  const std::string& node_name() const { return node_name_; }
  uint32_t debug_handle() const { return debug_handle_; }
  /// True in a dry run, which should not copy weights.
  bool is_trial() const { return is_trial_; }

  /// The tensor of a value that is no constant. To a trial, each is an input, which lies in this order.
  Tensor& tensor_of(Value value, const DimOrder& order) {
    if (Tensor* known = find(value.id())) return *known;
    return define(value, add_input(value, order));
  }
  Tensor& define(Value value, Tensor tensor) { return tensors_[value.id()] = std::move(tensor); }
  /// By the host's id. Null if it is not defined.
  Tensor* find(uint32_t id) {
    const auto found = tensors_.find(id);
    return found == tensors_.end() ? nullptr : &found->second;
  }

 protected:
  struct Output {
    uint32_t id;
    std::string name;
    DType dtype;
  };

  /// Is called for each input of the partition in order, before any visit. A payload that names its tensors by the
  /// host's ids has nothing to do.
  virtual Tensor add_input(Value /*value*/, const DimOrder& /*order*/) { return {}; }
  /// Those of the partition, in order.
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  template <class Builder>
  friend class Builders;

  void begin_partition(const Partition& partition) {
    is_trial_ = false;
    for (const Value output : partition.outputs)
      outputs_.push_back({output.id(), std::string(output.name()), output.dtype()});
    for (const Value input : partition.inputs) tensor_of(input, input.order());
  }

  void begin_node(Visit& visit, const Node& node) {
    visit_ = &visit;
    node_name_ = node.name();
    debug_handle_ = node.debug_handle();
  }

  std::map<uint32_t, Tensor> tensors_;
  std::vector<Output> outputs_;
  Visit* visit_ = nullptr;
  std::string node_name_;
  uint32_t debug_handle_ = 0;
  bool is_trial_ = true;
};

/// Makes a backend's builders, which derive from GraphBuilder. Assign it to `Backend::begin_partition`.
template <class Builder>
class Builders {
 public:
  /// Each builder is made from copies of these arguments.
  template <class... Arguments>
    requires std::is_constructible_v<Builder, const Arguments&...>
  explicit Builders(const Arguments&... arguments)
      : make_([arguments...] { return std::make_unique<Builder>(arguments...); }) {}

  std::unique_ptr<PayloadBuilder> operator()(const Partition& partition) const {
    std::unique_ptr<Builder> builder = make_();
    builder->begin_partition(partition);
    return builder;
  }

  /// Makes a visitor of a function that adds a node to a builder, or declines it.
  std::function<void(Visit&, const Node&)> visitor(std::function<void(Builder&, const Node&)> add) const {
    return [make = make_, add = std::move(add)](Visit& visit, const Node& node) {
      const std::unique_ptr<Builder> trial = visit.is_dry_run() ? make() : nullptr;
      Builder& builder = trial ? *trial : visit.builder<Builder>();
      builder.begin_node(visit, node);
      add(builder, node);
    };
  }

 private:
  std::function<std::unique_ptr<Builder>()> make_;
};

/// A payload that is a plain list of structs, which must have no padding. `records_of` reads it.
template <class Record>
  requires std::is_trivially_copyable_v<Record>
std::vector<std::byte> payload_of(const std::vector<Record>& records) {
  const std::span bytes = std::as_bytes(std::span(records));
  return {bytes.begin(), bytes.end()};
}

}  // namespace ferrule::plugin
