#include "host/backends/backend.hpp"

#include <algorithm>
#include <range/v3/view/transform.hpp>
#include <span>
#include <vector>

#include "core/data/check.hpp"
#include "host/backends/abi_call.hpp"

namespace ferrule::host {

using core::check;

const OptionInfo& find_option(const PluginLibrary& library, const std::string& key) {
  const auto found = std::ranges::find(library.options, key, &OptionInfo::key);
  if (found != library.options.end()) return *found;
  check(!library.options.empty(), "unknown option {0}.{1}; {0} has no options", library.name, key);
  core::fail("unknown option {0}.{1}; the options of {0} are: {2}", library.name, key,
             fmt::join(library.options | ranges::views::transform(&OptionInfo::key), ", "));
}

Backend::Instance::~Instance() {
  if (abi.destroy != nullptr) abi.destroy(abi.state);
}

Backend::Backend(const PluginLibrary& library, const OptionValues& options, Services& services)
    : services_(&services),
      opset_(library.abi.opset),
      abi_minor_(library.abi.abi_minor),
      abi_memory_(library.abi_memory) {
  for (const auto& [key, value] : options) find_option(library, key);
  std::vector<const char*> values;
  for (const OptionInfo& option : library.options) {
    const std::string& value = options.contains(option.key) ? options.at(option.key) : option.default_value;
    values.push_back(value.c_str());
    if (option.is_compile_time) compile_time_options_[option.key] = value;
  }
  info_.name = library.name;
  info_.version = library.version;
  info_.path = library.path;
  info_.options = library.options;
  core::in_context(name(), [&] {
    FerruleBackend created{};
    created.struct_size = sizeof(created);
    ErrorSlot error;
    error.throw_unless_ok(library.abi.create(services.abi(), values.data(), &created, error.abi()));
    instance_.abi = created;
    read_capabilities();
  });
}

bool Backend::declares(std::string_view target) const {
  const auto found = visitors_.find(target);
  return found != visitors_.end() && (found->second.row.dtypes | found->second.row.quantized_dtypes) != 0;
}

std::set<const void*> Backend::take_released() const {
  std::set<const void*> released = services_->take_released();
  if ((abi().flags & FERRULE_FORGETS_RELEASED_CONSTANTS) == 0) released.clear();
  return released;
}

void Backend::read_capabilities() {
  const FerruleBackend& abi = instance_.abi;
  if (abi.compiler != nullptr) {
    compiler_ = read_struct(*abi.compiler);
    check(compiler_->begin_partition != nullptr && compiler_->finish_partition != nullptr &&
              compiler_->destroy_builder != nullptr,
          "its graph compiler lacks a function");
  }
  if (abi.executor != nullptr) {
    executor_ = read_struct(*abi.executor);
    check(executor_->load != nullptr, "its graph executor lacks the load function");
  }
  const auto new_extension = [&](const char* id) {
    return abi.extension == nullptr || abi_minor_ < 1 ? nullptr : abi.extension(abi.state, id);
  };
  if (const void* device = new_extension(FERRULE_EXTENSION_DEVICE))
    device_ = &Device::of(*static_cast<const FerruleDevice*>(device), name());
  if (const void* delegate = compiler_ ? new_extension(FERRULE_EXTENSION_DELEGATE) : nullptr) {
    delegate_ = read_struct(*static_cast<const FerruleDelegate*>(delegate));
    check(!text_or_empty(delegate_->id).empty(), "its delegate has no id");
  }
  info_.has_device_memory = device_ != nullptr;
  info_.device = text_or_empty(abi.device);
  info_.execution = abi.execution == FERRULE_EXECUTES_NATIVELY ? Execution::kNative : Execution::kEmulated;
  if (abi.execution == FERRULE_EXECUTES_ELSEWHERE || (compiler_ && !executor_)) info_.execution = Execution::kElsewhere;
  if (is_dtype(abi.precision)) info_.precision = static_cast<DType>(abi.precision);
  info_.propagates_nan = (abi.flags & FERRULE_PROPAGATES_NAN) != 0;
  info_.is_graph_backend = compiler_ || executor_;
  info_.priority = abi.priority;

  for (const FerruleOperator* original : std::span(abi.operators, abi.operator_count)) {
    const FerruleOperator row = read_struct(*original);
    check(row.target != nullptr && (row.visit != nullptr || row.infer != nullptr),
          "one of its operators lacks a target or a visitor");
    check(visitors_.try_emplace(row.target, Visitor{original, row}).second, "it declares {} twice", row.target);
  }
  for (const auto& [target, visitor] : visitors_) {
    const bool only_explains = (abi.flags & FERRULE_EXPLAINS_DTYPES) != 0 && !declares(target);
    if (visitor.row.visit == nullptr || only_explains) continue;
    OperatorInfo& described = info_.operators.emplace_back(OperatorInfo{target, {}, {}});
    for (const DTypeInfo& type : kDTypeTable) {
      if ((visitor.row.dtypes & DTypeSet{type.dtype}.bits) != 0) described.dtypes.push_back(type.dtype);
      if ((visitor.row.quantized_dtypes & DTypeSet{type.dtype}.bits) != 0)
        described.quantized_dtypes.push_back(type.dtype);
    }
  }
}

}  // namespace ferrule::host
