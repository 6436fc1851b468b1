// What every kernel starts with. A kernel defines `work`, and a uniform block at PARAMETERS, whose fields stand in the
// order in which its visitor adds them. No kernel uses subgroups, so their size does not matter.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require

// SignedZeroInfNanPreserve for 32 bits. Without it a compiler may assume that there are no infinities and NaNs.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);

const int LANES = 128;  // the most that every device allows in a workgroup
layout(local_size_x = LANES) in;

#define PARAMETERS layout(std140, binding = 8) uniform Parameters

layout(push_constant) uniform Launch {
  int group_count;
  uint debug_handle;
  uint position;
  int two;  // a number that no compiler knows
};

const uint INDEX_OUT_OF_RANGE = 1;
const uint DIVIDED_BY_ZERO = 2;
const uint LOOP_CUT_SHORT = 3;

layout(std430, binding = 7) buffer Failure {
  uint failure_kind;
  uint failure_handle;
  int64_t failure_index;
  int failure_size;
  uint failure_position;
};

// Keeps the first failure. Kernels that may run at the same time each have a `Failure` of their own.
void fail(uint kind, int64_t index, int size) {
  if (atomicCompSwap(failure_kind, 0u, kind) != 0u) return;
  failure_handle = debug_handle;
  failure_index = index;
  failure_size = size;
  failure_position = position;
}

bool is_in_range(int64_t index, int size) {
  if (index >= 0l && index < int64_t(size)) return true;
  fail(INDEX_OUT_OF_RANGE, index, size);
  return false;
}

layout(constant_id = 7) const bool CHECKS_LOOPS = false;

void work(int group, int lane);

void main() {
  // A device limits each side of the grid, so the groups are numbered row by row.
  const int group = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
  if (group >= group_count) return;
  work(group, int(gl_LocalInvocationID.x));
  if (CHECKS_LOOPS) {
    // After 65,535 turns of all its loops together, lavapipe silently ends each loop after one.
    int turns = 0;
    while (turns < two) ++turns;
    if (turns != two) fail(LOOP_CUT_SHORT, 0l, 0);
  }
}

#include "operands.glsl"
