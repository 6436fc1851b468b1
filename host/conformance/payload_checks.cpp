#include "host/conformance/payload_checks.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "host/conformance/driver/protocol.hpp"
#include "host/conformance/fault.hpp"
#include "host/conformance/guarded_memory.hpp"
#include "host/conformance/guarded_run.hpp"

namespace ferrule::conformance {
namespace {

void run_if_it_loads(core::Lowering lowering, std::span<const core::Tensor> inputs, host::BackendSet& backends) try {
  constexpr uint64_t kMostScratch = 1 << 22;
  const host::Plan plan = load({std::make_shared<core::Lowering>(std::move(lowering)), {}}, backends);
  const auto is_small = [](const host::Task& task) {
    return task.is_transfer() || task.executable->abi().scratch_size <= kMostScratch;
  };
  if (std::ranges::all_of(plan.tasks, is_small)) GuardedRunner(plan).run(inputs, {std::byte{}});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is what it should be
} catch (const Fault& fault) {
  throw Fault(kTrustsItsPayload, fmt::format("with one word of the payload changed, {}", fault.what()));
}

}  // namespace

void check_truncations(const core::Lowering& lowering, host::BackendSet& backends) {
  const core::Uses uses(lowering.graph);
  for (const core::Partition& partition : lowering.partitions) {
    if (!partition.payload) continue;
    const auto& [version, whole] = *partition.payload;
    for (size_t quarters = 0; quarters < 4; ++quarters) {
      const size_t size = whole.size() * quarters / 4;
      if (size == whole.size()) continue;
      GuardedBuffer part(size, true, std::byte{});
      std::ranges::copy(whole.bytes().first(size), part.data());
      part.make_read_only();
      try {
        load_payload(backends.get(partition.backend), uses, partition.nodes(),
                     {version, core::Buffer::borrow(part.bytes())});
      } catch (const Error&) {
        continue;
      }
      throw Fault("accepts a truncated payload", fmt::format("it loaded the first {} of {} bytes", size, whole.size()));
    }
  }
}

void check_changed_words(const core::Lowering& lowering, std::span<const core::Tensor> inputs,
                         host::BackendSet& backends) {
  constexpr int kChanges = 3;
  for (size_t index = 0; index < lowering.partitions.size(); ++index) {
    const std::optional<core::Payload>& payload = lowering.partitions[index].payload;
    if (!payload || payload->bytes.size() < sizeof(uint32_t)) continue;
    // The payload itself may hold an address, and a replay must make the same changes.
    std::mt19937 random(inputs.empty() ? 0 : core::checksum(inputs.front().buffer.bytes()));
    for (int change = 0; change < kChanges; ++change) {
      const GuardedBuffer changed(payload->bytes.size(), true, std::byte{});
      std::ranges::copy(payload->bytes.bytes(), changed.data());
      std::byte* const place =
          changed.data() + random() % (changed.bytes().size() / sizeof(uint32_t)) * sizeof(uint32_t);
      uint32_t word = 0;
      std::memcpy(&word, place, sizeof(word));
      // The next id, a size that leaves its buffer, or an index that leaves its table.
      word = std::array{word + 1, 2 * word + 64, word + (1U << 24U)}[change];
      std::memcpy(place, &word, sizeof(word));
      core::Lowering damaged = lowering;
      damaged.partitions[index].payload = {payload->version, core::Buffer::borrow(changed.bytes())};
      run_if_it_loads(std::move(damaged), inputs, backends);
    }
  }
}

}  // namespace ferrule::conformance
