/* The Ferrule plugin ABI: all that passes between the host and a backend. C99; needs no library.
 *
 * A plugin is a shared library that exports one function, ferrule_plugin_entry. From it the host creates backends,
 * and a backend has three parts:
 *
 *   capabilities   what it is and which operators it knows, readable with no model
 *   node visitors  one per operator: each takes a node or declines it in words
 *   an executor    runs what the visitors made, on the host's buffers
 *
 * A STEP backend makes one FerruleExecutable per node or chain, in the visitor, each time a program is loaded.
 * A GRAPH backend writes a whole partition into a payload, which is stored, and later loads that payload.
 * Either kind may work in memory of its own, through the extension FerruleDevice.
 *
 * Rules that hold throughout:
 *   - Every struct starts with struct_size, set by whoever fills it, and only ever grows at the end. Test a field
 *     newer than ABI 1.0 with FERRULE_HAS_FIELD before reading it. Zero is the default of every field.
 *   - No exception or longjmp may cross, and neither side frees what the other allocated.
 *   - A pointer that the host passes is valid until that call returns, unless its comment says longer.
 *   - Strings are UTF-8 and end in NUL.
 *   - [serial] calls never overlap on one backend, though they may come from any thread.
 *     [concurrent] calls may overlap with each other and with serial ones.
 */
#ifndef FERRULE_PLUGIN_H
#define FERRULE_PLUGIN_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions and limits ---------------------------------------------------------------------------------------- */

#define FERRULE_ABI_MAJOR 1 /* The host refuses a plugin with another major version. */
#define FERRULE_ABI_MINOR 1 /* Counts additions; any minor version loads. */
#define FERRULE_OPSET 2     /* A plugin is offered nothing newer than the operator set it was built for. */

#define FERRULE_MAX_RANK 8
#define FERRULE_ALIGNMENT 64 /* Buffers start at a multiple of this, and this many readable bytes follow them. */

#define FERRULE_HAS_FIELD(type, pointer, field) \
  ((pointer)->struct_size >= offsetof(type, field) + sizeof((pointer)->field))

/* ---- Errors ----------------------------------------------------------------------------------------------------- */

typedef int32_t FerruleStatus;
#define FERRULE_OK 0
#define FERRULE_FAILED 1
#define FERRULE_DECLINED 2     /* From a visitor: the node is left to another backend. */
#define FERRULE_INCOMPATIBLE 3 /* From load: the payload is sound, but this version cannot run it. */

/* Room for the words that must go with any status but FERRULE_OK. The host owns it. */
typedef struct FerruleError {
  uint32_t struct_size;
  uint32_t capacity; /* of message, counting the NUL */
  char* message;
  /* Optional, from a payload's run: set both to say which of its nodes failed. */
  uint32_t has_debug_handle;
  uint32_t debug_handle;
} FerruleError;

/* Writes a printf-style message and returns the status: `return ferrule_report(error, FERRULE_DECLINED, "...");` */
#if defined(__GNUC__)
__attribute__((format(printf, 3, 4)))
#endif
static inline FerruleStatus ferrule_report(FerruleError* error, FerruleStatus status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error->message, error->capacity, format, arguments);
  va_end(arguments);
  return status;
}

/* ---- The graph, as a plugin sees it ----------------------------------------------------------------------------- */

typedef int32_t FerruleDType;
#define FERRULE_BOOL 1 /* one byte, 0 or 1 */
#define FERRULE_UINT8 2
#define FERRULE_INT8 3
#define FERRULE_INT16 4
#define FERRULE_INT32 5
#define FERRULE_INT64 6
#define FERRULE_FLOAT16 7
#define FERRULE_BFLOAT16 8
#define FERRULE_FLOAT32 9
#define FERRULE_FLOAT64 10
#define FERRULE_DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))

/* real = (stored - zero_point) * scale */
typedef struct FerruleQuantization {
  uint32_t struct_size;
  int32_t axis;   /* the dim that the arrays run along, or -1 for one pair per tensor */
  uint64_t count; /* of scales, and of zero_points */
  const double* scales;
  const int64_t* zero_points;
  int64_t minimum; /* of the stored integers. An integer node must clamp its result to these two. */
  int64_t maximum;
} FerruleQuantization;

/* A dense tensor of static shape. Shapes are logical (NCHW) whatever the order in memory. */
typedef struct FerruleValue {
  uint32_t struct_size;
  uint32_t id; /* Names the value to the host. While lowering, it is also the id that load will see. */
  const char* name;
  FerruleDType dtype;
  uint32_t rank;
  const int64_t* shape;
  const int32_t* order; /* The dims from outermost to innermost in memory: channels-last is 0, 2, 3, 1. */
  int64_t element_count;
  /* The elements of a constant, else NULL. Read-only. Unlike the rest of this struct, they stay valid for as long
   * as an executable or a builder made in the same call. */
  const void* constant;
  /* What the integers stand for, or NULL. It changes what an operator means only in an integer node. */
  const FerruleQuantization* quantization;
  const void* host_data;
} FerruleValue;

#define FERRULE_ARGUMENT_NONE 0
#define FERRULE_ARGUMENT_BOOL 1    /* integer and real */
#define FERRULE_ARGUMENT_INT 2     /* integer and real */
#define FERRULE_ARGUMENT_FLOAT 3   /* real */
#define FERRULE_ARGUMENT_STRING 4  /* text */
#define FERRULE_ARGUMENT_DTYPE 5   /* integer */
#define FERRULE_ARGUMENT_INTS 6    /* count and integers */
#define FERRULE_ARGUMENT_FLOATS 7  /* count and reals */
#define FERRULE_ARGUMENT_TENSOR 8  /* value */
#define FERRULE_ARGUMENT_TENSORS 9 /* count and values */

typedef struct FerruleArgument {
  uint32_t struct_size;
  int32_t kind; /* says which of the fields below are set */
  const char* name;
  int64_t integer;
  double real;
  const char* text;
  const FerruleValue* value;
  uint64_t count;
  const int64_t* integers;
  const double* reals;
  const FerruleValue* const* values;
} FerruleArgument;

/* One call of an operator, in the one spelling that docs/operators.md describes. Every argument is present. */
typedef struct FerruleNode {
  uint32_t struct_size;
  uint32_t id;
  const char* target; /* "aten.clamp.default" */
  const char* name;
  const char* module_path; /* "features.2.conv"; may be empty */
  uint32_t debug_handle;   /* Names the source node. Keep it in payloads. */
  FerruleDType dtype;      /* of the argument called self, else of the first tensor argument, else of the result */
  uint32_t argument_count;
  uint32_t output_count;
  const FerruleArgument* const* arguments;
  const FerruleValue* const* outputs;
  /* Non-zero for an integer node: the operator applies to the real numbers that its quantized arguments stand for,
   * and a float result is quantized. Its dtype is that of its first argument that is neither a bias nor a bool. */
  uint32_t is_quantized;
  uint32_t reserved;
} FerruleNode;

/* ---- Extension: a device with its own memory. Since 1.1 --------------------------------------------------------- */

/* A backend that answers this id gets its operands and scratch in the device's memory, and its run only queues work.
 * The host allocates that memory, copies to and from it, and waits when the CPU or the caller needs a result. A host of
 * ABI 1.0 never asks, so such a plugin must refuse it in ferrule_plugin_entry. */
#define FERRULE_EXTENSION_DEVICE "ferrule.device"

#define FERRULE_DLPACK_OTHER 12 /* kDLExtDev, for a device that DLPack has no number for */

/* A BUFFER is a handle that only the plugin understands, and is never NULL. It is what DLPack calls `data`. A tensor
 * lies at an offset in one, and the bytes up to the next multiple of `alignment` behind it are readable.
 *
 * A QUEUE does its work in order. Each runner has its own, and different queues work on different bytes, apart from
 * those that they only read. [queue] calls never overlap on one queue, and neither do the runs that are given it.
 *
 * This struct and its state live as long as the library, not just the backend: tensors outlive the program that made
 * them, and pass to any program whose backend answers with the same pointer. */
typedef struct FerruleDevice {
  uint32_t struct_size;
  uint32_t alignment; /* of offsets: a power of two. The host uses at least FERRULE_ALIGNMENT. */
  void* state;
  int32_t dlpack_type; /* a DLDeviceType other than the CPU's; 0 means FERRULE_DLPACK_OTHER */
  int32_t dlpack_index;
  uint64_t largest_buffer; /* in bytes; 0 for no limit */

  /* What placement weighs against the work, in cycles of one CPU core. 0 means a GPU on PCIe: 30,000 and 4. */
  double cycles_per_transfer;
  double bytes_per_cycle;

  /* `size` is at least 1, and the contents are arbitrary. [concurrent] */
  FerruleStatus (*allocate)(void* state, uint64_t size, void** buffer, FerruleError* error);
  /* No queued work uses the buffer any more. [concurrent] */
  void (*release)(void* state, void* buffer);
  /* Optional: the bytes in use, with those that the plugin took for itself. It lets conformance find leaks.
   * [concurrent] */
  uint64_t (*allocated_bytes)(void* state);

  /* [concurrent] */
  FerruleStatus (*open_queue)(void* state, void** queue, FerruleError* error);
  /* Comes after a wait. [queue] */
  void (*close_queue)(void* queue);
  /* Optional: the number that Python's __dlpack__ takes as `stream`, such as a cudaStream_t. [queue] */
  intptr_t (*native_stream)(void* queue);

  /* These three queue a copy of at least one byte, at any offset. An upload has taken the host's bytes when it returns.
   * A download has landed when the next wait returns. The two ranges of a copy do not overlap. [queue] */
  FerruleStatus (*upload)(void* queue, const void* from, void* to, uint64_t to_offset, uint64_t size,
                          FerruleError* error);
  FerruleStatus (*download)(void* queue, void* from, uint64_t from_offset, void* to, uint64_t size,
                            FerruleError* error);
  FerruleStatus (*copy)(void* queue, void* from, uint64_t from_offset, void* to, uint64_t to_offset, uint64_t size,
                        FerruleError* error);

  /* Returns when no queued work is left, even if it fails. It reports the first error of that work, with the debug
   * handle of its node; what was queued behind that may have been dropped. The queue stays usable. [queue] */
  FerruleStatus (*wait)(void* queue, FerruleError* error);
} FerruleDevice;

/* ---- Host services ---------------------------------------------------------------------------------------------- */

#define FERRULE_LOG_DEBUG 0
#define FERRULE_LOG_INFO 1
#define FERRULE_LOG_WARNING 2

/* Valid from create until the backend is destroyed. Every function is [concurrent]. */
typedef struct FerruleHost FerruleHost;
struct FerruleHost {
  uint32_t struct_size;
  uint32_t thread_count; /* the most that one call should use; at least 1 */
  void* host_data;

  /* Passes one line to the application. */
  void (*log)(const FerruleHost* host, int32_t level, const char* message);

  /* Splits [0, count) into at most thread_count ranges of about `grain` or more, runs the task on each, and returns
   * when all are done. `worker` is below thread_count and differs between the ranges of one call. */
  void (*parallel_for)(const FerruleHost* host, int64_t count, int64_t grain,
                       void (*task)(void* user, int64_t begin, int64_t end, uint32_t worker), void* user);

  /* Returns the constant in the form that `packing` names, calling `fill` on `size` aligned bytes only if no earlier
   * call asked for that form. The name must tell apart all that the bytes depend on, other than the constant's own.
   * The host owns the result, which lives as long as the constant's data. NULL means that memory ran out or `fill`
   * failed. Implies release_constant. `fill` must not call pack. */
  const void* (*pack)(const FerruleHost* host, const FerruleValue* constant, const char* packing, uint64_t size,
                      FerruleStatus (*fill)(void* user, void* packed), void* user);

  /* Says that the plugin has its own copy, so that the host can drop the pages. The constant stays readable. */
  void (*release_constant)(const FerruleHost* host, const FerruleValue* constant);

  /* Returns a struct that lives as long as the host's, or NULL for an id that it does not know. */
  const void* (*extension)(const FerruleHost* host, const char* id);

  /* In bytes of host memory. The host keeps its buffers within it. Refuse a payload that would make you take more. */
  uint64_t memory_limit;

  /* Since 1.1. As pack, but the result is uploaded, once for all shapes and runners, and is there when this returns.
   * With no `fill`, it is the constant as it is, and `packing` and `size` are ignored. */
  FerruleStatus (*pack_on_device)(const FerruleHost* host, const FerruleDevice* device, const FerruleValue* constant,
                                  const char* packing, uint64_t size, FerruleStatus (*fill)(void* user, void* packed),
                                  void* user, void** buffer, uint64_t* offset, FerruleError* error);
};

/* ---- Executables ------------------------------------------------------------------------------------------------ */

/* The buffers of one run. Keep none of them: the next run may bring others. */
typedef struct FerruleCall FerruleCall;
struct FerruleCall {
  uint32_t struct_size;
  uint32_t input_count;
  /* For a step: one per tensor argument, in order, constants and repeats included; then those of each claimed node,
   * leaving out what the chain itself computes. For a payload: the partition's inputs. */
  const void* const* inputs;
  uint64_t output_count;
  void* const* outputs; /* Of the step's last node, or of the partition. Every element must be written. */
  void* scratch;        /* scratch_size aligned bytes, with arbitrary contents */
  void* host_data;
  /* Non-zero once the application wants this run stopped; run may then fail at once. From any thread. */
  int32_t (*is_cancelled)(const FerruleCall* call);

  /* Since 1.1. For a backend with a device, `inputs`, `outputs` and `scratch` are its buffers, and these say where in
   * them the bytes lie. The buffers stay as they are until the queue has been waited for. */
  const uint64_t* input_offsets;
  const uint64_t* output_offsets;
  uint64_t scratch_offset;
  void* queue;

  /* Since 1.1. NULL unless the call is profiled. A payload may then say how long the work of each node took, before run
   * returns and on its thread. Times for one debug handle add up. */
  void (*report_time)(const FerruleCall* call, uint32_t debug_handle, double seconds);
};

/* A prepared step or a loaded payload, shared by every runner of a program. The host passes it zeroed; the plugin
 * leaves struct_size alone and fills the rest. Unless that call returns FERRULE_OK, the host ignores the contents. */
typedef struct FerruleExecutable {
  uint32_t struct_size;
  uint32_t reserved;
  void* state;
  uint64_t scratch_size;

  /* Required. [concurrent], but never twice at once with one context. */
  FerruleStatus (*run)(const void* state, void* context, const FerruleCall* call, FerruleError* error);

  /* Optional: what one runner needs for itself. Without it, run gets NULL. [concurrent] */
  FerruleStatus (*create_context)(const void* state, void** context, FerruleError* error);
  void (*destroy_context)(void* context);

  /* Optional. Called after every context is gone and before the backend goes. [serial] */
  void (*destroy)(void* state);

  /* Since 1.1. Optional, from load: for each output, the index of an input whose buffer it may be given, or -1. That is
   * how a payload updates state in place. As with allow_reuse, run must work either way. It lives as long as `state`.
   */
  const int32_t* reusable_inputs;
} FerruleExecutable;

/* ---- Node visitors ---------------------------------------------------------------------------------------------- */

/* One offer of a node. The host first makes a dry run, in which builder and executable are both NULL: the visitor
 * decides, states its needs and builds nothing. If the node is placed here, the host inserts the conversions asked
 * for and calls the same visitor again, which must decide the same. Call these functions only from the visitor. */
typedef struct FerruleVisit FerruleVisit;
struct FerruleVisit {
  uint32_t struct_size;
  uint32_t reserved;
  void* builder;                 /* graph backends: what begin_partition made */
  FerruleExecutable* executable; /* step backends: prepare the step and describe it here */
  void* host_data;

  /* States the order (`rank` dims) in which an input is taken or an output given. Unstated means 0, 1, 2, ...
   * An input's own `order` is how it lies now: stating that one costs no conversion. */
  void (*set_order)(const FerruleVisit* visit, const FerruleValue* value, const int32_t* order);

  /* Steps only: the output may be given the input's buffer. The host does so only at the input's last use and when
   * the step reads it through one argument, so run must work either way. */
  void (*allow_reuse)(const FerruleVisit* visit, const FerruleValue* output, const FerruleValue* input);

  /* Returns the index-th node that reads the value, or NULL past the last. */
  const FerruleNode* (*user)(const FerruleVisit* visit, const FerruleValue* value, uint32_t index);

  /* Non-zero if the model returns the value, so that it cannot vanish inside a chain. */
  int32_t (*is_model_output)(const FerruleVisit* visit, const FerruleValue* value);

  /* Adds a user of the chain to the chain, or returns zero if it is not to be had. Claim in the order of execution.
   * In the end, only the last node's results may be needed outside the chain. */
  int32_t (*claim)(const FerruleVisit* visit, const FerruleNode* node);

  /* Returns where FerruleCall.inputs will hold the value, or -1 if the chain so far does not take it as an input. */
  int32_t (*input_index)(const FerruleVisit* visit, const FerruleValue* value);

  /* Steps only: the output is the input's bytes, unchanged. The host may then give both one buffer although the input
   * has more readers, and run must leave that buffer alone. Implies allow_reuse. */
  void (*declare_view)(const FerruleVisit* visit, const FerruleValue* output, const FerruleValue* input);

  /* Optional: about how many cycles one core would need for the whole chain. When no backend is named, a later one
   * with a lower estimate gets the node instead. A backend that gives none is placed by its priority alone. */
  void (*estimate)(const FerruleVisit* visit, double cycles);

  /* Since 1.1. Steps of a backend with a device only: the input or output lies in host memory, as a plain pointer with
   * offset 0. Such an input is read before run returns, and such an output is written by the end of the next wait.
   * State this for a constant that you read or pack in the visitor, or the host uploads it as well. */
  void (*keep_on_host)(const FerruleVisit* visit, const FerruleValue* value);
};

/* Takes the types of a custom operator's results, in order. */
typedef struct FerruleResults FerruleResults;
struct FerruleResults {
  uint32_t struct_size;
  uint32_t reserved;
  void* host_data;
  void (*add)(const FerruleResults* results, FerruleDType dtype, uint32_t rank, const int64_t* shape);
};

/* One row of a backend's capabilities. */
typedef struct FerruleOperator FerruleOperator;
struct FerruleOperator {
  uint32_t struct_size;
  uint32_t reserved;
  const char* target;
  uint64_t dtypes; /* FERRULE_DTYPE_BITs. A node whose dtype is not among them is declined without a visit. */

  /* Returns FERRULE_OK to take the node or FERRULE_DECLINED with the reason. `self` is this row. [serial] */
  FerruleStatus (*visit)(const FerruleOperator* self, const FerruleVisit* visit, const FerruleNode* node,
                         FerruleError* error);
  void* plugin_data;

  /* These two declare a custom operator, such as "acme.fused_thing.default", and are otherwise NULL. The host reads
   * them from a backend with default options. An executor-only plugin declares them too, with no visitor.
   * The parameters are written as for torch.library: "Tensor x, float scale=1.0". */
  const char* parameters;
  /* The shape rule: adds each result, or fails if the arguments do not fit. The node has no outputs yet, and its
   * constants are not shown. [concurrent] */
  FerruleStatus (*infer)(const FerruleOperator* self, const FerruleNode* node, const FerruleResults* results,
                         FerruleError* error);

  uint64_t quantized_dtypes; /* As dtypes, for integer nodes. With none, the visitor never sees one. */
};

/* ---- Graph backends --------------------------------------------------------------------------------------------- */

/* The border of a partition. It is the same, ids included, when lowering and when loading. */
typedef struct FerrulePartition {
  uint32_t struct_size;
  uint32_t input_count;
  uint32_t output_count;
  uint32_t constant_count;
  const FerruleValue* const* inputs; /* none is a constant */
  const FerruleValue* const* outputs;
  const FerruleValue* const* constants; /* The host stores them: a payload need only hold their ids. */
} FerrulePartition;

/* Takes bytes from the plugin. Each write appends a copy. */
typedef struct FerruleSink FerruleSink;
struct FerruleSink {
  uint32_t struct_size;
  uint32_t reserved;
  void* host_data;
  FerruleStatus (*write)(const FerruleSink* sink, const void* bytes, uint64_t size);
};

typedef struct FerrulePayload {
  uint32_t struct_size;
  uint32_t version;  /* the payload_version of the backend that wrote it */
  const void* bytes; /* Aligned. For load, they stay valid as long as the executable. */
  uint64_t size;
} FerrulePayload;

/* The half that writes payloads. `backend` is FerruleBackend.state. Every function is [serial]. */
typedef struct FerruleGraphCompiler {
  uint32_t struct_size;
  uint32_t payload_version;

  /* Makes a builder, which must not be NULL. The visitors then get the nodes in the order of execution. */
  FerruleStatus (*begin_partition)(void* backend, const FerrulePartition* partition, void** builder,
                                   FerruleError* error);
  FerruleStatus (*finish_partition)(void* builder, const FerruleSink* payload, FerruleError* error);
  /* Called once for each builder, finished or not. */
  void (*destroy_builder)(void* builder);

  /* Optional: writes a form that needs no constants from the host. Without it, those go beside the payload. */
  FerruleStatus (*extract)(void* backend, const FerrulePartition* partition, const FerrulePayload* payload,
                           const FerruleSink* file, FerruleError* error);
} FerruleGraphCompiler;

/* The half that runs payloads. */
typedef struct FerruleGraphExecutor {
  uint32_t struct_size;
  uint32_t reserved;

  /* Checks the payload, which comes from a file, and fills the executable. Once per program. [serial] */
  FerruleStatus (*load)(void* backend, const FerrulePartition* partition, const FerrulePayload* payload,
                        FerruleExecutable* executable, FerruleError* error);
} FerruleGraphExecutor;

/* ---- Backends --------------------------------------------------------------------------------------------------- */

#define FERRULE_EXECUTES_NATIVELY 0
#define FERRULE_EXECUTES_EMULATED 1 /* used only when named */
#define FERRULE_EXECUTES_ELSEWHERE 2

#define FERRULE_PROPAGATES_NAN 1U      /* NaN goes through every operator as it does in PyTorch. */
#define FERRULE_TAKES_PLAIN_BUFFERS 2U /* Needs no alignment or padding, so the caller's memory is never copied. */
/* Since 1.1. Once made, an executable reads no constant that it packed or released. */
#define FERRULE_FORGETS_RELEASED_CONSTANTS 8U
/* Visitors also get dry runs of the dtypes that they do not declare, to say why not. A row may then declare none. */
#define FERRULE_EXPLAINS_DTYPES 4U

/* The host passes it zeroed; the plugin leaves struct_size alone and fills the rest. All that it points to belongs
 * to the plugin and stays valid and unchanged until destroy. */
typedef struct FerruleBackend {
  uint32_t struct_size;
  uint32_t flags;
  void* state;

  const char* device;     /* for people: "CPU (AVX2)" */
  int32_t execution;      /* FERRULE_EXECUTES_* */
  FerruleDType precision; /* The type that float32 is computed in, if lower. */
  int32_t priority;       /* When no backend is named, higher goes first. Ferrule's own are below zero. */
  uint32_t operator_count;
  const FerruleOperator* const* operators;

  /* A step backend has neither. A graph backend has both, or ships as two plugins of one name with one each. */
  const FerruleGraphCompiler* compiler;
  const FerruleGraphExecutor* executor;

  /* Optional. Returns a struct that lives as long as the backend, or NULL for an unknown id. [concurrent] */
  const void* (*extension)(void* state, const char* id);
  /* Optional. The last call. */
  void (*destroy)(void* state);
} FerruleBackend;

/* ---- Extension: files in the backend's own format --------------------------------------------------------------- */

#define FERRULE_EXTENSION_FILE_READER "ferrule.file-reader"

/* Takes a file's inputs and outputs, each in order. They lie in C order. */
typedef struct FerruleSignature FerruleSignature;
struct FerruleSignature {
  uint32_t struct_size;
  uint32_t reserved;
  void* host_data;
  void (*add_input)(const FerruleSignature* signature, const char* name, FerruleDType dtype, uint32_t rank,
                    const int64_t* shape);
  void (*add_output)(const FerruleSignature* signature, const char* name, FerruleDType dtype, uint32_t rank,
                     const int64_t* shape);
};

/* Lets a graph backend run a file from another producer. The host makes it the payload of a model's one partition. */
typedef struct FerruleFileReader {
  uint32_t struct_size;
  uint32_t payload_version; /* what load will be told */
  /* Describes the file, or returns FERRULE_DECLINED if it is in another format. [serial] */
  FerruleStatus (*read)(void* backend, const FerrulePayload* file, const FerruleSignature* signature,
                        FerruleError* error);
} FerruleFileReader;

/* ---- Extension: a delegate of ExecuTorch. Since 1.1 ------------------------------------------------------------- */

/* Lets a graph backend's partitions go into a .pte file. Each becomes one call of the delegate, whose arguments are the
 * partition's inputs and then its outputs. Each of those is in C order, with its sizes in the order of its `order`. */
#define FERRULE_EXTENSION_DELEGATE "ferrule.executorch-delegate"

/* Takes all that ExecuTorch stores for one call of a delegate. Each function copies what it is given. */
typedef struct FerruleDelegateSink FerruleDelegateSink;
struct FerruleDelegateSink {
  uint32_t struct_size;
  uint32_t reserved;
  void* host_data;
  FerruleStatus (*set_payload)(const FerruleDelegateSink* sink, const void* bytes, uint64_t size);
  /* Data that the delegate looks up by its key. The file holds it once, so equal keys must have equal bytes. */
  FerruleStatus (*add_named_data)(const FerruleDelegateSink* sink, const char* key, const void* bytes, uint64_t size);
  FerruleStatus (*add_compile_spec)(const FerruleDelegateSink* sink, const char* key, const void* bytes, uint64_t size);
};

typedef struct FerruleDelegate {
  uint32_t struct_size;
  uint32_t reserved;
  const char* id; /* as the delegate registers itself in ExecuTorch: "XnnpackBackend" */
  /* Optional: a key and a value for each of the backend's options that a .pte needs set, and then NULL. The host makes
   * another backend with them, and lowers with that. */
  const char* const* options;
  /* Optional. Without it, the delegate gets what FerruleGraphCompiler.extract writes, or else the payload. [serial] */
  FerruleStatus (*write)(void* backend, const FerrulePartition* partition, const FerrulePayload* payload,
                         const FerruleDelegateSink* sink, FerruleError* error);
} FerruleDelegate;

/* ---- The plugin ------------------------------------------------------------------------------------------------- */

#define FERRULE_OPTION_COMPILE_TIME 0 /* stored in the program */
#define FERRULE_OPTION_LOAD_TIME 1

typedef struct FerruleOption {
  uint32_t struct_size;
  int32_t stage;
  const char* key; /* without the backend's name */
  const char* default_value;
  const char* help;
} FerruleOption;

/* The host calls create only when the backend is named or listed, so a driver that is slow to start, or is missing,
 * costs other users nothing. Such a plugin can have no custom operators and no file reader. */
#define FERRULE_ONLY_WHEN_NAMED 1U

/* This and all that it points to live as long as the library, which is never unloaded. */
typedef struct FerrulePlugin {
  uint32_t struct_size;
  uint32_t abi_major; /* FERRULE_PLUGIN_VERSIONS fills the first four fields. */
  uint32_t abi_minor;
  uint32_t opset;
  const char* name; /* lower-case letters, digits and underscores */
  const char* version;

  /* Makes one of any number of independent backends. `option_values` has one string for each of `options`; the host
   * has refused unknown keys and filled in defaults. [concurrent] */
  FerruleStatus (*create)(const FerruleHost* host, const char* const* option_values, FerruleBackend* backend,
                          FerruleError* error);
  uint64_t option_count;
  const FerruleOption* const* options;

  uint64_t flags; /* Since 1.1 */
} FerrulePlugin;

#define FERRULE_PLUGIN_VERSIONS sizeof(FerrulePlugin), FERRULE_ABI_MAJOR, FERRULE_ABI_MINOR, FERRULE_OPSET

/* The one exported symbol. Returns NULL if the plugin cannot work with a host of that ABI version. [concurrent] */
#if defined(__GNUC__)
__attribute__((visibility("default")))
#endif
const FerrulePlugin* ferrule_plugin_entry(uint32_t host_abi_major, uint32_t host_abi_minor);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_PLUGIN_H */
