// What runs: a prepared step or a loaded payload.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "ferrule/plugin.h"
#include "ferrule/plugin/device.hpp"
#include "ferrule/plugin/status.hpp"

namespace ferrule::plugin {

/// The buffers of one run.
class Call {
 public:
  explicit Call(const FerruleCall* call) : call_(call) {}

  template <class T = void>
  const T* input(size_t index) const {
    return static_cast<const T*>(call_->inputs[index]);
  }
  template <class T = void>
  T* output(size_t index = 0) const {
    return static_cast<T*>(call_->outputs[index]);
  }
  template <class T = void>
  T* scratch() const {
    return static_cast<T*>(call_->scratch);
  }

  // For a backend with a device, in place of those three. Its kernels only queue their work.
  DeviceRegion input_region(size_t index) const {
    return {const_cast<void*>(call_->inputs[index]), call_->input_offsets[index]};  // One type serves both.
  }
  DeviceRegion output_region(size_t index = 0) const { return {call_->outputs[index], call_->output_offsets[index]}; }
  DeviceRegion scratch_region() const { return {call_->scratch, call_->scratch_offset}; }
  /// What `DeviceMemory::open_queue` made for this runner.
  template <class Queue = DeviceQueue>
  Queue& queue() const {
    return static_cast<Queue&>(*static_cast<DeviceQueue*>(call_->queue));
  }

  /// True if a payload should time its nodes, and report each.
  bool is_profiled() const {
    return FERRULE_HAS_FIELD(FerruleCall, call_, report_time) && call_->report_time != nullptr;
  }
  void report_time(uint32_t debug_handle, double seconds) const {
    if (is_profiled()) call_->report_time(call_, debug_handle, seconds);
  }
  /// Does the work of one node on this thread, and reports its time if that is wanted.
  template <class Work>
  void timing(uint32_t debug_handle, const Work& work) const {
    if (!is_profiled()) return work();
    const auto start = std::chrono::steady_clock::now();
    work();
    report_time(debug_handle, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }

  bool is_cancelled() const { return call_->is_cancelled(call_) != 0; }
  const FerruleCall* abi() const { return call_; }

 private:
  const FerruleCall* call_;
};

/// Each runner has a kernel of its own, so what a kernel captures by value is never used by two calls at once.
using Kernel = std::function<void(const Call&)>;

struct Executable {
  std::function<Kernel()> make_kernel;  ///< called once per runner, perhaps from several threads at once
  size_t scratch_size = 0;
  std::vector<int32_t> reusable_inputs{};  ///< none, or one for each output of a payload: see FerruleExecutable

  /// Gives each runner a copy of the kernel.
  static Executable of(Kernel kernel, size_t scratch_size = 0) {
    return {[kernel = std::move(kernel)] { return kernel; }, scratch_size};
  }

  /// Hands this over to the host.
  void publish(FerruleExecutable& abi) && {
    abi.scratch_size = scratch_size;
    auto* const owned = new Executable(std::move(*this));
    abi.state = owned;
    if (FERRULE_HAS_FIELD(FerruleExecutable, &abi, reusable_inputs) && !owned->reusable_inputs.empty())
      abi.reusable_inputs = owned->reusable_inputs.data();
    abi.destroy = [](void* state) { delete static_cast<Executable*>(state); };
    abi.create_context = [](const void* state, void** context, FerruleError* error) {
      return guard(error, [&] { *context = new Kernel(static_cast<const Executable*>(state)->make_kernel()); });
    };
    abi.destroy_context = [](void* context) { delete static_cast<Kernel*>(context); };
    abi.run = [](const void*, void* context, const FerruleCall* call, FerruleError* error) {
      return guard(error, [&] { (*static_cast<Kernel*>(context))(Call(call)); });
    };
  }
};

}  // namespace ferrule::plugin
