/* A whole backend in C99: ReLU, addition and matrix products in float32.
 *
 *   cc -std=c99 -shared -fPIC -fvisibility=hidden -I PREFIX/include example.c -o libferrule_example.so
 *   ferrule conformance ./libferrule_example.so
 */
#include <ferrule/plugin.h>
#include <stdlib.h>

/* What a step remembers. The node itself is gone once its visitor returns. */
typedef struct Sizes {
  int64_t count; /* of the result's elements */
  int64_t depth;
  int64_t columns;
} Sizes;

typedef FerruleStatus Run(const void* state, void* context, const FerruleCall* call, FerruleError* error);

/* ---- The executor. A call has one input for each tensor argument, in C order unless the visitor says otherwise. */

static FerruleStatus run_relu(const void* state, void* context, const FerruleCall* call, FerruleError* error) {
  const Sizes* sizes = state;
  const float* x = call->inputs[0];
  float* result = call->outputs[0];
  (void)context, (void)error;
  for (int64_t at = 0; at < sizes->count; ++at) result[at] = x[at] < 0 ? 0 : x[at];
  return FERRULE_OK;
}

static FerruleStatus run_add(const void* state, void* context, const FerruleCall* call, FerruleError* error) {
  const Sizes* sizes = state;
  const float* x = call->inputs[0];
  const float* y = call->inputs[1];
  float* result = call->outputs[0];
  (void)context, (void)error;
  for (int64_t at = 0; at < sizes->count; ++at) result[at] = x[at] + y[at];
  return FERRULE_OK;
}

static FerruleStatus run_mm(const void* state, void* context, const FerruleCall* call, FerruleError* error) {
  const Sizes* sizes = state;
  const float* x = call->inputs[0];
  const float* y = call->inputs[1];
  float* result = call->outputs[0];
  (void)context, (void)error;
  for (int64_t at = 0; at < sizes->count; ++at) {
    const int64_t row = at / sizes->columns;
    const int64_t column = at % sizes->columns;
    float sum = 0;
    for (int64_t k = 0; k < sizes->depth; ++k) sum += x[row * sizes->depth + k] * y[k * sizes->columns + column];
    result[at] = sum;
  }
  return FERRULE_OK;
}

/* ---- The node visitors. Each is called first as a dry run, and again if the node is placed here. */

static FerruleStatus take(const FerruleVisit* visit, Run* run, Sizes sizes, FerruleError* error) {
  if (visit->executable == NULL) return FERRULE_OK; /* a dry run */
  Sizes* state = malloc(sizeof(Sizes));
  if (state == NULL) return ferrule_report(error, FERRULE_FAILED, "out of memory");
  *state = sizes;
  visit->executable->state = state;
  visit->executable->run = run;
  visit->executable->destroy = free;
  return FERRULE_OK;
}

static FerruleStatus visit_relu(const FerruleOperator* self, const FerruleVisit* visit, const FerruleNode* node,
                                FerruleError* error) {
  (void)self;
  visit->allow_reuse(visit, node->outputs[0], node->arguments[0]->value);
  return take(visit, run_relu, (Sizes){.count = node->outputs[0]->element_count}, error);
}

static FerruleStatus visit_add(const FerruleOperator* self, const FerruleVisit* visit, const FerruleNode* node,
                               FerruleError* error) {
  const int64_t count = node->outputs[0]->element_count;
  (void)self;
  if (node->arguments[0]->value->element_count != count || node->arguments[1]->value->element_count != count) {
    return ferrule_report(error, FERRULE_DECLINED, "it cannot broadcast");
  }
  return take(visit, run_add, (Sizes){.count = count}, error);
}

static FerruleStatus visit_mm(const FerruleOperator* self, const FerruleVisit* visit, const FerruleNode* node,
                              FerruleError* error) {
  const int64_t* right = node->arguments[1]->value->shape;
  (void)self;
  return take(visit, run_mm, (Sizes){node->outputs[0]->element_count, right[0], right[1]}, error);
}

/* ---- The capabilities */

#define FLOAT32_OPERATOR(name, visitor)                                   \
  (&(const FerruleOperator){.struct_size = sizeof(FerruleOperator),       \
                            .target = (name),                             \
                            .dtypes = FERRULE_DTYPE_BIT(FERRULE_FLOAT32), \
                            .visit = (visitor)})

static const FerruleOperator* const operators[] = {
    FLOAT32_OPERATOR("aten.relu.default", visit_relu),
    FLOAT32_OPERATOR("aten.add.Tensor", visit_add),
    FLOAT32_OPERATOR("aten.mm.default", visit_mm),
};

static FerruleStatus create(const FerruleHost* host, const char* const* option_values, FerruleBackend* backend,
                            FerruleError* error) {
  (void)host, (void)option_values, (void)error;
  backend->device = "CPU (plain C)";
  backend->flags = FERRULE_PROPAGATES_NAN;
  backend->operators = operators;
  backend->operator_count = sizeof(operators) / sizeof(operators[0]);
  return FERRULE_OK;
}

const FerrulePlugin* ferrule_plugin_entry(uint32_t host_abi_major, uint32_t host_abi_minor) {
  static const FerrulePlugin plugin = {FERRULE_PLUGIN_VERSIONS, .name = "example", .version = "1.0", .create = create};
  (void)host_abi_major, (void)host_abi_minor;
  return &plugin;
}
