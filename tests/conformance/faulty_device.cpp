// A float32 negation on the simulated accelerator, with the one deliberate fault that an option names. "none" is sound.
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
    has_state_ = !std::exchange(call.queue<FaultyQueue>().has_uploaded, false) || has_state_;
    const auto work = [this, from = call.input_region(0), to = call.output_region()](Accelerator& /*device*/) {
      compute(from, to);
    };
    is("skips_queue") ? work(*device_) : call.queue<simulation::Queue>().launch(0, work);
  }

 private:
  bool is(const char* fault) const { return device_->fault == fault; }

  void compute(DeviceRegion from, DeviceRegion to) {
    auto* x = device_->at<float>(from, count_);
    auto* result = device_->at<float>(to, count_);
    if (has_state_ && is("never_updates_state")) return;
    if (has_state_ && is("ignores_reset")) x = own_copy_.data();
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
  return {.flags = FERRULE_PROPAGATES_NAN,
          .visitors = {{"aten.neg.default", {DType::kFloat32}, visit_negation}},
          .memory = device};
}

}  // namespace

FERRULE_PLUGIN("faulty_device", "1", create, {{"fault", "none", "the fault to have"}})
