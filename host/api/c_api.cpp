#include <algorithm>
#include <deque>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/tensor.hpp"
#include "ferrule/ferrule.h"
#include "ferrule/ferrule.hpp"
#include "ferrule/generator.hpp"
#include "fork_gate.hpp"
#include "host/inspect/presentation/explanation.hpp"

using ferrule::core::check;

namespace {

thread_local std::string last_error;

template <class Body>
FerruleStatus status_of(const Body& body) noexcept {
  try {
    body();
    return FERRULE_OK;
  } catch (const std::exception& error) {
    last_error = error.what();
    return FERRULE_FAILED;
  }
}

template <class Handle, class Make>
Handle* handle_of(const Make& make) noexcept {
  Handle* handle = nullptr;
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): status_of handles it
  status_of([&] { handle = new Handle(make()); });
  return handle;
}

template <class T>
T* required(T* pointer) {
  check(pointer != nullptr, "an argument is NULL; has an earlier call failed?");
  return pointer;
}

template <class T>
std::vector<T> list_of(const char* const* texts, size_t count) {
  std::vector<T> list;
  list.reserve(count);
  for (const char* text : std::span(texts, count)) list.emplace_back(required(text));
  return list;
}

template <class Items>
auto item_or_null(const Items& items, size_t index) -> decltype(&items[index]) {
  return index < items.size() ? &items[index] : nullptr;
}

uint64_t bits_of(const std::vector<ferrule::DType>& dtypes) {
  ferrule::DTypeSet set;
  for (const ferrule::DType dtype : dtypes) set = set | ferrule::DTypeSet{dtype};
  return set.bits;
}

FerruleTensorInfo info_of(const char* name, ferrule::DType dtype, const std::vector<int64_t>& shape) {
  return {name, static_cast<FerruleDType>(dtype), shape.size(), shape.data(),
          static_cast<size_t>(ferrule::core::element_count(shape))};
}

std::vector<FerruleTensorInfo> infos_of(const std::vector<ferrule::TensorInfo>& tensors) {
  std::vector<FerruleTensorInfo> infos;
  infos.reserve(tensors.size());
  for (const ferrule::TensorInfo& tensor : tensors)
    infos.push_back(info_of(tensor.name.c_str(), tensor.dtype, tensor.shape));
  return infos;
}

}  // namespace

/// What a registry says of its plugins, as C structs.
struct FerruleListing {
  explicit FerruleListing(const ferrule::Registry& registry)
      : plugins(registry.plugins()), failures(registry.failures()) {
    for (const ferrule::PluginInfo& plugin : plugins) {
      std::vector<const FerruleOperatorInfo*>& list = operator_lists.emplace_back();
      for (const ferrule::OperatorInfo& op : plugin.operators)
        list.push_back(&operators.emplace_back(
            FerruleOperatorInfo{op.target.c_str(), bits_of(op.dtypes), bits_of(op.quantized_dtypes)}));
      plugin_infos.push_back({plugin.name.c_str(), plugin.version.c_str(), plugin.path.c_str(), plugin.device.c_str(),
                              static_cast<int32_t>(plugin.execution), static_cast<FerruleDType>(plugin.precision),
                              plugin.propagates_nan, plugin.is_graph_backend, list.size(), list.data(),
                              plugin.has_device_memory});
    }
    for (const ferrule::PluginFailure& failure : failures)
      failure_infos.push_back({failure.path.c_str(), failure.reason.c_str()});
  }

  std::vector<ferrule::PluginInfo> plugins;
  std::vector<ferrule::PluginFailure> failures;
  std::deque<FerruleOperatorInfo> operators;
  std::deque<std::vector<const FerruleOperatorInfo*>> operator_lists;
  std::vector<FerrulePluginInfo> plugin_infos;
  std::vector<FerrulePluginFailure> failure_infos;
};

struct FerruleRegistry {
  explicit FerruleRegistry(ferrule::Registry made) : registry(std::move(made)) {}

  /// Made on demand, because it loads every plugin.
  const FerruleListing& listing() const {
    const ferrule::ForkGate::Pass pass;
    std::call_once(is_listed, [&] { listed = std::make_unique<FerruleListing>(registry); });
    return *listed;
  }

  ferrule::Registry registry;
  mutable std::once_flag is_listed;
  mutable std::unique_ptr<FerruleListing> listed;
};

struct FerruleOptions {
  ferrule::Options options;
};

struct FerruleTensor {
  explicit FerruleTensor(ferrule::Tensor made) : tensor(std::move(made)) {}

  ferrule::Tensor tensor;
  FerruleTensorInfo info = info_of("", tensor.dtype(), tensor.shape());
};

struct FerruleDeviceMemory {
  explicit FerruleDeviceMemory(ferrule::Device made) : device(std::move(made)) {}

  ferrule::Device device;
  FerruleDeviceInfo info{device.name().c_str(), device.dlpack_type(), device.dlpack_index()};
};

struct FerruleProgram {
  explicit FerruleProgram(ferrule::Program made) : program(std::move(made)) {}

  ferrule::Program program;
  std::vector<FerruleTensorInfo> inputs = infos_of(program.inputs());
  std::vector<FerruleTensorInfo> outputs = infos_of(program.outputs());
  std::vector<FerruleDeviceMemory> devices{program.devices().begin(), program.devices().end()};
  mutable std::mutex explanation_mutex;
  mutable std::string explanation;
};

struct FerruleRunner {
  explicit FerruleRunner(const ferrule::Program& program) : runner(program), output_count(program.outputs().size()) {}

  ferrule::Runner runner;
  size_t output_count;
  std::vector<ferrule::Tensor> tensors;  ///< kept for its capacity
};

const char* ferrule_version() { return FERRULE_VERSION; }
const char* ferrule_last_error() { return last_error.c_str(); }

void ferrule_set_memory_limit(size_t bytes) { ferrule::set_memory_limit(bytes); }

const char* ferrule_dtype_name(FerruleDType dtype) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return ferrule::is_dtype(dtype) ? name_of(static_cast<ferrule::DType>(dtype)).data() : nullptr;
}

FerruleRegistry* ferrule_registry_new(const char* const* folders, size_t folder_count, int32_t search) {
  return handle_of<FerruleRegistry>([&] {
    check(search >= FERRULE_SEARCH_INSTALLED && search <= FERRULE_SEARCH_NAMED_ONLY, "{} is no FERRULE_SEARCH_*",
          search);
    return ferrule::Registry(list_of<std::filesystem::path>(folders, folder_count),
                             static_cast<ferrule::Registry::Search>(search));
  });
}

FerruleRegistry* ferrule_registry_screened(const FerruleRegistry* registry, uint32_t milliseconds) {
  return handle_of<FerruleRegistry>(
      [&] { return required(registry)->registry.screened(std::chrono::milliseconds(milliseconds)); });
}

void ferrule_registry_free(FerruleRegistry* registry) { delete registry; }

const FerrulePluginInfo* ferrule_registry_plugin(const FerruleRegistry* registry, size_t index) {
  return item_or_null(registry->listing().plugin_infos, index);
}

const FerrulePluginFailure* ferrule_registry_failure(const FerruleRegistry* registry, size_t index) {
  return item_or_null(registry->listing().failure_infos, index);
}

FerruleOptions* ferrule_options_new() {
  return handle_of<FerruleOptions>([] { return FerruleOptions{}; });
}
void ferrule_options_free(FerruleOptions* options) { delete options; }

FerruleStatus ferrule_options_backends(FerruleOptions* options, const char* const* names, size_t count) {
  return status_of([&] { required(options)->options.backends(list_of<std::string>(names, count)); });
}

FerruleStatus ferrule_options_pin(FerruleOptions* options, const char* module_or_operator, const char* backend) {
  return status_of([&] { required(options)->options.pin(required(module_or_operator), required(backend)); });
}

FerruleStatus ferrule_options_strict(FerruleOptions* options, int32_t is_strict) {
  return status_of([&] { required(options)->options.strict(is_strict != 0); });
}

FerruleStatus ferrule_options_tune(FerruleOptions* options, int32_t tunes) {
  return status_of([&] { required(options)->options.tune(tunes != 0); });
}

FerruleStatus ferrule_options_model(FerruleOptions* options, const char* name) {
  return status_of([&] { required(options)->options.model(required(name)); });
}

FerruleStatus ferrule_options_shapes(FerruleOptions* options, const char* const* names, const int64_t* const* shapes,
                                     const size_t* ranks, size_t count) {
  return status_of([&] {
    std::map<std::string, std::vector<int64_t>> by_input;
    for (size_t index = 0; index < count; ++index)
      by_input[required(names[index])].assign(shapes[index], shapes[index] + ranks[index]);
    required(options)->options.shapes(std::move(by_input));
  });
}

FerruleStatus ferrule_options_forbid_new_shapes(FerruleOptions* options, int32_t forbids) {
  return status_of([&] { required(options)->options.forbid_new_shapes(forbids != 0); });
}

FerruleStatus ferrule_options_set(FerruleOptions* options, const char* key, const char* value) {
  return status_of([&] { required(options)->options.set(required(key), required(value)); });
}

FerruleStatus ferrule_options_threads(FerruleOptions* options, int32_t count) {
  return status_of([&] { required(options)->options.threads(count); });
}

FerruleStatus ferrule_options_log(FerruleOptions* options,
                                  void (*handler)(void* user, int32_t level, const char* message), void* user) {
  return status_of([&] {
    required(options)->options.log(
        [handle = required(handler), user](ferrule::LogLevel level, std::string_view message) {
          handle(user, static_cast<int32_t>(level), std::string(message).c_str());
        });
  });
}

FerruleTensor* ferrule_tensor_new(FerruleDType dtype, const int64_t* shape, size_t rank, void* data) {
  return handle_of<FerruleTensor>([&] {
    check(ferrule::is_dtype(dtype), "there is no dtype {}", dtype);
    const auto type = static_cast<ferrule::DType>(dtype);
    return data == nullptr ? ferrule::Tensor(type, {shape, shape + rank})
                           : ferrule::Tensor::borrow(type, {shape, shape + rank}, data);
  });
}

FerruleTensor* ferrule_tensor_load(const char* path) {
  return handle_of<FerruleTensor>([&] { return ferrule::Tensor::load(required(path)); });
}

FerruleStatus ferrule_tensor_save(const FerruleTensor* tensor, const char* path) {
  return status_of([&] { required(tensor)->tensor.save(required(path)); });
}

void ferrule_tensor_free(FerruleTensor* tensor) { delete tensor; }
const FerruleTensorInfo* ferrule_tensor_info(const FerruleTensor* tensor) { return &tensor->info; }
void* ferrule_tensor_data(const FerruleTensor* tensor) {
  return tensor->tensor.device() ? nullptr : tensor->tensor.data();
}

FerruleProgram* ferrule_compile(const FerruleRegistry* registry, const char* path, const FerruleOptions* options) {
  return handle_of<FerruleProgram>([&] {
    return compile(required(registry)->registry, required(path),
                   options != nullptr ? options->options : ferrule::Options());
  });
}

FerruleProgram* ferrule_compile_bytes(const FerruleRegistry* registry, const void* bytes, size_t size,
                                      const FerruleOptions* options) {
  return handle_of<FerruleProgram>([&] {
    return compile(required(registry)->registry, std::span(static_cast<const std::byte*>(required(bytes)), size),
                   options != nullptr ? options->options : ferrule::Options());
  });
}

void ferrule_program_free(FerruleProgram* program) { delete program; }
size_t ferrule_program_input_count(const FerruleProgram* program) { return program->inputs.size(); }
size_t ferrule_program_output_count(const FerruleProgram* program) { return program->outputs.size(); }

const FerruleTensorInfo* ferrule_program_input(const FerruleProgram* program, size_t index) {
  return item_or_null(program->inputs, index);
}

const FerruleTensorInfo* ferrule_program_output(const FerruleProgram* program, size_t index) {
  return item_or_null(program->outputs, index);
}

FerruleTensor* ferrule_program_sample_input(const FerruleProgram* program, size_t index) {
  return handle_of<FerruleTensor>([&] {
    check(index < required(program)->inputs.size(), "the model has no input {}", index);
    return program->program.sample_inputs()[index];
  });
}

const char* ferrule_program_signature(const FerruleProgram* program) { return program->program.signature().c_str(); }

const char* ferrule_program_explain(const FerruleProgram* program) {
  namespace presentation = ferrule::presentation;
  const FerruleStatus status = status_of([&] {
    const ferrule::ForkGate::Pass pass;
    const std::scoped_lock lock(required(program)->explanation_mutex);
    if (program->explanation.empty())
      program->explanation = presentation::json_text(presentation::explanation_json(program->program.explain()));
  });
  return status == FERRULE_OK ? program->explanation.c_str() : nullptr;
}

FerruleStatus ferrule_program_save(const FerruleProgram* program, const char* path) {
  return status_of([&] { required(program)->program.save(required(path)); });
}

const FerruleDeviceMemory* ferrule_program_device(const FerruleProgram* program, size_t index) {
  return item_or_null(program->devices, index);
}

const FerruleDeviceInfo* ferrule_device_info(const FerruleDeviceMemory* device) { return &device->info; }

FerruleTensor* ferrule_device_tensor_new(const FerruleDeviceMemory* device, FerruleDType dtype, const int64_t* shape,
                                         size_t rank, void* buffer, size_t offset) {
  return handle_of<FerruleTensor>([&] {
    check(ferrule::is_dtype(dtype), "there is no dtype {}", dtype);
    const auto type = static_cast<ferrule::DType>(dtype);
    return buffer == nullptr ? required(device)->device.allocate(type, {shape, shape + rank})
                             : required(device)->device.borrow(type, {shape, shape + rank}, buffer, offset);
  });
}

FerruleTensor* ferrule_tensor_to(const FerruleTensor* tensor, const FerruleDeviceMemory* device) {
  return handle_of<FerruleTensor>([&] {
    return device == nullptr ? required(tensor)->tensor.to_host() : required(tensor)->tensor.to(device->device);
  });
}

void* ferrule_tensor_buffer(const FerruleTensor* tensor, size_t* offset) {
  if (offset != nullptr) *offset = tensor->tensor.offset();
  return tensor->tensor.buffer();
}

FerruleRunner* ferrule_runner_new(const FerruleProgram* program) {
  return handle_of<FerruleRunner>([&] { return required(program)->program; });
}

void ferrule_runner_free(FerruleRunner* runner) { delete runner; }

FerruleStatus ferrule_runner_run(FerruleRunner* runner, FerruleTensor* const* inputs, size_t input_count,
                                 FerruleTensor** outputs, size_t output_count) {
  const FerruleStatus status = status_of([&] {
    check(output_count == required(runner)->output_count, "the model has {} outputs, not {}", runner->output_count,
          output_count);
    std::vector<ferrule::Tensor>& tensors = runner->tensors;
    for (const FerruleTensor* input : std::span(inputs, input_count)) tensors.push_back(required(input)->tensor);
    const std::span places(outputs, output_count);
    if (std::ranges::any_of(places, [](const FerruleTensor* output) { return output != nullptr; })) {
      for (const FerruleTensor* output : places) tensors.push_back(required(output)->tensor);
      runner->runner.run(std::span(tensors).first(input_count), std::span(tensors).subspan(input_count));
    } else {
      std::ranges::transform(runner->runner.run(tensors), outputs,
                             [](const ferrule::Tensor& result) { return new FerruleTensor(result); });
    }
  });
  if (runner != nullptr) runner->tensors.clear();
  return status;
}

void ferrule_runner_reset(FerruleRunner* runner) {
  status_of([&] { required(runner)->runner.reset(); });
}

FerruleStatus ferrule_runner_seed(FerruleRunner* runner, uint64_t seed) {
  return status_of([&] { required(runner)->runner.seed(seed); });
}

void ferrule_runner_cancel(FerruleRunner* runner) { runner->runner.cancel(); }

struct FerruleGenerator {
  explicit FerruleGenerator(const ferrule::Program& program) : generator(program) {}

  ferrule::Generator generator;
};

FerruleGenerator* ferrule_generator_new(const FerruleProgram* program) {
  return handle_of<FerruleGenerator>([&] { return required(program)->program; });
}

void ferrule_generator_free(FerruleGenerator* generator) { delete generator; }

FerruleStatus ferrule_generator_start(FerruleGenerator* generator, const int64_t* prompt, size_t count,
                                      const FerruleGenerationOptions* options) {
  return status_of([&] {
    ferrule::GenerationOptions chosen;
    if (options != nullptr) {
      check(options->struct_size >= sizeof(*options),
            "set the options' struct_size to sizeof(FerruleGenerationOptions)");
      chosen = {options->max_new_tokens, options->temperature};
      if (options->top_k != 0) chosen.top_k = options->top_k;
      if (options->top_p != 0) chosen.top_p = options->top_p;
      if (options->seed != nullptr) chosen.seed = *options->seed;
      if (options->stop_id_count > 0)
        chosen.stop_ids.assign(required(options->stop_ids), options->stop_ids + options->stop_id_count);
    }
    required(generator)->generator.start({count > 0 ? required(prompt) : nullptr, count}, chosen);
  });
}

FerruleStatus ferrule_generator_next(FerruleGenerator* generator, int64_t* token) {
  return status_of([&] {
    *required(token) = FERRULE_NO_TOKEN;
    *token = required(generator)->generator.next().value_or(FERRULE_NO_TOKEN);
  });
}

FerruleStatus ferrule_generator_reset(FerruleGenerator* generator) {
  return status_of([&] { required(generator)->generator.reset(); });
}

void ferrule_generator_cancel(FerruleGenerator* generator) { generator->generator.cancel(); }
