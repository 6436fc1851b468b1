// Builds one test case out of choices.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/operators/builder.hpp"
#include "core/program/model.hpp"
#include "ferrule/reports.hpp"
#include "host/conformance/choices.hpp"
#include "host/conformance/floats.hpp"

namespace ferrule::conformance {

struct Case {
  core::Graph graph;
  /// Two sets, so that a backend cannot pass by remembering the first.
  std::array<std::vector<core::Tensor>, 2> inputs;
  int depth = 1;  ///< how many operators' errors can add up
};

/// Which numbers a tensor may hold.
enum class Numbers : uint8_t {
  kAny,     ///< those of the case's theme, or else large ones, ties, infinities, and NaN if the backend declares it
  kFinite,  ///< those of the theme, or else small ones: for the data of an operator that adds up many
  kSmall,   ///< from -1 to 1, or whole if that is the theme
  kPositive,
};

/// What a recipe works with.
class CaseMaker {
 public:
  /// In a quantized case, operands are dequantized from integers of the dtype.
  CaseMaker(Choices& choices, const PluginInfo& subject, DType dtype, bool is_quantized = false);

  Choices& choose() { return *choices_; }
  core::Builder& builder() { return builder_; }
  DType dtype() const { return dtype_; }

  /// From now on only small numbers are drawn.
  void keep_numbers_small() { is_calm_ = true; }
  /// From now on weights are constants, as in a real network.
  void keep_weights_constant() { has_constant_weights_ = true; }
  /// Whether a result may overflow, so that no other operator should read it.
  bool is_near_range() const { return theme_ == Pattern::kNearRange; }
  /// From now on the theme brings no NaN.
  void keep_out_nan() { theme_ = theme_ == Pattern::kLoneNan ? Pattern::kSmall : theme_; }

  /// Favours sizes around vector widths.
  int64_t size(int64_t limit = 65);
  core::Shape shape(int64_t lowest_rank, int64_t highest_rank);
  /// A shape that broadcasts to the given one.
  core::Shape narrower(core::Shape shape);
  DimOrder order(size_t rank);

  /// A new input or constant, in any dim order.
  core::Traced operand(const core::Shape& shape, Numbers numbers = Numbers::kAny, std::optional<DType> dtype = {});
  core::Traced input(const core::Shape& shape, Numbers numbers);
  core::Traced constant(const core::Shape& shape, Numbers numbers, DType dtype);
  /// An operand, or sometimes None.
  core::Argument optional_operand(const core::Shape& shape);
  /// The weight of a layer, whose output channels run along `axis`.
  core::Traced weight(const core::Shape& shape, int64_t axis);
  /// One number for each channel, such as a bias. In a quantized case it is a float constant.
  core::Traced parameter(int64_t channels, Numbers numbers = Numbers::kSmall);
  core::Argument optional_parameter(int64_t channels);
  /// Ends a quantized pattern.
  core::Traced quantize(core::Traced real);
  /// Integers from 0 up to `limit`.
  core::Traced indices(const core::Shape& shape, int64_t limit);

  Case finish(const core::ValueIds& outputs, int depth) &&;

 private:
  using Fill = std::function<void(const core::Tensor&, std::mt19937_64&)>;

  core::Traced add(const core::TensorType& type, bool is_constant, const Fill& fill);
  core::Traced dequantized(const core::Shape& shape, Numbers numbers, bool is_constant);
  Fill fill_with(Numbers numbers, DType dtype);
  Pattern pattern_for(Numbers numbers);
  static Fill fill_between(int64_t low, int64_t high);
  /// The same, or only the two ends if that is the theme.
  Fill fill_quantized(int64_t low, int64_t high) const;
  /// The arguments of a quantize or dequantize of activations.
  std::vector<core::Argument> activation_quantization();

  Choices* choices_;
  const PluginInfo* subject_;
  DType dtype_;
  bool is_quantized_;
  std::vector<core::Argument> last_quantization_;
  Pattern theme_;  ///< of the operands that carry data; kSmall leaves each to its own choice
  bool is_calm_ = false;
  bool has_constant_weights_ = false;
  Case case_;
  core::Builder builder_{case_.graph, 0, "value"};
};

/// One line for each input, constant and node.
std::string describe(const Case& test);

}  // namespace ferrule::conformance
