/* A negation backend whose structs are laid out as another version of the ABI would have them. The macro VARIANT is
 * "shorter", "longer", "wrong_major" or "refusing". */
#include <ferrule/plugin.h>
#include <stdlib.h>
#include <string.h>

static int is(const char* variant) { return strcmp(VARIANT, variant) == 0; }

/* Room for a struct and fields that this host has never heard of. */
typedef union Room {
  FerrulePlugin plugin;
  FerruleOperator row;
  unsigned char bytes[256];
} Room;

/* Copies the struct, with junk behind its end that must not be read as a field. */
static void lay_out(Room* room, const void* fields, size_t size, size_t shorter_size) {
  const uint32_t claimed = (uint32_t)(is("shorter") ? shorter_size : size + 40);
  memset(room, 0xAB, sizeof(*room));
  memcpy(room, fields, is("shorter") ? shorter_size : size);
  memcpy(room, &claimed, sizeof(claimed));
}

static FerruleStatus run(const void* state, void* context, const FerruleCall* call, FerruleError* error) {
  const float* x = call->inputs[0];
  float* result = call->outputs[0];
  (void)context, (void)error;
  for (int64_t at = 0; at < *(const int64_t*)state; ++at) result[at] = -x[at];
  return FERRULE_OK;
}

static FerruleStatus visit(const FerruleOperator* self, const FerruleVisit* offer, const FerruleNode* node,
                           FerruleError* error) {
  /* A newer plugin looks for its newer fields, and does without them. */
  typedef struct NewerNode {
    uint32_t struct_size;
    unsigned char known[sizeof(FerruleNode) - sizeof(uint32_t)];
    uint64_t newer;
  } NewerNode;
  (void)self;
  if (FERRULE_HAS_FIELD(NewerNode, (const NewerNode*)node, newer) || !FERRULE_HAS_FIELD(FerruleNode, node, outputs))
    return ferrule_report(error, FERRULE_FAILED, "the node has the wrong size");
  if (offer->executable == NULL) return FERRULE_OK;
  int64_t* count = malloc(sizeof(int64_t));
  if (count == NULL) return FERRULE_FAILED;
  *count = node->outputs[0]->element_count;
  offer->executable->state = count;
  offer->executable->run = run;
  offer->executable->destroy = free;
  return FERRULE_OK;
}

static FerruleStatus create(const FerruleHost* host, const char* const* option_values, FerruleBackend* backend,
                            FerruleError* error) {
  static Room room;
  static const FerruleOperator* const rows[] = {&room.row};
  const FerruleOperator row = {
      .target = "aten.neg.default", .dtypes = FERRULE_DTYPE_BIT(FERRULE_FLOAT32), .visit = visit};
  (void)host, (void)option_values, (void)error;
  lay_out(&room, &row, sizeof(row), offsetof(FerruleOperator, plugin_data));
  backend->operators = rows;
  backend->operator_count = 1;
  return FERRULE_OK;
}

const FerrulePlugin* ferrule_plugin_entry(uint32_t host_abi_major, uint32_t host_abi_minor) {
  static Room room;
  FerrulePlugin plugin = {FERRULE_PLUGIN_VERSIONS, .name = VARIANT, .version = "1", .create = create};
  if (is("longer")) plugin.abi_minor = host_abi_minor + 7, plugin.opset += 7;
  if (is("wrong_major")) plugin.abi_major = host_abi_major + 1;
  lay_out(&room, &plugin, sizeof(plugin), offsetof(FerrulePlugin, option_count));
  return is("refusing") ? NULL : &room.plugin;
}
