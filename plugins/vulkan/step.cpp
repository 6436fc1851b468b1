#include "step.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "queue.hpp"
#include "spirv/copy_shader.hpp"

namespace ferrule::vulkan {
namespace {

using Home = Operand::Home;

constexpr size_t kPieceAlignment = 256;  // the most that any device asks of an offset

Operand operand_of(Home home, Value value, const DimOrder& order) {
  require(value.dtype() != DType::kFloat64, "it has no float64");
  return {home, TensorView::dense(value.dtype(), value.shape(), order), value.byte_count()};
}

/// True if float16 keeps the digits of the largest finite number here.
bool fits_float16(std::span<const float> numbers) {
  float largest = 0;
  for (const float number : numbers) largest = std::isfinite(number) ? std::max(largest, std::abs(number)) : largest;
  return largest == 0 || (largest >= 0x1p-14F && largest <= 65504);
}

Range range_of(const Operand& operand, const plugin::Call& call) {
  if (operand.home == Home::kAbsent || operand.bytes == 0) return {};
  plugin::DeviceRegion start = operand.packed;
  if (operand.home == Home::kInput) start = call.input_region(operand.index);
  if (operand.home == Home::kOutput) start = call.output_region();
  if (operand.home == Home::kScratch) start = call.scratch_region();
  return {{start.buffer, start.offset + operand.offset}, operand.bytes};
}

}  // namespace

Parameters& Parameters::ints(std::initializer_list<int64_t> numbers) {
  for (const int64_t number : numbers) {
    require(std::in_range<int32_t>(number), "one of its sizes does not fit 32 bits");
    words_.push_back(static_cast<uint32_t>(number));
  }
  return *this;
}

Parameters& Parameters::floats(std::initializer_list<float> numbers) {
  for (const float number : numbers) words_.push_back(std::bit_cast<uint32_t>(number));
  return *this;
}

Parameters& Parameters::align(size_t words) {
  words_.resize((words_.size() + words - 1) / words * words);
  return *this;
}

Parameters& Parameters::vector(std::span<const int64_t> numbers) {
  align(4);
  for (size_t index = 0; index < 4; ++index) ints({index < numbers.size() ? numbers[index] : 0});
  return *this;
}

Parameters& Parameters::wide(int64_t number) {
  align(2);
  const auto halves = std::bit_cast<std::array<uint32_t, 2>>(number);
  words_.insert(words_.end(), halves.begin(), halves.end());
  return *this;
}

Parameters& Parameters::walk(const TensorView& result, std::span<const TensorView> inputs) {
  std::array<TensorView, 5> views{result};  // NOLINT(bugprone-invalid-enum-default-initialization): unread
  std::ranges::copy(inputs, views.begin() + 1);
  const kernels::simd::StridedLoop<5> loop(views);
  align(4).ints({result.element_count(), loop.rank, result.offset});
  vector({views[1].offset, views[2].offset, views[3].offset, views[4].offset});
  for (const auto& dim : loop.dims) vector({dim.size, dim.strides[0]});
  for (const auto& dim : loop.dims) vector(std::span(dim.strides).subspan(1));
  return *this;
}

int64_t Step::rows_in_a_piece(int64_t row_bytes) const {
  constexpr auto kAlignment = static_cast<int64_t>(kPieceAlignment);
  const int64_t fewest = kAlignment / std::gcd(kAlignment, row_bytes);
  // If even those are too many, `add` declines the node.
  return std::max<int64_t>(static_cast<int64_t>(binding_range()) / row_bytes / fewest, 1) * fewest;
}

Operand Step::take(Value value, const DimOrder& order) {
  require(!halved_.contains(value.id()), "its weight is also another of its operands");
  taken_.insert(value.id());
  Operand operand = operand_of(Home::kInput, value, order);
  operand.index = visit_->take(value, order);
  return operand;
}

Operand Step::take_weight(Value value, const DimOrder& order) {
  if (!settings_.halves_weights || !value.is_constant() || value.dtype() != DType::kFloat32 ||
      taken_.contains(value.id()))
    return take(value, order);
  halved_.insert(value.id());
  visit_->take(value, order);
  visit_->keep_on_host(value);
  Operand operand = operand_of(Home::kPacked, value, order);
  if (visit_->is_dry_run()) return operand;
  const std::span numbers(value.constant<float>(), static_cast<size_t>(value.element_count()));
  if (!fits_float16(numbers)) {
    operand.packed = visit_->host().upload(*settings_.gpu, value);
    return operand;
  }
  operand.view.dtype = DType::kFloat16;
  operand.bytes /= 2;
  operand.packed = visit_->host().pack(*settings_.gpu, value, "vulkan float16", operand.bytes, [&](void* packed) {
    std::ranges::transform(numbers, static_cast<Float16*>(packed), [](float number) { return Float16(number); });
  });
  return operand;
}

Operand Step::give(Value value, const DimOrder& order) {
  visit_->give(value, order);
  return operand_of(Home::kOutput, value, order);
}

Operand Step::scratch(DType dtype, const std::vector<int64_t>& shape) {
  Operand operand{Home::kScratch, TensorView::dense(dtype, shape, contiguous_order(shape.size()))};
  operand.bytes = static_cast<size_t>(operand.view.element_count()) * size_of(dtype);
  operand.offset =
      std::exchange(scratch_size_, scratch_size_ + (operand.bytes / kPieceAlignment + 1) * kPieceAlignment);
  return operand;
}

void Step::add(const Kernel& kernel) {
  constexpr uint32_t kNibbles = 100;  // as in operands.glsl
  constexpr int64_t kMostSoftwareTurns = 60'000;
  const Adapter& adapter = settings_.gpu->adapter();
  const auto& most_groups = adapter.properties.limits.maxComputeWorkGroupCount;
  // The kernels number their lanes in 32 bits.
  require(kernel.groups < INT32_MAX / kLanes && divide_up(kernel.groups, most_groups[0]) <= most_groups[1],
          "it needs more workgroups than the device allows");
  require(!adapter.is_software() || kernel.loop_turns <= kMostSoftwareTurns,
          "it needs longer loops than this software device can run");
  if (kernel.groups == 0) return;

  Action action;
  std::ranges::copy(kernel.inputs, action.operands.begin());
  action.operands[kResultSlot] = kernel.result;
  Constants constants{};
  for (size_t slot = 0; slot < action.operands.size(); ++slot) {
    Operand& operand = action.operands[slot];
    require(operand.bytes <= binding_range(), "one of its tensors is larger than the ", binding_range(),
            " bytes that the device can bind");
    operand.bytes = (operand.bytes + 3) / 4 * 4;  // Every tensor is followed by that much padding.
    if (operand.home != Home::kAbsent)
      constants[slot] = operand.holds_nibbles ? kNibbles : static_cast<uint32_t>(operand.view.dtype);
  }
  if (visit_->is_dry_run()) return;
  constants[kResultSlot + 1] = adapter.is_software() ? 1 : 0;
  std::ranges::copy(kernel.constants, constants.begin() + kResultSlot + 2);
  static std::atomic<uint64_t> last_serial = 0;
  action.serial = ++last_serial;
  action.dispatch = {settings_.gpu->pipeline_for(kernel.shader, constants), static_cast<int32_t>(kernel.groups),
                     debug_handle_, Parameters(kernel.parameters).align(4).words()};
  actions_.push_back(std::move(action));
}

void Step::add_copy(const Operand& from, const Operand& to, int64_t filler) {
  add({.shader = copy_shader,
       .inputs = {as_bits(from)},
       .result = as_bits(to),
       .parameters = Parameters().walk(to.view, {&from.view, 1}).wide(filler),
       .groups = divide_up(to.view.element_count(), kLanes)});
}

void Step::add_copy_unless_shared(const Operand& from, const Operand& to) {
  if (to.bytes == 0) return;
  Action& action = actions_.emplace_back();
  action.operands.front() = from;
  action.operands[kResultSlot] = to;
}

void Step::finish() {
  const auto actions = std::make_shared<const std::vector<Action>>(std::move(actions_));
  const auto queue_all = [actions](const plugin::Call& call) {
    for (const auto& [dispatch, serial, operands] : *actions) {
      Command command{dispatch ? &*dispatch : nullptr, serial};
      std::ranges::transform(operands, command.ranges.begin(),
                             [&](const Operand& operand) { return range_of(operand, call); });
      if (dispatch || command.ranges.front() != command.ranges[kResultSlot]) call.queue<Queue>().add(command);
    }
  };
  visit_->run(queue_all, scratch_size_);
}

Operand as_bits(Operand operand) {
  const size_t size = size_of(operand.view.dtype);
  operand.view.dtype = size == 1   ? DType::kUInt8
                       : size == 2 ? DType::kInt16
                       : size == 4 ? DType::kInt32
                                   : DType::kInt64;
  return operand;
}

}  // namespace ferrule::vulkan
