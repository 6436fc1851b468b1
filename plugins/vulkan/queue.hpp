// One runner's queue. It only lists commands, and submits them all at once when it is waited for. A call that repeats
// an earlier one's list is not recorded again.
#pragma once

#include <exception>
#include <list>
#include <optional>
#include <vector>

#include "recording.hpp"

namespace ferrule::vulkan {

class Queue : public plugin::DeviceQueue {
 public:
  explicit Queue(Gpu& gpu);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() override;

  void add(const Command& command) { commands_.push_back(command); }

  void upload(const void* from, plugin::DeviceRegion to, size_t size) override;
  void download(plugin::DeviceRegion from, void* to, size_t size) override;
  void copy(plugin::DeviceRegion from, plugin::DeviceRegion to, size_t size) override;
  void wait() override;

 private:
  /// Mapped memory through which bytes pass in one direction.
  struct Staging {
    Placing placing;
    std::optional<OwnBuffer> buffer{};
    size_t used = 0;
  };

  struct Delivery {
    const std::byte* from;
    void* to;
    size_t size;
  };

  struct Room {
    plugin::DeviceRegion region;
    std::byte* bytes;
  };

  /// Runs what is listed if there is no room left, and then makes more for the next call.
  Room reserve(Staging& staging, size_t size);
  const Recording& recording_of(const std::vector<Command>& commands);
  /// Leaves the list empty, even if it throws.
  void run_commands();
  void note_first_failure();

  Gpu* gpu_;
  OwnBuffer failures_;
  std::exception_ptr error_;  ///< the first since the last wait
  VkFence fence_ = VK_NULL_HANDLE;
  Staging uploads_{Placing::kForUploads};
  Staging downloads_{Placing::kForDownloads};
  std::vector<Command> commands_;
  std::vector<Delivery> deliveries_;
  std::list<Recording> recordings_;  ///< the last used first
};

}  // namespace ferrule::vulkan
