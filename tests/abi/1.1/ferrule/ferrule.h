/* Ferrule's C API: a thin layer over ferrule.hpp, whose comments hold here too. C99.
 *
 *   - A function that can fail returns NULL or FERRULE_FAILED, and ferrule_last_error() then has the message.
 *   - What a function returns without const is the caller's, to be given to the matching _free, which takes NULL too.
 *     Objects may be freed in any order. What it returns as const lives as long as the object that it came from.
 *   - The library allocates the info structs, which may grow at their ends.
 *   - A registry or a program may be shared between threads; a runner or a generator may not.
 */
#ifndef FERRULE_H
#define FERRULE_H

#include "ferrule/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct FerruleRegistry FerruleRegistry;
typedef struct FerruleOptions FerruleOptions;
typedef struct FerruleProgram FerruleProgram;
typedef struct FerruleRunner FerruleRunner;
typedef struct FerruleTensor FerruleTensor;

const char* ferrule_version(void);
/* Of the last call that failed on this thread, until the next one does. */
const char* ferrule_last_error(void);
/* For the tensors of the whole process. 0, the default, means the physical memory or the container's limit. */
void ferrule_set_memory_limit(size_t bytes);
/* NULL for an unknown one. */
const char* ferrule_dtype_name(FerruleDType dtype);

/* ---- Plugins ---------------------------------------------------------------------------------------------------- */

#define FERRULE_SEARCH_INSTALLED 0
#define FERRULE_SEARCH_ENVIRONMENT 1
#define FERRULE_SEARCH_NAMED_ONLY 2

typedef struct FerruleOperatorInfo {
  const char* target;
  uint64_t dtypes; /* a FERRULE_DTYPE_BIT for each */
  uint64_t quantized_dtypes;
} FerruleOperatorInfo;

typedef struct FerrulePluginInfo {
  const char* name;
  const char* version;
  const char* path;
  const char* device;
  int32_t execution; /* FERRULE_EXECUTES_* */
  FerruleDType precision;
  int32_t propagates_nan;
  int32_t is_graph_backend;
  size_t operator_count;
  const FerruleOperatorInfo* const* operators;
  int32_t has_device_memory;
} FerrulePluginInfo;

typedef struct FerrulePluginFailure {
  const char* path;
  const char* reason;
} FerrulePluginFailure;

FerruleRegistry* ferrule_registry_new(const char* const* folders, size_t folder_count, int32_t search);
/* A new registry, without the files that crash or hang when a child process loads them. */
FerruleRegistry* ferrule_registry_screened(const FerruleRegistry* registry, uint32_t milliseconds);
void ferrule_registry_free(FerruleRegistry* registry);
/* These two return NULL past the last. */
const FerrulePluginInfo* ferrule_registry_plugin(const FerruleRegistry* registry, size_t index);
const FerrulePluginFailure* ferrule_registry_failure(const FerruleRegistry* registry, size_t index);

/* ---- Options ---------------------------------------------------------------------------------------------------- */

FerruleOptions* ferrule_options_new(void);
void ferrule_options_free(FerruleOptions* options);
FerruleStatus ferrule_options_backends(FerruleOptions* options, const char* const* names, size_t count);
FerruleStatus ferrule_options_pin(FerruleOptions* options, const char* module_or_operator, const char* backend);
FerruleStatus ferrule_options_strict(FerruleOptions* options, int32_t is_strict);
FerruleStatus ferrule_options_tune(FerruleOptions* options, int32_t tunes);
FerruleStatus ferrule_options_model(FerruleOptions* options, const char* name);
/* Adds one set of shapes: the input names[i] has the ranks[i] sizes at shapes[i]. */
FerruleStatus ferrule_options_shapes(FerruleOptions* options, const char* const* names, const int64_t* const* shapes,
                                     const size_t* ranks, size_t count);
FerruleStatus ferrule_options_forbid_new_shapes(FerruleOptions* options, int32_t forbids);
FerruleStatus ferrule_options_set(FerruleOptions* options, const char* key, const char* value);
FerruleStatus ferrule_options_threads(FerruleOptions* options, int32_t count);
/* The level is a FERRULE_LOG_*. `user` must outlive the programs that are compiled with these options. */
FerruleStatus ferrule_options_log(FerruleOptions* options,
                                  void (*handler)(void* user, int32_t level, const char* message), void* user);

/* ---- Tensors ---------------------------------------------------------------------------------------------------- */

typedef struct FerruleTensorInfo {
  const char* name; /* empty, but for a program's input or output */
  FerruleDType dtype;
  size_t rank;
  const int64_t* shape;
  size_t element_count;
} FerruleTensorInfo;

/* In C order. Borrows `data`, which must outlive the tensor; if that is NULL, it allocates zeros. */
FerruleTensor* ferrule_tensor_new(FerruleDType dtype, const int64_t* shape, size_t rank, void* data);
/* These two read and write .npy files. */
FerruleTensor* ferrule_tensor_load(const char* path);
FerruleStatus ferrule_tensor_save(const FerruleTensor* tensor, const char* path);
void ferrule_tensor_free(FerruleTensor* tensor);
const FerruleTensorInfo* ferrule_tensor_info(const FerruleTensor* tensor);
/* Lives as long as the tensor. NULL if that is on a device. */
void* ferrule_tensor_data(const FerruleTensor* tensor);

/* ---- Programs --------------------------------------------------------------------------------------------------- */

/* `options` may be NULL. */
FerruleProgram* ferrule_compile(const FerruleRegistry* registry, const char* path, const FerruleOptions* options);
FerruleProgram* ferrule_compile_bytes(const FerruleRegistry* registry, const void* bytes, size_t size,
                                      const FerruleOptions* options);
void ferrule_program_free(FerruleProgram* program);
size_t ferrule_program_input_count(const FerruleProgram* program);
size_t ferrule_program_output_count(const FerruleProgram* program);
/* These two return NULL past the last. */
const FerruleTensorInfo* ferrule_program_input(const FerruleProgram* program, size_t index);
const FerruleTensorInfo* ferrule_program_output(const FerruleProgram* program, size_t index);
FerruleTensor* ferrule_program_sample_input(const FerruleProgram* program, size_t index);
const char* ferrule_program_signature(const FerruleProgram* program);
/* The JSON of `ferrule explain --json`. */
const char* ferrule_program_explain(const FerruleProgram* program);
FerruleStatus ferrule_program_save(const FerruleProgram* program, const char* path);

/* ---- Tensors on devices: see Device in ferrule.hpp. ferrule_runner_run takes them as it does any others. --------- */

typedef struct FerruleDeviceMemory FerruleDeviceMemory;

typedef struct FerruleDeviceInfo {
  const char* name;
  int32_t dlpack_type;
  int32_t dlpack_index;
} FerruleDeviceInfo;

/* NULL past the last. Its tensors may outlive the program. */
const FerruleDeviceMemory* ferrule_program_device(const FerruleProgram* program, size_t index);
const FerruleDeviceInfo* ferrule_device_info(const FerruleDeviceMemory* device);
/* Borrows the buffer, which must outlive the tensor; if that is NULL, it allocates one with arbitrary contents. */
FerruleTensor* ferrule_device_tensor_new(const FerruleDeviceMemory* device, FerruleDType dtype, const int64_t* shape,
                                         size_t rank, void* buffer, size_t offset);
/* A tensor with the same elements on the device, or with NULL in host memory. It shares them if they are there. */
FerruleTensor* ferrule_tensor_to(const FerruleTensor* tensor, const FerruleDeviceMemory* device);
/* NULL if the tensor is in host memory. `offset` may be NULL. */
void* ferrule_tensor_buffer(const FerruleTensor* tensor, size_t* offset);

/* ---- Running ---------------------------------------------------------------------------------------------------- */

FerruleRunner* ferrule_runner_new(const FerruleProgram* program);
void ferrule_runner_free(FerruleRunner* runner);
/* If every place of `outputs` is NULL, each gets a new tensor. Otherwise the results are written into them,
 * which suits only outputs whose shapes do not depend on data. */
FerruleStatus ferrule_runner_run(FerruleRunner* runner, FerruleTensor* const* inputs, size_t input_count,
                                 FerruleTensor** outputs, size_t output_count);
void ferrule_runner_reset(FerruleRunner* runner);
FerruleStatus ferrule_runner_seed(FerruleRunner* runner, uint64_t seed);
/* From any thread. */
void ferrule_runner_cancel(FerruleRunner* runner);

/* ---- Generating: see generator.hpp ------------------------------------------------------------------------------ */

typedef struct FerruleGenerator FerruleGenerator;

typedef struct FerruleGenerationOptions {
  size_t struct_size; /* sizeof(FerruleGenerationOptions) */
  int64_t max_new_tokens;
  double temperature;
  int64_t top_k;        /* 0 for no limit */
  double top_p;         /* likewise */
  const uint64_t* seed; /* NULL for a random one */
  const int64_t* stop_ids;
  size_t stop_id_count;
} FerruleGenerationOptions;

#define FERRULE_NO_TOKEN (-1)

FerruleGenerator* ferrule_generator_new(const FerruleProgram* program);
void ferrule_generator_free(FerruleGenerator* generator);
/* `options` may be NULL. */
FerruleStatus ferrule_generator_start(FerruleGenerator* generator, const int64_t* prompt, size_t count,
                                      const FerruleGenerationOptions* options);
/* Gives FERRULE_NO_TOKEN if the answer is complete. */
FerruleStatus ferrule_generator_next(FerruleGenerator* generator, int64_t* token);
FerruleStatus ferrule_generator_reset(FerruleGenerator* generator);
/* From any thread. */
void ferrule_generator_cancel(FerruleGenerator* generator);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
