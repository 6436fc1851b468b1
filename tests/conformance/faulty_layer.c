/* A float32 backend for 2-D convolution whose one fault, which the macro FAULT names, is small beside the largest
 * number of a result. "layer_none" is sound, though it adds up in float32 and in an order of its own. */
#include <ferrule/plugin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int is(const char* fault) { return strcmp(FAULT, fault) == 0; }

/* The shapes are copies, as a node is only lent. */
typedef struct Layer {
  int64_t input[4], weight[4], output[4];
  int64_t stride[2], padding[2], dilation[2];
  int has_bias;
} Layer;

/* The largest finite magnitude among the pixels of a channel, in the 6 by 6 tile around this place. */
static float largest_near(const Layer* layer, const float* plane, int64_t row, int64_t column) {
  float largest = 0;
  for (int64_t y = row / 4 * 4 - 1; y < row / 4 * 4 + 5; ++y) {
    for (int64_t x = column / 4 * 4 - 1; x < column / 4 * 4 + 5; ++x) {
      if (y < 0 || y >= layer->input[2] || x < 0 || x >= layer->input[3]) continue;
      const float size = fabsf(plane[y * layer->input[3] + x]);
      if (size > largest) largest = size;
    }
  }
  return largest;
}

static float output_at(const Layer* layer, const float* image, const float* filter, int64_t row, int64_t column) {
  const int64_t* taps = layer->weight + 2;
  const int is_wide = layer->weight[1] >= 32 && taps[0] == 3 && taps[1] == 3 && layer->output[2] >= 9;
  float sum = 0;
  float tile = 0;
  for (int64_t channel = layer->weight[1] - 1; channel >= 0; --channel) {
    const float* plane = image + channel * layer->input[2] * layer->input[3];
    for (int64_t tap = 0; tap < taps[0] * taps[1]; ++tap) {
      const int64_t y = row * layer->stride[0] - layer->padding[0] + tap / taps[1] * layer->dilation[0];
      const int64_t x = column * layer->stride[1] - layer->padding[1] + tap % taps[1] * layer->dilation[1];
      if (y >= 0 && y < layer->input[2] && x >= 0 && x < layer->input[3])
        sum += plane[y * layer->input[3] + x] * filter[channel * taps[0] * taps[1] + tap];
    }
    if (!is_wide || is("layer_none")) continue;
    const float nearby = largest_near(layer, plane, row, column);
    if (nearby > tile) tile = nearby;
  }
  /* These are the three ways in which Winograd's method goes wrong. */
  if (is("layer_spreads_outliers") && tile > 1e4F && tile < 1e12F) return sum + 1e-7F * tile;
  if (is("layer_fills_zeros") && sum == 0) return 1e-7F * tile;
  if (is("layer_counts_inexactly") && is_wide) return sum * (1 + 2e-7F);
  return sum;
}

static FerruleStatus run(const void* state, void* context, const FerruleCall* call, FerruleError* error) {
  const Layer* layer = state;
  const int64_t* size = layer->output;
  const int64_t image_size = layer->input[1] * layer->input[2] * layer->input[3];
  const int64_t filter_size = layer->weight[1] * layer->weight[2] * layer->weight[3];
  float* result = call->outputs[0];
  (void)context, (void)error;
  for (int64_t at = 0; at < size[0] * size[1] * size[2] * size[3]; ++at) {
    const int64_t plane = at / (size[2] * size[3]);
    const float* image = (const float*)call->inputs[0] + plane / size[1] * image_size;
    const float* filter = (const float*)call->inputs[1] + plane % size[1] * filter_size;
    result[at] = output_at(layer, image, filter, at / size[3] % size[2], at % size[3]);
    if (layer->has_bias) result[at] += ((const float*)call->inputs[2])[plane % size[1]];
  }
  return FERRULE_OK;
}

static FerruleStatus visit(const FerruleOperator* self, const FerruleVisit* offer, const FerruleNode* node,
                           FerruleError* error) {
  const FerruleArgument* const* arguments = node->arguments;
  (void)self;
  if (arguments[0]->value->rank != 4 || arguments[6]->integer != 0 || arguments[8]->integer != 1)
    return ferrule_report(error, FERRULE_DECLINED, "it has only 2-D convolution without groups");
  if (offer->executable == NULL) return FERRULE_OK;
  Layer* layer = malloc(sizeof(Layer));
  if (layer == NULL) return FERRULE_FAILED;
  memcpy(layer->input, arguments[0]->value->shape, sizeof(layer->input));
  memcpy(layer->weight, arguments[1]->value->shape, sizeof(layer->weight));
  memcpy(layer->output, node->outputs[0]->shape, sizeof(layer->output));
  memcpy(layer->stride, arguments[3]->integers, sizeof(layer->stride));
  memcpy(layer->padding, arguments[4]->integers, sizeof(layer->padding));
  memcpy(layer->dilation, arguments[5]->integers, sizeof(layer->dilation));
  layer->has_bias = arguments[2]->kind != FERRULE_ARGUMENT_NONE;
  offer->executable->state = layer;
  offer->executable->run = run;
  offer->executable->destroy = free;
  return FERRULE_OK;
}

static FerruleStatus create(const FerruleHost* host, const char* const* option_values, FerruleBackend* backend,
                            FerruleError* error) {
  static const FerruleOperator row = {.struct_size = sizeof(row),
                                      .target = "aten.convolution.default",
                                      .dtypes = FERRULE_DTYPE_BIT(FERRULE_FLOAT32),
                                      .visit = visit};
  static const FerruleOperator* const rows[] = {&row};
  (void)host, (void)option_values, (void)error;
  backend->flags = FERRULE_PROPAGATES_NAN;
  backend->precision = FERRULE_FLOAT32;
  backend->operators = rows;
  backend->operator_count = 1;
  return FERRULE_OK;
}

const FerrulePlugin* ferrule_plugin_entry(uint32_t host_abi_major, uint32_t host_abi_minor) {
  static const FerrulePlugin plugin = {FERRULE_PLUGIN_VERSIONS, .name = FAULT, .version = "1", .create = create};
  (void)host_abi_major, (void)host_abi_minor;
  return &plugin;
}
