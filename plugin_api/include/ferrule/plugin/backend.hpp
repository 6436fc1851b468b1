// Describes a backend in C++ and publishes it through the C ABI.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/plugin.h"
#include "ferrule/plugin/visit.hpp"

namespace ferrule::plugin {

struct ResultType {
  DType dtype;
  std::vector<int64_t> shape;
};

struct Visitor {
  std::string target;
  DTypeSet dtypes;
  std::function<void(Visit&, const Node&)> visit;

  // Only for a custom operator: its parameters, as for torch.library, and its shape rule, which may throw.
  std::string parameters{};
  std::function<std::vector<ResultType>(const Node&)> infer{};

  DTypeSet quantized_dtypes{};  ///< those in which it takes integer nodes
};

/// The inputs and outputs of a file in the backend's own format.
struct Signature {
  struct Port {
    std::string name;
    DType dtype;
    std::vector<int64_t> shape;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Partition {
  explicit Partition(const FerrulePartition& abi)
      : inputs(values_of(abi.inputs, abi.input_count)),
        outputs(values_of(abi.outputs, abi.output_count)),
        constants(values_of(abi.constants, abi.constant_count)) {
    for (const Value value : constants) constants_by_id_.emplace(value.id(), value);
  }

  /// The one with the id that a payload gives. Throws if there is none.
  Value constant(uint64_t id) const {
    const auto found = constants_by_id_.find(id);
    if (found == constants_by_id_.end())
      throw Error(concatenate("the payload is damaged: constant ", id, " is missing"));
    return found->second;
  }

  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<Value> constants;

 private:
  std::map<uint64_t, Value> constants_by_id_;
};

struct Payload {
  explicit Payload(const FerrulePayload& abi)
      : version(abi.version), bytes(static_cast<const std::byte*>(abi.bytes), abi.size) {}

  uint32_t version;
  std::span<const std::byte> bytes;
};

/// See FerruleDelegateSink.
class DelegateSink {
 public:
  explicit DelegateSink(const FerruleDelegateSink* abi) : abi_(abi) {}

  void set_payload(std::span<const std::byte> bytes) const {
    check(abi_->set_payload(abi_, bytes.data(), bytes.size()));
  }
  void add_named_data(const std::string& key, std::span<const std::byte> bytes) const {
    check(abi_->add_named_data(abi_, key.c_str(), bytes.data(), bytes.size()));
  }
  void add_compile_spec(const std::string& key, std::string_view value) const {
    check(abi_->add_compile_spec(abi_, key.c_str(), value.data(), value.size()));
  }

 private:
  static void check(FerruleStatus status) {
    if (status != FERRULE_OK) throw Error("the host could not take the bytes");
  }

  const FerruleDelegateSink* abi_;
};

/// The fields mean what those of FerruleDelegate do.
struct Delegate {
  std::string id{};  ///< empty if the backend has no delegate in ExecuTorch
  std::map<std::string, std::string> options{};
  std::function<void(const Partition&, const Payload&, DelegateSink)> write{};
};

/// The fields mean what those of FerruleBackend do. A step backend has none from `payload_version` to `read_file`.
struct Backend {
  std::string device = "CPU";
  uint32_t flags = 0;
  int32_t execution = FERRULE_EXECUTES_NATIVELY;
  DType precision = DType::kFloat32;
  int32_t priority = 0;
  std::vector<Visitor> visitors{};

  uint32_t payload_version = 0;
  std::function<std::unique_ptr<PayloadBuilder>(const Partition&)> begin_partition{};
  std::function<std::vector<std::byte>(const Partition&, const Payload&)> extract{};
  std::function<Executable(const Partition&, const Payload&)> load{};
  /// See FerruleFileReader. It declines with `require`.
  std::function<Signature(const Payload&)> read_file{};

  /// For a backend of either kind that works in memory of its own.
  DeviceMemory* memory = nullptr;
  /// For a graph backend whose partitions can go into a .pte.
  Delegate delegate{};
};

struct Option {
  const char* key;
  const char* default_value;
  const char* help;
  int32_t stage = FERRULE_OPTION_COMPILE_TIME;
};

/// Has a value for every declared key.
using Options = std::map<std::string, std::string>;

struct Plugin {
  const char* name;
  const char* version;
  Backend (*create)(Host host, const Options& options);
  std::vector<Option> options{};
  uint64_t flags = 0;
};

namespace detail {

inline void write_all(const FerruleSink* sink, const std::vector<std::byte>& bytes) {
  if (sink->write(sink, bytes.data(), bytes.size()) != FERRULE_OK) throw Error("the host could not take the bytes");
}

/// Owns one backend and the C structs that point into it.
class PublishedBackend {
 public:
  PublishedBackend(Host host, Backend backend) : host_(host), backend_(std::move(backend)) {
    if (backend_.memory != nullptr && !host.knows_devices())
      throw Error("it needs a Ferrule with plugin ABI 1.1 or later");
    for (const Visitor& visitor : backend_.visitors) {
      FerruleOperator& row = rows_.emplace_back();
      row.struct_size = sizeof(row);
      row.target = visitor.target.c_str();
      row.dtypes = visitor.dtypes.bits;
      row.quantized_dtypes = visitor.quantized_dtypes.bits;
      row.visit = visitor.visit ? &visit : nullptr;
      row.plugin_data = this;
      row.parameters = visitor.infer ? visitor.parameters.c_str() : nullptr;
      row.infer = visitor.infer ? &infer : nullptr;
    }
    for (const FerruleOperator& row : rows_) row_pointers_.push_back(&row);
    compiler_ = {sizeof(compiler_),
                 backend_.payload_version,
                 &begin_partition,
                 &finish_partition,
                 [](void* builder) { delete static_cast<PayloadBuilder*>(builder); },
                 backend_.extract ? &extract : nullptr};
    executor_ = {sizeof(executor_), 0, &load};
    file_reader_ = {sizeof(file_reader_), backend_.payload_version, &read_file};
    for (const auto& [key, value] : backend_.delegate.options)
      delegate_options_.insert(delegate_options_.end(), {key.c_str(), value.c_str()});
    delegate_options_.push_back(nullptr);
    delegate_ = {sizeof(delegate_), 0, backend_.delegate.id.c_str(), delegate_options_.data(),
                 backend_.delegate.write ? &write_delegate : nullptr};
  }

  static void publish(std::unique_ptr<PublishedBackend> self, FerruleBackend& abi) {
    const Backend& backend = self->backend_;
    abi.flags = backend.flags;
    abi.device = backend.device.c_str();
    abi.execution = backend.execution;
    abi.precision = static_cast<FerruleDType>(backend.precision);
    abi.priority = backend.priority;
    abi.operator_count = static_cast<uint32_t>(self->rows_.size());
    abi.operators = self->row_pointers_.data();
    abi.compiler = backend.begin_partition ? &self->compiler_ : nullptr;
    abi.executor = backend.load ? &self->executor_ : nullptr;
    abi.extension = &extension;
    abi.destroy = [](void* state) { delete static_cast<PublishedBackend*>(state); };
    abi.state = self.release();
  }

 private:
  static const Backend& backend_of(void* state) { return static_cast<PublishedBackend*>(state)->backend_; }

  static const Visitor& visitor_of(const FerruleOperator* row) {
    const auto& self = *static_cast<PublishedBackend*>(row->plugin_data);
    return self.backend_.visitors[static_cast<size_t>(row - self.rows_.data())];
  }

  static FerruleStatus visit(const FerruleOperator* row, const FerruleVisit* abi, const FerruleNode* node,
                             FerruleError* error) {
    return guard(error, [&] {
      Visit offer(abi, static_cast<PublishedBackend*>(row->plugin_data)->host_);
      visitor_of(row).visit(offer, Node(node));
    });
  }

  static FerruleStatus infer(const FerruleOperator* row, const FerruleNode* node, const FerruleResults* results,
                             FerruleError* error) {
    return guard(error, [&] {
      for (const auto& [dtype, shape] : visitor_of(row).infer(Node(node))) {
        results->add(results, static_cast<FerruleDType>(dtype), static_cast<uint32_t>(shape.size()), shape.data());
      }
    });
  }

  static FerruleStatus begin_partition(void* state, const FerrulePartition* partition, void** builder,
                                       FerruleError* error) {
    return guard(error, [&] { *builder = backend_of(state).begin_partition(Partition(*partition)).release(); });
  }

  static FerruleStatus finish_partition(void* builder, const FerruleSink* payload, FerruleError* error) {
    return guard(error, [&] { write_all(payload, static_cast<PayloadBuilder*>(builder)->finish()); });
  }

  static FerruleStatus extract(void* state, const FerrulePartition* partition, const FerrulePayload* payload,
                               const FerruleSink* file, FerruleError* error) {
    return guard(error, [&] { write_all(file, backend_of(state).extract(Partition(*partition), Payload(*payload))); });
  }

  static FerruleStatus load(void* state, const FerrulePartition* partition, const FerrulePayload* payload,
                            FerruleExecutable* executable, FerruleError* error) {
    return guard(error, [&] { backend_of(state).load(Partition(*partition), Payload(*payload)).publish(*executable); });
  }

  static const void* extension(void* state, const char* id) {
    const auto& self = *static_cast<PublishedBackend*>(state);
    if (self.backend_.memory != nullptr && std::string_view(id) == FERRULE_EXTENSION_DEVICE)
      return self.backend_.memory->abi();
    if (!self.backend_.delegate.id.empty() && std::string_view(id) == FERRULE_EXTENSION_DELEGATE)
      return &self.delegate_;
    return self.backend_.read_file && std::string_view(id) == FERRULE_EXTENSION_FILE_READER ? &self.file_reader_
                                                                                            : nullptr;
  }

  static FerruleStatus read_file(void* state, const FerrulePayload* file, const FerruleSignature* abi,
                                 FerruleError* error) {
    return guard(error, [&] {
      const Signature signature = backend_of(state).read_file(Payload(*file));
      const auto send = [&](const std::vector<Signature::Port>& ports, auto add) {
        for (const auto& [name, dtype, shape] : ports)
          add(abi, name.c_str(), static_cast<FerruleDType>(dtype), static_cast<uint32_t>(shape.size()), shape.data());
      };
      send(signature.inputs, abi->add_input);
      send(signature.outputs, abi->add_output);
    });
  }

  static FerruleStatus write_delegate(void* state, const FerrulePartition* partition, const FerrulePayload* payload,
                                      const FerruleDelegateSink* sink, FerruleError* error) {
    return guard(
        error, [&] { backend_of(state).delegate.write(Partition(*partition), Payload(*payload), DelegateSink(sink)); });
  }

  Host host_;
  Backend backend_;
  std::vector<FerruleOperator> rows_;
  std::vector<const FerruleOperator*> row_pointers_;
  FerruleGraphCompiler compiler_{};
  FerruleGraphExecutor executor_{};
  FerruleFileReader file_reader_{};
  std::vector<const char*> delegate_options_;
  FerruleDelegate delegate_{};
};

/// The C description of the plugin that `Describe()` returns.
template <class Describe>
class PublishedPlugin {
 public:
  static const FerrulePlugin* abi() { return &instance().abi_; }

 private:
  PublishedPlugin() : plugin_(Describe()()) {
    for (const Option& option : plugin_.options) {
      options_.push_back({sizeof(FerruleOption), option.stage, option.key, option.default_value, option.help});
    }
    for (const FerruleOption& option : options_) option_pointers_.push_back(&option);
    abi_ = {FERRULE_PLUGIN_VERSIONS, plugin_.name, plugin_.version, &create, options_.size(),
            option_pointers_.data(), plugin_.flags};
  }

  // Never destroyed: the host may still read it while the process exits.
  static const PublishedPlugin& instance() {
    static const auto* const published = new PublishedPlugin;
    return *published;
  }

  static FerruleStatus create(const FerruleHost* host, const char* const* values, FerruleBackend* backend,
                              FerruleError* error) {
    return guard(error, [&] {
      const Plugin& plugin = instance().plugin_;
      Options options;
      for (const Option& option : plugin.options) options[option.key] = *values++;
      PublishedBackend::publish(std::make_unique<PublishedBackend>(Host(host), plugin.create(Host(host), options)),
                                *backend);
    });
  }

  Plugin plugin_;
  std::vector<FerruleOption> options_;
  std::vector<const FerruleOption*> option_pointers_;
  FerrulePlugin abi_{};
};

}  // namespace detail
}  // namespace ferrule::plugin

/// Defines the plugin's entry point from the fields of a Plugin. Use it once, outside any namespace.
#define FERRULE_PLUGIN(...)                                                     \
  const FerrulePlugin* ferrule_plugin_entry(uint32_t, uint32_t) {               \
    const auto describe = [] { return ferrule::plugin::Plugin{__VA_ARGS__}; };  \
    return ferrule::plugin::detail::PublishedPlugin<decltype(describe)>::abi(); \
  }
