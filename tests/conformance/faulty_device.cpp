// A float32 negation and lookup on the simulated accelerator, with the one deliberate fault that an option names.
// "none" is sound.
#include <algorithm>

#include "../../plugin_api/template/device/accelerator.hpp"

namespace {

using ferrule::DType;
using namespace ferrule::plugin;
using simulation::Accelerator;

class FaultyQueue : public simulation::Queue {
 public:
  FaultyQueue(Accelerator& device, std::string fault) : Queue(device), fault_(std::move(fault)) {}

  void upload(const void* from, DeviceRegion to, size_t size) override {
    has_uploaded = true;
    if (fault_ != "keeps_source") return Queue::upload(from, to, size);
    launch(0, [=](Accelerator& device) { std::memcpy(device.at<std::byte>(to, size), from, size); });
  }
  void copy(DeviceRegion from, DeviceRegion to, size_t size) override {
    Queue::copy(from, fault_ == "copies_badly" ? DeviceRegion{to.buffer} : to, size);
  }
  void wait() override {
    if (fault_ != "returns_early") Queue::wait();
  }

  bool has_uploaded = false;  ///< since the last kernel

 private:
  std::string fault_;
};

struct FaultyAccelerator : Accelerator {
  std::unique_ptr<DeviceQueue> open_queue() override { return std::make_unique<FaultyQueue>(*this, fault); }

  std::string fault;
};

/// What one runner has.
class Negation {
 public:
  Negation(FaultyAccelerator& device, size_t count) : device_(&device), count_(count) {}

  void operator()(const Call& call) {
    // What comes with no upload is a state.
    const bool was_state = has_state_;
    has_state_ = !std::exchange(call.queue<FaultyQueue>().has_uploaded, false) || has_state_;
    const auto work = [this, was_state, from = call.input_region(0),
                       to = call.output_region()](Accelerator& /*device*/) { compute(from, to, was_state); };
    is("skips_queue") ? work(*device_) : call.queue<simulation::Queue>().launch(0, work);
  }

 private:
  bool is(const char* fault) const { return device_->fault == fault; }

  void compute(DeviceRegion from, DeviceRegion to, bool was_state) {
    auto* x = device_->at<float>(from, count_);
    auto* result = device_->at<float>(to, count_);
    if (has_state_ && is("never_updates_state")) return;
    if (was_state && is("ignores_reset")) x = own_copy_.data();
    std::transform(x, x + count_, result, [](float number) { return -number; });
    own_copy_.assign(result, result + count_);
    if (is("overruns")) result[count_] = 0;
    if (is("writes_input") && x != result) x[0] = 7;
  }

  FaultyAccelerator* device_;
  size_t count_;
  bool has_state_ = false;
  std::vector<float> own_copy_;
};

Backend create(Host /*host*/, const Options& options) {
  static auto* const device = new FaultyAccelerator;
  device->fault = options.at("fault");
  const auto visit_negation = [](Visit& visit, const Node& node) {
    visit.allow_reuse(node.output(), node.value("self"));
    if (device->fault == "false_view") visit.declare_view(node.output(), node.value("self"));
    if (device->fault == "leaks" && !visit.is_dry_run()) device->allocate(64);
    visit.run(Negation(*device, static_cast<size_t>(node.output().element_count())));
  };
  // It picks the elements of a vector, and takes any index for granted if that is its fault.
  const auto visit_pick = [](Visit& visit, const Node& node) {
    require(node.value("self").rank() == 1 && node.value("index").dtype() == DType::kInt64,
            "it picks only from a vector");
    const uint32_t handle = node.debug_handle() + (device->fault == "blames_another" ? 100 : 0);
    visit.run([handle, size = node.value("self").size(0), count = node.output().size(0)](const Call& call) {
      const auto work = [=, from = call.input_region(0), index = call.input_region(1),
                         to = call.output_region()](Accelerator& memory) {
        for (int64_t at = 0; at < count; ++at) {
          const int64_t place = memory.at<int64_t>(index, count)[at];
          if (place >= 0 && place < size) {
            memory.at<float>(to, count)[at] = memory.at<float>(from, size)[place];
          } else if (device->fault != "skips_stray_index") {
            throw ferrule::Error("an index is out of range");
          }
        }
      };
      call.queue<simulation::Queue>().launch(handle, work);
    });
  };
  return {.flags = FERRULE_PROPAGATES_NAN,
          .visitors = {{"aten.neg.default", {DType::kFloat32}, visit_negation},
                       {"aten.index_select.default", {DType::kFloat32}, visit_pick}},
          .memory = device};
}

}  // namespace

FERRULE_PLUGIN("faulty_device", "1", create, {{"fault", "none", "the fault to have"}})
