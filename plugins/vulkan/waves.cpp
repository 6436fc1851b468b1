#include "waves.hpp"

#include <algorithm>

namespace ferrule::vulkan {
namespace {

bool overlap(const Range& first, const Range& second) {
  return first.size > 0 && second.size > 0 && first.start.buffer == second.start.buffer &&
         first.start.offset < second.start.offset + second.size &&
         second.start.offset < first.start.offset + first.size;
}

bool touches_result_of(const Command& writer, const Command& other) {
  return std::ranges::any_of(other.ranges,
                             [&](const Range& range) { return overlap(range, writer.ranges[kResultSlot]); });
}

}  // namespace

std::vector<std::span<const Command>> waves_of(std::span<const Command> commands) {
  std::vector<std::span<const Command>> waves;
  for (const Command& command : commands) {
    const auto conflicts = [&](const Command& earlier) {
      return touches_result_of(earlier, command) || touches_result_of(command, earlier);
    };
    if (waves.empty() || waves.back().size() == kLongestWave || std::ranges::any_of(waves.back(), conflicts)) {
      waves.emplace_back(&command, 1);
    } else {
      waves.back() = {waves.back().data(), waves.back().size() + 1};
    }
  }
  return waves;
}

}  // namespace ferrule::vulkan
