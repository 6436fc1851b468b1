// Builds an ExecuTorch program with one method, plans its memory and lays out its file.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"

namespace ferrule::core::pte {

/// A place among a method's values.
enum class Slot : int32_t {};
using Slots = std::vector<Slot>;

struct Delegate {
  std::string id;
  Buffer payload;
  std::vector<std::pair<std::string, std::string>> settings;  ///< ExecuTorch's compile specs
};

/// Every tensor lies in C order. The buffers that it is given must stay as they are until it has written them.
class MethodWriter {
 public:
  MethodWriter();
  MethodWriter(const MethodWriter&) = delete;
  MethodWriter& operator=(const MethodWriter&) = delete;
  ~MethodWriter();

  /// Each of these three has memory of its own.
  Slot tensor(TensorType type);
  Slot constant(const Tensor& contents);
  Slot state(const std::string& name, const Tensor& first_value);
  /// The same memory in another shape.
  Slot view(Slot tensor, const Shape& shape);
  /// Anything but tensors.
  Slot plain(const Argument& argument);
  /// In a list of optional tensors, an item may be a None.
  Slot list(const Slots& tensors, bool is_optional = false);

  const TensorType& type_of(Slot tensor) const;
  /// True for a constant or a state, and for a view of one.
  bool outlives_a_call(Slot tensor) const;

  /// The kernel is named as "aten::add.out". Its out arguments are the results, unless it works in place.
  void call(std::string_view kernel, Slots arguments, const Slots& results, bool is_in_place = false);
  void call(Delegate delegate, const Slots& inputs, const Slots& outputs);
  /// A second one with the same key is left out.
  void add_named_data(const std::string& key, const std::function<Buffer()>& bytes);

  /// Hands the whole file to the sink, once.
  void write(const Slots& inputs, const Slots& outputs, const std::function<void(Parts)>& sink) const;

  struct Method;

 private:
  std::unique_ptr<Method> method_;
};

}  // namespace ferrule::core::pte
