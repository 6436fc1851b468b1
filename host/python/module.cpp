// ferrule._native: the C++ API as it is. The package around it makes it Python's. Reports cross as JSON.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "arrays.hpp"
#include "devices.hpp"
#include "ferrule/generator.hpp"
#include "host/inspect/presentation/capabilities.hpp"
#include "host/inspect/presentation/explanation.hpp"
#include "host/inspect/presentation/progress.hpp"
#include "host/inspect/presentation/verification.hpp"
#include "interpreter.hpp"

namespace ferrule::python {
namespace {

namespace fs = std::filesystem;
namespace nb = nanobind;
using presentation::Json;
using presentation::json_text;

/// A model's names and a path's bytes need not be UTF-8.
nb::object text_of(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

nb::object message_of(std::string_view text) { return text_of(presentation::printable(text, true)); }

void log_to_python(LogLevel level, std::string_view message) {
  const char* method = std::array{"debug", "info", "warning"}.at(static_cast<size_t>(level));
  with_gil([&] {
    try {
      nb::module_::import_("logging").attr("getLogger")("ferrule").attr(method)("%s", message_of(message));
    } catch (nb::python_error& error) {
      // It must not pass through a plugin. Logging runs Python code, so Ctrl-C may be raised here.
      if (error.matches(PyExc_KeyboardInterrupt)) {
        PyErr_SetInterrupt();
      } else {
        error.discard_as_unraisable("Ferrule's log");
      }
    } catch (const std::exception&) {
      PyErr_Clear();  // There was no memory for the message.
    }
  });
}

std::span<char> bytes_of(const Tensor& tensor) {
  return {static_cast<char*>(tensor.data()), static_cast<size_t>(tensor.element_count()) * size_of(tensor.dtype())};
}

std::string tensors_json(const std::vector<TensorInfo>& tensors) {
  Json json = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json free_dims = Json::array();
    for (const auto& [dim, minimum, maximum] : tensor.free_dims) free_dims.push_back({dim, minimum, maximum});
    json.push_back({{"name", tensor.name},
                    {"dtype", name_of(tensor.dtype)},
                    {"shape", tensor.shape},
                    {"free_dims", free_dims},
                    {"is_written", tensor.is_written},
                    {"is_complex", tensor.is_complex}});
  }
  return json_text(json);
}

template <class Work>
auto long_work(const Work& work) {
  return without_gil([&] { return presentation::showing_progress(work); });
}

void bind_error(nb::module_& module) {
  PyObject* type =
      PyErr_NewExceptionWithDoc("ferrule.Error", "Bad input, or a failure in a backend.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type), message_of(error.what()).ptr());
        }
      },
      type);
}

void bind_registry(nb::module_& module) {
  nb::class_<Registry>(module, "Registry")
      .def("__init__",
           [](Registry* self, const std::vector<fs::path>& paths) {
             without_gil([&] { new (self) Registry(paths, Registry::Search::kEnvironment); });
           })
      .def("screened", [](const Registry& registry) { return without_gil([&] { return registry.screened(); }); })
      .def("plugins",
           [](const Registry& registry) {
             Json json = Json::array();
             for (const PluginInfo& plugin : without_gil([&] { return registry.plugins(); }))
               json.emplace_back(presentation::json_of(plugin))["operators"] = presentation::operators_json(plugin);
             return json_text(json);
           })
      .def("failures", [](const Registry& registry) {
        nb::list messages;
        for (const auto& [path, reason, is_shadowed] : without_gil([&] { return registry.failures(); })) {
          if (!is_shadowed) messages.append(message_of(path.string() + ": " + reason));
        }
        return messages;
      });
}

void bind_options(nb::module_& module) {
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Options>(module, "Options")
      .def("__init__", [](Options* self) { (new (self) Options())->log(log_to_python); })
      .def("backends", &Options::backends, kSelf)
      .def("pin", &Options::pin, kSelf)
      .def("strict", &Options::strict, kSelf)
      .def("tune", &Options::tune, kSelf)
      .def("model", &Options::model, kSelf)
      .def("shapes", &Options::shapes, kSelf)
      .def("forbid_new_shapes", &Options::forbid_new_shapes, kSelf)
      .def("shape_cache_size", &Options::shape_cache_size, kSelf)
      .def("set", &Options::set, kSelf)
      .def("threads", &Options::threads, kSelf);
}

void bind_program(nb::module_& module) {
  using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  module.def("compile_file", [](const Registry& registry, const fs::path& path, const Options& options) {
    return long_work([&] { return compile(registry, path, options); });
  });
  module.def("compile_bytes", [](const Registry& registry, const Bytes& bytes, const Options& options) {
    return long_work([&] { return compile(registry, std::as_bytes(std::span(bytes.data(), bytes.size())), options); });
  });
  nb::class_<Program>(module, "Program")
      .def("inputs", [](const Program& program) { return tensors_json(program.inputs()); })
      .def("outputs", [](const Program& program) { return tensors_json(program.outputs()); })
      .def("signature", &Program::signature)
      .def("has_state", &Program::has_state)
      .def("shape_cache",
           [](const Program& program) {
             const ShapeCacheInfo info = without_gil([&] { return program.shape_cache(); });
             return nb::make_tuple(info.hits, info.misses, info.evictions, info.hit_seconds, info.miss_seconds,
                                   info.shapes, info.bytes, info.byte_limit);
           })
      .def("save", [](const Program& program, const fs::path& path) { without_gil([&] { program.save(path); }); })
      .def("serialize",
           [](const Program& program) {
             const std::vector<std::byte> bytes = without_gil([&] { return program.serialize(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("explain",
           [](const Program& program, std::string_view title) {
             const std::vector<NodeInfo> nodes = without_gil([&] { return program.explain(); });
             return nb::make_tuple(text_of(presentation::explanation_text(nodes).str()),
                                   json_text(presentation::explanation_json(nodes)),
                                   presentation::explanation_page(nodes, title));
           })
      .def(
          "verify",
          [](const Program& program, const nb::list& arrays, std::optional<double> minimum_snr,
             const std::optional<fs::path>& reproducer) {
            const Inputs inputs(arrays, program.inputs());
            const Verification found =
                long_work([&] { return program.verify(inputs.tensors(), {minimum_snr, reproducer.value_or("")}); });
            return nb::make_tuple(text_of(presentation::verification_text(found).str()),
                                  json_text(presentation::verification_json(found)));
          },
          nb::arg(), nb::arg().none(), nb::arg().none())
      .def("devices", &Program::devices, nb::rv_policy::copy)
      .def("run_to",
           [](const Program& program, Runner& runner, const nb::list& arrays, const Device& device) {
             const Inputs inputs(arrays, program.inputs());
             nb::list results;
             for (const Tensor& result : without_gil([&] { return runner.run_to(device, inputs.tensors()); }))
               results.append(DeviceTensor{result});
             return results;
           })
      .def("run_without_copies",
           [](const Program& program, Runner& runner, const nb::list& arrays) {
             const Inputs inputs(arrays, program.inputs());
             return arrays_of(without_gil([&] { return runner.run(inputs.tensors()); }), BFloat16::kAsInt16Bits);
           })
      .def("run", [](const Program& program, Runner& runner, const nb::list& arrays) {
        const Inputs inputs(arrays, program.inputs());
        return arrays_of(without_gil([&] { return runner.run(inputs.tensors()); }));
      });
}

void bind_runner(nb::module_& module) {
  nb::class_<Runner>(module, "Runner")
      .def("__init__", [](Runner* self, const Program& program) { without_gil([&] { new (self) Runner(program); }); })
      .def("reset", &Runner::reset)
      .def("seed", &Runner::seed)
      .def("state",
           [](const Runner& runner) {
             nb::list buffers;
             for (const Tensor& tensor : runner.state())
               buffers.append(nb::bytes(tensor.data(), bytes_of(tensor).size()));
             return buffers;
           })
      .def("set_state", [](Runner& runner, const std::vector<nb::bytes>& buffers) {
        const std::vector<Tensor> state = runner.state();
        const auto fits = [](const Tensor& tensor, const nb::bytes& buffer) {
          return bytes_of(tensor).size() == buffer.size();
        };
        if (!std::ranges::equal(state, buffers, fits)) throw Error("the state is that of another model");
        for (size_t index = 0; index < state.size(); ++index)
          std::copy_n(buffers[index].c_str(), buffers[index].size(), bytes_of(state[index]).data());
        runner.set_state(state);
      });
}

void bind_generator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def("__init__",
           [](Generator* self, const Program& program) { without_gil([&] { new (self) Generator(program); }); })
      .def(
          "start",
          [](Generator& generator, const std::vector<int64_t>& prompt, int64_t max_new_tokens, double temperature,
             std::optional<int64_t> top_k, std::optional<double> top_p, std::optional<uint64_t> seed,
             const std::vector<int64_t>& stop_ids) {
            generator.start(prompt, {max_new_tokens, temperature, top_k, top_p, seed, stop_ids});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("next", [](Generator& generator) { return without_gil([&] { return generator.next(); }); })
      .def("tokens", &Generator::tokens)
      .def("reset", &Generator::reset);
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_native,
          module) {  // NOLINT(performance-unnecessary-value-param,readability-identifier-naming): nanobind's macro
  using namespace ferrule::python;
  // A model that a daemon thread still holds at exit is no leak to tell users about.
  nanobind::set_leak_warnings(false);
  module.def("version", &ferrule::version);
  module.def("installation_prefix", &ferrule::installation_prefix);
  module.def("set_memory_limit", &ferrule::set_memory_limit,
             "The most bytes that tensors may take. 0 means all the memory that the process may use.");
  bind_error(module);
  bind_devices(module);
  bind_registry(module);
  bind_options(module);
  bind_program(module);
  bind_runner(module);
  bind_generator(module);
  watch_interpreter();
}
