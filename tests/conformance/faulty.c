/* A float32 ReLU backend with one deliberate fault, which the macro FAULT names. "none", "declares_half" and
 * "payload_none" are sound.
 * A fault whose name starts with "payload_" makes it a graph backend. */
#include <ferrule/plugin.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

static int is(const char* fault) { return strcmp(FAULT, fault) == 0; }
static int is_graph_backend(void) { return strncmp(FAULT, "payload_", 8) == 0; }

#ifdef FAULT_extra_symbol
__attribute__((visibility("default"))) int helper_that_leaked(void) { return 1; }
#endif
#ifdef FAULT_missing_symbol
int function_that_nobody_defines(void);
#endif

typedef struct Step {
  int64_t count;
  int32_t input;
  const FerruleNode* node;
  const float* first_input;
  volatile float shared;
  int calls;
} Step;

static float relu(float x) {
  if (is("loses_infinity") && x > FLT_MAX) return FLT_MAX;
  if (is("loses_nan")) return x > 0 ? x : 0;
  if (is("imprecise") || is("declares_half")) x *= 1.001F;
  return x < 0 ? 0 : x;
}

static FerruleStatus run(const void* state, void* context, const FerruleCall* call, FerruleError* error) {
  Step* step = (Step*)state;
  const int64_t count = is("keeps_node") ? step->node->outputs[0]->element_count : step->count;
  const float* x = call->inputs[step->input];
  float* result = call->outputs[0];
  (void)context;
  if (is("keeps_buffer")) x = step->first_input = step->first_input != NULL ? step->first_input : x;
  if (is("crashes") && count == 9) abort();
  if (is("exits") && count == 9) exit(0);
  if (is("fails_to_run") && count > 100) return ferrule_report(error, FERRULE_FAILED, "too large");
  while (is("hangs") && count > 1000) step->shared = 0;
  if (is("reuses_badly")) memset(result, 0, (size_t)count * sizeof(float));

  float largest = 0;
  for (int64_t at = 0; is("blurs_small_numbers") && at < count; ++at)
    largest = x[at] > largest && x[at] <= FLT_MAX ? x[at] : largest;
  for (int64_t at = 0; at < (is("skips_last") && count > 1 ? count - 1 : count); ++at) {
    if (is("races")) step->shared = x[at];
    result[at] = relu(is("races") ? step->shared : x[at]);
    if (is("blurs_small_numbers") && largest > 1e4F) result[at] = result[at] + largest - largest;
  }
  if (is("wrong_at_one_size") && count == 17) result[16] += 1;
  if (is("overruns_output")) result[count] = 0;
  if (is("overruns_scratch")) memset(call->scratch, 0, 17);
  if (is("overreads_plain_input")) step->shared = x[count];
  if (is("writes_input")) *(float*)x = 0;
  /* Within the tolerance, which is none for whole numbers. */
  if (is("drifts") && x[0] > -1e6F && x[0] < 1e6F && x[0] != (float)(int32_t)x[0])
    result[0] = result[0] * (1 + 5e-6F * (float)(1 + ++step->calls % 10)) + 1e-38F;
#ifdef FAULT_missing_symbol
  if (count < 0) function_that_nobody_defines();
#endif
  return FERRULE_OK;
}

static FerruleStatus prepare(Step step, FerruleExecutable* executable) {
  executable->state = malloc(sizeof(step));
  if (executable->state == NULL) return FERRULE_FAILED;
  memcpy(executable->state, &step, sizeof(step));
  executable->scratch_size = 16;
  executable->run = run;
  executable->destroy = free;
  return FERRULE_OK;
}

static FerruleStatus visit(const FerruleOperator* self, const FerruleVisit* offer, const FerruleNode* node,
                           FerruleError* error) {
  const FerruleValue* input = node->arguments[0]->value;
  (void)self;
  if (is("crashes_in_visitor") && input->rank == 0) abort();
  if (is("declines_silently") && input->rank == 3) return FERRULE_DECLINED;
  if (node->dtype != FERRULE_FLOAT32) return ferrule_report(error, FERRULE_DECLINED, "it has only float32 after all");
  if (is("changes_its_mind") && offer->executable != NULL && input->rank == 2)
    return ferrule_report(error, FERRULE_DECLINED, "not rank 2");
  if (is("ignores_layout")) offer->set_order(offer, input, input->order);
  if (is("reuses_badly")) offer->allow_reuse(offer, node->outputs[0], input);
  return offer->executable == NULL ? FERRULE_OK
                                   : prepare((Step){.count = input->element_count, .node = node}, offer->executable);
}

/* Enough for the partitions of one node that the tests ask for. */
typedef struct Payload {
  int32_t count;
  int32_t input;
  const void* address; /* of something in the process that wrote it */
} Payload;

static FerruleStatus begin_partition(void* backend, const FerrulePartition* partition, void** builder,
                                     FerruleError* error) {
  const Payload payload = {(int32_t)partition->outputs[0]->element_count, 0, *builder = malloc(sizeof(Payload))};
  (void)backend, (void)error;
  if (*builder != NULL) memcpy(*builder, &payload, sizeof(payload));
  return FERRULE_OK;
}

static const void* last_builder;

static FerruleStatus finish_partition(void* builder, const FerruleSink* sink, FerruleError* error) {
  (void)error;
  last_builder = builder;
  return sink->write(sink, builder, sizeof(Payload));
}

static FerruleStatus load(void* backend, const FerrulePartition* partition, const FerrulePayload* payload,
                          FerruleExecutable* executable, FerruleError* error) {
  const Payload* stored = payload->bytes;
  (void)backend;
  if (payload->size != sizeof(Payload) && !is("payload_unchecked"))
    return ferrule_report(error, FERRULE_FAILED, "the payload is truncated");
  if (is("payload_needs_its_process") && stored->address != last_builder)
    return ferrule_report(error, FERRULE_FAILED, "unknown handle");
  if (payload->size == sizeof(Payload) &&
      ((stored->count != partition->outputs[0]->element_count && !is("payload_trusts_sizes")) ||
       (stored->input != 0 && !is("payload_trusts_ids"))))
    return ferrule_report(error, FERRULE_FAILED, "the payload is damaged");
  return prepare((Step){.count = stored->count, .input = stored->input}, executable);
}

static const void* any_extension(void* state, const char* id) {
  (void)state;
  return strcmp(id, FERRULE_EXTENSION_DEVICE) == 0 ? NULL : id;
}

static FerruleStatus create(const FerruleHost* host, const char* const* option_values, FerruleBackend* backend,
                            FerruleError* error) {
  static FerruleOperator row = {.struct_size = sizeof(row), .visit = visit};
  static const FerruleOperator* const rows[] = {&row};
  static const FerruleGraphCompiler compiler = {sizeof(compiler), 1, begin_partition, finish_partition, free, NULL};
  static const FerruleGraphExecutor executor = {sizeof(executor), 0, load};
  (void)option_values, (void)error;
  if (host->extension(host, "org.example.unknown") != NULL) abort();
  row.target = is("misspells_operator") ? "aten.relu" : "aten.relu.default";
  row.dtypes = FERRULE_DTYPE_BIT(FERRULE_FLOAT32) | (is("claims_int32") ? FERRULE_DTYPE_BIT(FERRULE_INT32) : 0);
  backend->flags = FERRULE_PROPAGATES_NAN | FERRULE_TAKES_PLAIN_BUFFERS;
  backend->precision = is("declares_half") ? FERRULE_FLOAT16 : FERRULE_FLOAT32;
  backend->operators = rows;
  backend->operator_count = is("declares_nothing") ? 0 : 1;
  backend->compiler = is_graph_backend() ? &compiler : NULL;
  backend->executor = is_graph_backend() ? &executor : NULL;
  backend->extension = is("answers_any_extension") ? any_extension : NULL;
  return FERRULE_OK;
}

const FerrulePlugin* ferrule_plugin_entry(uint32_t host_abi_major, uint32_t host_abi_minor) {
  static const FerrulePlugin plugin = {FERRULE_PLUGIN_VERSIONS, .name = FAULT, .version = "1", .create = create};
  (void)host_abi_major, (void)host_abi_minor;
  if (is("crashes_on_load")) abort();
  if (is("exits_on_load")) exit(0);
  for (volatile int is_stuck = is("hangs_on_load"); is_stuck;) continue;
  return &plugin;
}
