#include "host/executorch/delegates.hpp"

#include "core/data/check.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/backends/payloads.hpp"
#include "host/compiler/candidates.hpp"

namespace ferrule::host::executorch {
namespace {

const FerruleDelegate& delegate_of(const Backend& backend) {
  const std::optional<FerruleDelegate>& delegate = backend.delegate();
  if (!delegate)
    core::fail("{} has no delegate in ExecuTorch, so its partitions cannot go into a .pte", backend.name());
  return *delegate;
}

/// What a plugin's `write` fills.
struct Collector {
  template <void (Collector::*Take)(const char*, std::span<const std::byte>)>
  static FerruleStatus take(const FerruleDelegateSink* sink, const char* key, const void* bytes,
                            uint64_t size) noexcept {
    try {
      (static_cast<Collector*>(sink->host_data)->*Take)(key, {static_cast<const std::byte*>(bytes), size});
      return FERRULE_OK;
    } catch (const std::exception&) {
      return FERRULE_FAILED;
    }
  }

  void set_payload(const char* /*key*/, std::span<const std::byte> bytes) {
    delegate.payload = core::Buffer::copy_of(bytes);
  }
  void add_setting(const char* key, std::span<const std::byte> bytes) {
    delegate.settings.emplace_back(text_or_empty(key),
                                   std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  void add_named_data(const char* key, std::span<const std::byte> bytes) {
    method->add_named_data(text_or_empty(key), [&] {
      const auto same = constants.find(bytes.data());
      return same != constants.end() && same->second.size() == bytes.size() ? same->second
                                                                            : core::Buffer::copy_of(bytes);
    });
  }

  core::pte::MethodWriter* method;
  core::pte::Delegate delegate;
  std::map<const std::byte*, core::Buffer> constants{};  ///< They need no copy.
};

}  // namespace

Options with_delegate_options(Options options, const std::shared_ptr<const Registry>& registry) {
  BackendSet usual(registry, options);
  std::vector<std::string> names = options.backends;
  for (const core::Pin& pin : options.pins) names.push_back(pin.backend);
  for (const std::string& name : names) {
    if (is_fallback(name)) continue;
    for (const char* const* pair = delegate_of(usual.get(name)).options; pair != nullptr && *pair != nullptr; pair += 2)
      options.backend_options[name][pair[0]] = text_or_empty(pair[1]);
  }
  return options;
}

void call_delegate(Tensors& tensors, const Backend& backend, const core::Uses& uses, const core::Partition& partition) {
  const FerruleDelegate& abi = delegate_of(backend);
  const Border border = border_of(uses, partition.nodes());
  const core::Payload payload = partition.payload.value_or(core::Payload{});
  Collector collector{&tensors.method(), {abi.id, {}, {}}};
  if (abi.write == nullptr) {
    collector.delegate.payload = extract_payload(backend, uses, partition.nodes(), payload).bytes;
  } else {
    for (const core::ValueId id : border.constants) {
      const core::Buffer bytes = uses.graph()[id].constant.value_or(core::Buffer());
      collector.constants[bytes.data()] = bytes;
    }
    const auto set_payload = [](const FerruleDelegateSink* sink, const void* bytes, uint64_t size) noexcept {
      return Collector::take<&Collector::set_payload>(sink, "", bytes, size);
    };
    const FerruleDelegateSink sink{sizeof(sink),
                                   0,
                                   &collector,
                                   set_payload,
                                   Collector::take<&Collector::add_named_data>,
                                   Collector::take<&Collector::add_setting>};
    AbiGraph abi_graph(uses.graph(), backend.abi_memory());
    const FerrulePayload abi_payload = abi_of(payload);
    ErrorSlot error;
    error.throw_unless_ok(
        abi.write(backend.abi().state, abi_graph.partition(border), &abi_payload, &sink, error.abi()));
  }
  const auto slots_of = [&](const core::ValueIds& ids) {
    Slots slots;
    for (const core::ValueId id : ids) slots.push_back(tensors.as_in_memory(id));
    return slots;
  };
  const Slots inputs = slots_of(border.inputs);
  tensors.method().call(std::move(collector.delegate), inputs, slots_of(border.outputs));
}

}  // namespace ferrule::host::executorch
