#pragma once

#include <atomic>

#include "core/data/check.hpp"

namespace ferrule {

/// Marks a runner or a generator as in use while it exists.
class Turn {
 public:
  explicit Turn(std::atomic<bool>& is_busy) : is_busy_(&is_busy) {
    core::check(!is_busy.exchange(true),
                "the model is in the middle of another call: one that this handler interrupted, or one on another "
                "thread, which never ends if the process was forked during it");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { *is_busy_ = false; }

 private:
  std::atomic<bool>* is_busy_;
};

}  // namespace ferrule
