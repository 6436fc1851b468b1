// Ferrule's C++ API. Every failure is a ferrule::Error whose message is meant for the user.
//
//   const ferrule::Program program = ferrule::compile(ferrule::Registry(), "model.pt2");
//   ferrule::Runner runner(program);
//   const std::vector<ferrule::Tensor> outputs = runner.run({ferrule::Tensor::load("input.npy")});
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/dtype.hpp"
#include "ferrule/error.hpp"
#include "ferrule/reports.hpp"

#define FERRULE_EXPORT __attribute__((visibility("default")))

namespace ferrule {

struct Access;

FERRULE_EXPORT std::string_view version();
/// The folder that holds this Ferrule's `bin`, `lib` and `share`.
FERRULE_EXPORT std::filesystem::path installation_prefix();

/// The most that all tensors in this process may take, besides the weights in a model's file. What needs more is
/// refused. 0, the default, means the machine's physical memory, or the container's limit if that is lower.
FERRULE_EXPORT void set_memory_limit(size_t bytes);

/// Writes beside the path and then renames, as Ferrule does with all its files: a failure leaves an earlier one whole.
FERRULE_EXPORT void write_file(const std::filesystem::path& path, std::string_view contents);

/// Does the work, during which Ferrule calls `check` on this thread between the steps of compiling, tuning, verifying
/// and running, so it should be quick. It stops the work by throwing anything but an Error, and that reaches the
/// caller.
FERRULE_EXPORT void interruptibly(const std::function<void()>& check, const std::function<void()>& work);

/// Does the work, during which compiling, loading and verifying tell the handler how far they are, often and on this
/// thread. The stage is a few words for people, and a total of 0 is not known. The handler must not throw.
FERRULE_EXPORT void with_progress(const std::function<void(std::string_view stage, size_t done, size_t total)>& handler,
                                  const std::function<void()>& work);

/// Waits until no other thread is compiling, loading, saving or verifying, and lets none start until
/// `resume_compiling` is called on this thread. The pairs nest. fork() does this itself, so that a child finds no lock
/// taken. Call it first if you fork while you hold a lock that a log handler or an interrupt check needs.
FERRULE_EXPORT void pause_compiling();
FERRULE_EXPORT void resume_compiling();

class Tensor;

/// The memory of a backend that has its own: see `Program::devices`. A tensor there can be the input or output of any
/// program that uses the same device, and no copy is made. Cheap to copy, and safe to share between threads.
class FERRULE_EXPORT Device {
 public:
  /// Of its backend.
  const std::string& name() const;
  /// The DLDeviceType, and which of the devices of that type it is.
  int32_t dlpack_type() const;
  int32_t dlpack_index() const;
  DeviceCounters counters() const;

  /// A new tensor whose elements are arbitrary.
  Tensor allocate(DType dtype, std::vector<int64_t> shape) const;
  /// Uses the caller's buffer, which is what DLPack calls `data`. It must outlive the tensor, any work on it must be
  /// complete before a call, and a bool must be 0 or 1.
  Tensor borrow(DType dtype, std::vector<int64_t> shape, void* buffer, size_t offset = 0) const;

  /// For a library that has work pending on a buffer: have it order that before this stream, if there is one, and then
  /// call `wait`.
  std::optional<intptr_t> native_stream() const;
  void wait() const;

  bool operator==(const Device& other) const;

 private:
  friend Access;
  struct Impl;
  explicit Device(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

/// A dense array in C order, in host memory or on a device. Copies of a Tensor share their elements.
class FERRULE_EXPORT Tensor {
 public:
  /// Filled with zeros.
  Tensor(DType dtype, std::vector<int64_t> shape);
  /// Uses the caller's memory, which must outlive the tensor and be aligned for one element.
  static Tensor borrow(DType dtype, std::vector<int64_t> shape, void* data);
  /// Reads a .npy file. Complex numbers get a last dim for their two parts.
  static Tensor load(const std::filesystem::path& path);
  /// Reads a .npz file.
  static std::map<std::string, Tensor> load_all(const std::filesystem::path& path);
  /// Writes a .npy file; bfloat16 as float32.
  void save(const std::filesystem::path& path) const;
  /// Writes a .npy file for each, and replaces no earlier file until all are whole.
  static void save_each(const std::map<std::filesystem::path, Tensor>& tensors);

  /// The same elements, which are saved as complex numbers whose parts are the last dim.
  Tensor as_complex() const;

  DType dtype() const;
  const std::vector<int64_t>& shape() const;
  int64_t element_count() const;
  /// Throws if it is on a device.
  void* data() const;

  /// Nothing if it is in host memory.
  std::optional<Device> device() const;
  /// On a device: the handle of its buffer, and the bytes before its first element.
  void* buffer() const;
  size_t offset() const;
  /// These two return this tensor if it is there, and else a copy.
  Tensor to(const Device& device) const;
  Tensor to_host() const;

  /// A copy in host memory with the elements converted as PyTorch's `to` does.
  Tensor to(DType dtype) const;
  /// This tensor, or a copy in the input's dtype if only the width of the floats or integers differs. Throws if a value
  /// does not fit.
  Tensor fitted_to(const TensorInfo& input) const;

  /// Throws unless T is the type of the elements.
  template <class T>
  std::span<T> values() const {
    if (!dispatch(dtype(), []<class Element>(Element) { return std::is_same_v<Element, std::remove_const_t<T>>; })) {
      throw Error("the tensor's elements are " + std::string(name_of(dtype())));
    }
    return {static_cast<T*>(data()), static_cast<size_t>(element_count())};
  }

 private:
  friend Access;
  struct Impl;
  explicit Tensor(std::shared_ptr<const Impl> impl);
  std::shared_ptr<const Impl> impl_;
};

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning };

/// How to compile and run. Each setter returns the object, so that calls can be chained. Names may be in any letter
/// case, and have spaces around them.
class FERRULE_EXPORT Options {
 public:
  Options();
  Options(const Options& other);
  Options& operator=(const Options& other);
  ~Options();

  /// An order of priority, with cpu and reference behind it. By default, the native backends, fastest first.
  Options& backends(std::vector<std::string> names);
  /// Places a module ("layer1.0", with all inside it) or an operator ("aten.linear") on the backend, or fails with
  /// the reason. Where several pins fit a node, the last one wins.
  Options& pin(std::string module_or_operator, std::string backend);
  /// Puts nothing behind the named backends, and never places a .frl anew without being asked.
  Options& strict(bool is_strict = true);
  /// Times several placements on this machine while compiling, and keeps the fastest. Only named backends take part, if
  /// any are. Logs its progress as kInfo.
  Options& tune(bool tunes = true);
  /// Picks one of several models in a .pt2.
  Options& model(std::string name);
  /// Lowers these input shapes ahead, in place of the exported ones; each call adds one set. An input that is not named
  /// follows the sizes that it shares with one that is.
  Options& shapes(std::map<std::string, std::vector<int64_t>> by_input);
  /// Makes a call fail if its shapes were not lowered ahead.
  Options& forbid_new_shapes(bool forbids = true);
  /// The most memory for the lowerings of shapes that calls bring, besides the newest and those that runners hold. By
  /// default half the size of the weights, and at least 4 MiB, or 128 MiB with control flow or sizes that depend on
  /// data.
  Options& shape_cache_size(size_t bytes);
  /// Loads no executor until a runner needs it, which saves time and memory where a program is only explained or saved.
  /// The model's file must then stay as it is until the first runner is made.
  Options& defer_loading(bool defers = true);
  /// Places the model as a .pte would hold it: on the delegates of the named backends, and else on ExecuTorch's
  /// kernels. The program can then only be explained, and saved as a .pte.
  Options& for_executorch(bool is_for_executorch = true);
  /// Sets a backend's option. The key is "backend.option".
  Options& set(std::string_view key, std::string value);
  /// The most threads that one call may use. 0, the default, means OMP_NUM_THREADS if that is set, and else one for
  /// each core that the process may use, within the container's CPU quota.
  Options& threads(int count);
  /// Takes the messages of Ferrule and its plugins, one at a time. By default, warnings go to stderr.
  Options& log(std::function<void(LogLevel, std::string_view)> handler);

 private:
  friend Access;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// The plugins found in a list of folders, each loaded when it is first needed: a .frl needs only its own backends.
/// A file that was not shipped with Ferrule is first tried in a child process, so one that crashes, exits or hangs on
/// loading is only a failure. Cheap to copy, and safe to share between threads.
class FERRULE_EXPORT Registry {
 public:
  enum class Search : uint8_t {
    kInstalled,    ///< the named folders, then the plugins installed with Ferrule
    kEnvironment,  ///< with FERRULE_PLUGIN_PATH and the user's data folder between those
    kNamedOnly,
  };

  /// A plugin's own file can stand in place of a folder.
  explicit Registry(const std::vector<std::filesystem::path>& folders = {}, Search search = Search::kInstalled);

  /// Tries every file now, the shipped ones too. Those that crash or hang on loading are failures of the new registry.
  Registry screened(std::chrono::milliseconds time_limit = std::chrono::seconds(10)) const;

  /// In the order found, with their default options.
  std::vector<PluginInfo> plugins() const;
  /// One plugin's capabilities under the given options.
  PluginInfo plugin(std::string_view name, const Options& options = {}) const;
  /// Of the built-in operators and the plugins' own, by name.
  std::vector<OperatorSignature> signatures() const;
  /// Files that did not load, or whose name an earlier plugin had taken.
  std::vector<PluginFailure> failures() const;

 private:
  friend Access;
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

struct VerifyOptions {
  /// A node or an output departs if its signal-to-noise ratio in dB is lower. By default, tolerances decide.
  std::optional<double> minimum_snr{};
  /// If a node departs, it is written here with its inputs, as a .frl.
  std::filesystem::path reproducer{};
};

/// A model that is placed and lowered. Where it has free dims, what takes no shapes is about the first ones that were
/// lowered ahead. Cheap to copy, and safe to share between threads.
class FERRULE_EXPORT Program {
 public:
  const std::vector<TensorInfo>& inputs() const;
  /// The tensors that the model returns, flattened in order.
  const std::vector<TensorInfo>& outputs() const;
  /// The same for other input shapes. Lowers and loads them if they are new. Throws if they depend on data.
  std::vector<TensorInfo> outputs_for(const std::vector<std::vector<int64_t>>& input_shapes) const;
  /// Counts the calls of all its runners.
  ShapeCacheInfo shape_cache() const;
  /// Copies of the inputs that the model was exported with. Throws if it has none.
  std::vector<Tensor> sample_inputs() const;
  /// JSON that says where the inputs stand in the module's arguments, and the outputs in its result.
  const std::string& signature() const;
  /// Whether the model changes buffers of its own or draws random numbers, so that a runner's calls depend on each
  /// other.
  bool has_state() const;
  /// Of those of its backends that have their own memory.
  const std::vector<Device>& devices() const;

  /// Every node in the order of execution, with where it went and why not elsewhere.
  std::vector<NodeInfo> explain() const;
  /// Makes one call beside the reference backend, from the exported state, and finds the first node that departs.
  Verification verify(std::span<const Tensor> inputs, const VerifyOptions& options = {}) const;

  /// Writes a .frl file or, if the path ends in .pte, a program for ExecuTorch. A failure leaves an earlier file whole.
  void save(const std::filesystem::path& path) const;
  /// The bytes of the .frl file.
  std::vector<std::byte> serialize() const;
  /// Writes each payload in a self-contained form, and manifest.json. Returns the paths of the payloads.
  std::vector<std::filesystem::path> extract(const std::filesystem::path& folder) const;

 private:
  friend Access;
  struct Impl;
  explicit Program(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

/// Compiles a .pt2 or loads a .frl, told apart by content. A .frl keeps its placement unless the options name
/// backends or change a compile-time option. Plugins that fail to load are logged as warnings.
/// Whatever happens to the file afterwards, the program keeps its answers. If it was written over, what must read it
/// again (new shapes, save, verify, extract) may fail with an error.
FERRULE_EXPORT Program compile(const Registry& registry, const std::filesystem::path& model,
                               const Options& options = {});

/// The same for a file's contents, of which the program keeps a copy.
FERRULE_EXPORT Program compile(const Registry& registry, std::span<const std::byte> model, const Options& options = {});

/// Runs a program, and holds its working memory and state. Use one for each thread.
class FERRULE_EXPORT Runner {
 public:
  explicit Runner(const Program& program);
  Runner(Runner&& other) noexcept;
  Runner& operator=(Runner&& other) noexcept;
  ~Runner();

  /// The inputs may be on devices. Every call has waited for its work when it returns or fails.
  /// Returns new tensors in host memory. An input is changed only if the model writes to it, and must then overlap no
  /// other input.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  std::vector<Tensor> run(std::initializer_list<Tensor> inputs) { return run({inputs.begin(), inputs.size()}); }
  /// The same, but the results are on the device.
  std::vector<Tensor> run_to(const Device& device, std::span<const Tensor> inputs);
  /// Writes into the caller's tensors, wherever they are. They may overlap the inputs that are only read, but not each
  /// other. Allocates nothing if the shapes are among the runner's last four, unless the model has control flow or
  /// sizes that depend on data. If an output's tensor then has another shape, that is an error once the model has run.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs);

  /// Makes one call to warm up and then so many more, and says when each step ran in each of those.
  std::vector<StepProfile> profile(std::span<const Tensor> inputs, size_t calls);

  /// Copies of the buffers that the model changes.
  std::vector<Tensor> state() const;
  /// Takes on what `state` returned for any runner of the same model.
  void set_state(std::span<const Tensor> state);
  /// Sets those buffers back to their exported values. A call that fails or is stopped leaves them as they were, unless
  /// they are too large to back up. If it has then updated only some, `run` and `state` fail until this or `set_state`
  /// is called.
  void reset();
  /// Starts the model's random numbers anew. Otherwise each runner takes a seed from the system. They are part of the
  /// state, and `reset` goes back to the last seed.
  void seed(uint64_t number);
  /// From any thread: makes the call that is running now fail soon. The runner stays usable.
  void cancel();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ferrule
