/* The layout of the ABI on 64-bit systems. If this does not compile, existing plugins would break: add lines and raise
 * a SIZE when a struct grows, but never change a FIELD or a VALUE. Valid as C99 and as C++. */
#include <ferrule/plugin.h>

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression) */
#define CHECK(name, condition) typedef char name[(condition) ? 1 : -1]
#define FIELD(type, field, offset, size) \
  CHECK(type##_##field, offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (size))
#define SIZE(type, size) CHECK(size_of_##type, sizeof(type) == (size))
#define VALUE(macro, value) CHECK(value_of_##macro, (macro) == (value))

FIELD(FerruleError, struct_size, 0, 4);
FIELD(FerruleError, capacity, 4, 4);
FIELD(FerruleError, message, 8, 8);
FIELD(FerruleError, has_debug_handle, 16, 4);
FIELD(FerruleError, debug_handle, 20, 4);
SIZE(FerruleError, 24);

FIELD(FerruleQuantization, struct_size, 0, 4);
FIELD(FerruleQuantization, axis, 4, 4);
FIELD(FerruleQuantization, count, 8, 8);
FIELD(FerruleQuantization, scales, 16, 8);
FIELD(FerruleQuantization, zero_points, 24, 8);
FIELD(FerruleQuantization, minimum, 32, 8);
FIELD(FerruleQuantization, maximum, 40, 8);
SIZE(FerruleQuantization, 48);

FIELD(FerruleValue, struct_size, 0, 4);
FIELD(FerruleValue, id, 4, 4);
FIELD(FerruleValue, name, 8, 8);
FIELD(FerruleValue, dtype, 16, 4);
FIELD(FerruleValue, rank, 20, 4);
FIELD(FerruleValue, shape, 24, 8);
FIELD(FerruleValue, order, 32, 8);
FIELD(FerruleValue, element_count, 40, 8);
FIELD(FerruleValue, constant, 48, 8);
FIELD(FerruleValue, quantization, 56, 8);
FIELD(FerruleValue, host_data, 64, 8);
SIZE(FerruleValue, 72);

FIELD(FerruleArgument, struct_size, 0, 4);
FIELD(FerruleArgument, kind, 4, 4);
FIELD(FerruleArgument, name, 8, 8);
FIELD(FerruleArgument, integer, 16, 8);
FIELD(FerruleArgument, real, 24, 8);
FIELD(FerruleArgument, text, 32, 8);
FIELD(FerruleArgument, value, 40, 8);
FIELD(FerruleArgument, count, 48, 8);
FIELD(FerruleArgument, integers, 56, 8);
FIELD(FerruleArgument, reals, 64, 8);
FIELD(FerruleArgument, values, 72, 8);
SIZE(FerruleArgument, 80);

FIELD(FerruleNode, struct_size, 0, 4);
FIELD(FerruleNode, id, 4, 4);
FIELD(FerruleNode, target, 8, 8);
FIELD(FerruleNode, name, 16, 8);
FIELD(FerruleNode, module_path, 24, 8);
FIELD(FerruleNode, debug_handle, 32, 4);
FIELD(FerruleNode, dtype, 36, 4);
FIELD(FerruleNode, argument_count, 40, 4);
FIELD(FerruleNode, output_count, 44, 4);
FIELD(FerruleNode, arguments, 48, 8);
FIELD(FerruleNode, outputs, 56, 8);
FIELD(FerruleNode, is_quantized, 64, 4);
FIELD(FerruleNode, reserved, 68, 4);
SIZE(FerruleNode, 72);

FIELD(FerruleDevice, struct_size, 0, 4);
FIELD(FerruleDevice, alignment, 4, 4);
FIELD(FerruleDevice, state, 8, 8);
FIELD(FerruleDevice, dlpack_type, 16, 4);
FIELD(FerruleDevice, dlpack_index, 20, 4);
FIELD(FerruleDevice, largest_buffer, 24, 8);
FIELD(FerruleDevice, cycles_per_transfer, 32, 8);
FIELD(FerruleDevice, bytes_per_cycle, 40, 8);
FIELD(FerruleDevice, allocate, 48, 8);
FIELD(FerruleDevice, release, 56, 8);
FIELD(FerruleDevice, allocated_bytes, 64, 8);
FIELD(FerruleDevice, open_queue, 72, 8);
FIELD(FerruleDevice, close_queue, 80, 8);
FIELD(FerruleDevice, native_stream, 88, 8);
FIELD(FerruleDevice, upload, 96, 8);
FIELD(FerruleDevice, download, 104, 8);
FIELD(FerruleDevice, copy, 112, 8);
FIELD(FerruleDevice, wait, 120, 8);
SIZE(FerruleDevice, 128);

FIELD(FerruleHost, struct_size, 0, 4);
FIELD(FerruleHost, thread_count, 4, 4);
FIELD(FerruleHost, host_data, 8, 8);
FIELD(FerruleHost, log, 16, 8);
FIELD(FerruleHost, parallel_for, 24, 8);
FIELD(FerruleHost, pack, 32, 8);
FIELD(FerruleHost, release_constant, 40, 8);
FIELD(FerruleHost, extension, 48, 8);
FIELD(FerruleHost, memory_limit, 56, 8);
FIELD(FerruleHost, pack_on_device, 64, 8);
SIZE(FerruleHost, 72);

FIELD(FerruleCall, struct_size, 0, 4);
FIELD(FerruleCall, input_count, 4, 4);
FIELD(FerruleCall, inputs, 8, 8);
FIELD(FerruleCall, output_count, 16, 8);
FIELD(FerruleCall, outputs, 24, 8);
FIELD(FerruleCall, scratch, 32, 8);
FIELD(FerruleCall, host_data, 40, 8);
FIELD(FerruleCall, is_cancelled, 48, 8);
FIELD(FerruleCall, input_offsets, 56, 8);
FIELD(FerruleCall, output_offsets, 64, 8);
FIELD(FerruleCall, scratch_offset, 72, 8);
FIELD(FerruleCall, queue, 80, 8);
FIELD(FerruleCall, report_time, 88, 8);
SIZE(FerruleCall, 96);

FIELD(FerruleExecutable, struct_size, 0, 4);
FIELD(FerruleExecutable, reserved, 4, 4);
FIELD(FerruleExecutable, state, 8, 8);
FIELD(FerruleExecutable, scratch_size, 16, 8);
FIELD(FerruleExecutable, run, 24, 8);
FIELD(FerruleExecutable, create_context, 32, 8);
FIELD(FerruleExecutable, destroy_context, 40, 8);
FIELD(FerruleExecutable, destroy, 48, 8);
FIELD(FerruleExecutable, reusable_inputs, 56, 8);
SIZE(FerruleExecutable, 64);

FIELD(FerruleVisit, struct_size, 0, 4);
FIELD(FerruleVisit, reserved, 4, 4);
FIELD(FerruleVisit, builder, 8, 8);
FIELD(FerruleVisit, executable, 16, 8);
FIELD(FerruleVisit, host_data, 24, 8);
FIELD(FerruleVisit, set_order, 32, 8);
FIELD(FerruleVisit, allow_reuse, 40, 8);
FIELD(FerruleVisit, user, 48, 8);
FIELD(FerruleVisit, is_model_output, 56, 8);
FIELD(FerruleVisit, claim, 64, 8);
FIELD(FerruleVisit, input_index, 72, 8);
FIELD(FerruleVisit, declare_view, 80, 8);
FIELD(FerruleVisit, estimate, 88, 8);
FIELD(FerruleVisit, keep_on_host, 96, 8);
SIZE(FerruleVisit, 104);

FIELD(FerruleResults, struct_size, 0, 4);
FIELD(FerruleResults, reserved, 4, 4);
FIELD(FerruleResults, host_data, 8, 8);
FIELD(FerruleResults, add, 16, 8);
SIZE(FerruleResults, 24);

FIELD(FerruleOperator, struct_size, 0, 4);
FIELD(FerruleOperator, reserved, 4, 4);
FIELD(FerruleOperator, target, 8, 8);
FIELD(FerruleOperator, dtypes, 16, 8);
FIELD(FerruleOperator, visit, 24, 8);
FIELD(FerruleOperator, plugin_data, 32, 8);
FIELD(FerruleOperator, parameters, 40, 8);
FIELD(FerruleOperator, infer, 48, 8);
FIELD(FerruleOperator, quantized_dtypes, 56, 8);
SIZE(FerruleOperator, 64);

FIELD(FerrulePartition, struct_size, 0, 4);
FIELD(FerrulePartition, input_count, 4, 4);
FIELD(FerrulePartition, output_count, 8, 4);
FIELD(FerrulePartition, constant_count, 12, 4);
FIELD(FerrulePartition, inputs, 16, 8);
FIELD(FerrulePartition, outputs, 24, 8);
FIELD(FerrulePartition, constants, 32, 8);
SIZE(FerrulePartition, 40);

FIELD(FerruleSink, struct_size, 0, 4);
FIELD(FerruleSink, reserved, 4, 4);
FIELD(FerruleSink, host_data, 8, 8);
FIELD(FerruleSink, write, 16, 8);
SIZE(FerruleSink, 24);

FIELD(FerrulePayload, struct_size, 0, 4);
FIELD(FerrulePayload, version, 4, 4);
FIELD(FerrulePayload, bytes, 8, 8);
FIELD(FerrulePayload, size, 16, 8);
SIZE(FerrulePayload, 24);

FIELD(FerruleGraphCompiler, struct_size, 0, 4);
FIELD(FerruleGraphCompiler, payload_version, 4, 4);
FIELD(FerruleGraphCompiler, begin_partition, 8, 8);
FIELD(FerruleGraphCompiler, finish_partition, 16, 8);
FIELD(FerruleGraphCompiler, destroy_builder, 24, 8);
FIELD(FerruleGraphCompiler, extract, 32, 8);
SIZE(FerruleGraphCompiler, 40);

FIELD(FerruleGraphExecutor, struct_size, 0, 4);
FIELD(FerruleGraphExecutor, reserved, 4, 4);
FIELD(FerruleGraphExecutor, load, 8, 8);
SIZE(FerruleGraphExecutor, 16);

FIELD(FerruleBackend, struct_size, 0, 4);
FIELD(FerruleBackend, flags, 4, 4);
FIELD(FerruleBackend, state, 8, 8);
FIELD(FerruleBackend, device, 16, 8);
FIELD(FerruleBackend, execution, 24, 4);
FIELD(FerruleBackend, precision, 28, 4);
FIELD(FerruleBackend, priority, 32, 4);
FIELD(FerruleBackend, operator_count, 36, 4);
FIELD(FerruleBackend, operators, 40, 8);
FIELD(FerruleBackend, compiler, 48, 8);
FIELD(FerruleBackend, executor, 56, 8);
FIELD(FerruleBackend, extension, 64, 8);
FIELD(FerruleBackend, destroy, 72, 8);
SIZE(FerruleBackend, 80);

FIELD(FerruleSignature, struct_size, 0, 4);
FIELD(FerruleSignature, reserved, 4, 4);
FIELD(FerruleSignature, host_data, 8, 8);
FIELD(FerruleSignature, add_input, 16, 8);
FIELD(FerruleSignature, add_output, 24, 8);
SIZE(FerruleSignature, 32);

FIELD(FerruleFileReader, struct_size, 0, 4);
FIELD(FerruleFileReader, payload_version, 4, 4);
FIELD(FerruleFileReader, read, 8, 8);
SIZE(FerruleFileReader, 16);

FIELD(FerruleDelegateSink, struct_size, 0, 4);
FIELD(FerruleDelegateSink, reserved, 4, 4);
FIELD(FerruleDelegateSink, host_data, 8, 8);
FIELD(FerruleDelegateSink, set_payload, 16, 8);
FIELD(FerruleDelegateSink, add_named_data, 24, 8);
FIELD(FerruleDelegateSink, add_compile_spec, 32, 8);
SIZE(FerruleDelegateSink, 40);

FIELD(FerruleDelegate, struct_size, 0, 4);
FIELD(FerruleDelegate, reserved, 4, 4);
FIELD(FerruleDelegate, id, 8, 8);
FIELD(FerruleDelegate, options, 16, 8);
FIELD(FerruleDelegate, write, 24, 8);
SIZE(FerruleDelegate, 32);

FIELD(FerruleOption, struct_size, 0, 4);
FIELD(FerruleOption, stage, 4, 4);
FIELD(FerruleOption, key, 8, 8);
FIELD(FerruleOption, default_value, 16, 8);
FIELD(FerruleOption, help, 24, 8);
SIZE(FerruleOption, 32);

FIELD(FerrulePlugin, struct_size, 0, 4);
FIELD(FerrulePlugin, abi_major, 4, 4);
FIELD(FerrulePlugin, abi_minor, 8, 4);
FIELD(FerrulePlugin, opset, 12, 4);
FIELD(FerrulePlugin, name, 16, 8);
FIELD(FerrulePlugin, version, 24, 8);
FIELD(FerrulePlugin, create, 32, 8);
FIELD(FerrulePlugin, option_count, 40, 8);
FIELD(FerrulePlugin, options, 48, 8);
FIELD(FerrulePlugin, flags, 56, 8);
SIZE(FerrulePlugin, 64);

VALUE(FERRULE_ABI_MAJOR, 1);
VALUE(FERRULE_MAX_RANK, 8);
VALUE(FERRULE_ALIGNMENT, 64);
VALUE(FERRULE_DLPACK_OTHER, 12);
VALUE(FERRULE_ONLY_WHEN_NAMED, 1);
VALUE(FERRULE_OK, 0);
VALUE(FERRULE_FAILED, 1);
VALUE(FERRULE_DECLINED, 2);
VALUE(FERRULE_INCOMPATIBLE, 3);
VALUE(FERRULE_BOOL, 1);
VALUE(FERRULE_UINT8, 2);
VALUE(FERRULE_INT8, 3);
VALUE(FERRULE_INT16, 4);
VALUE(FERRULE_INT32, 5);
VALUE(FERRULE_INT64, 6);
VALUE(FERRULE_FLOAT16, 7);
VALUE(FERRULE_BFLOAT16, 8);
VALUE(FERRULE_FLOAT32, 9);
VALUE(FERRULE_FLOAT64, 10);
VALUE(FERRULE_ARGUMENT_NONE, 0);
VALUE(FERRULE_ARGUMENT_BOOL, 1);
VALUE(FERRULE_ARGUMENT_INT, 2);
VALUE(FERRULE_ARGUMENT_FLOAT, 3);
VALUE(FERRULE_ARGUMENT_STRING, 4);
VALUE(FERRULE_ARGUMENT_DTYPE, 5);
VALUE(FERRULE_ARGUMENT_INTS, 6);
VALUE(FERRULE_ARGUMENT_FLOATS, 7);
VALUE(FERRULE_ARGUMENT_TENSOR, 8);
VALUE(FERRULE_ARGUMENT_TENSORS, 9);
VALUE(FERRULE_LOG_DEBUG, 0);
VALUE(FERRULE_LOG_INFO, 1);
VALUE(FERRULE_LOG_WARNING, 2);
VALUE(FERRULE_EXECUTES_NATIVELY, 0);
VALUE(FERRULE_EXECUTES_EMULATED, 1);
VALUE(FERRULE_EXECUTES_ELSEWHERE, 2);
VALUE(FERRULE_FORGETS_RELEASED_CONSTANTS, 8);
VALUE(FERRULE_PROPAGATES_NAN, 1);
VALUE(FERRULE_TAKES_PLAIN_BUFFERS, 2);
VALUE(FERRULE_EXPLAINS_DTYPES, 4);
VALUE(FERRULE_OPTION_COMPILE_TIME, 0);
VALUE(FERRULE_OPTION_LOAD_TIME, 1);
/* NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression) */
