#pragma once

#include <hwy/targets.h>

#include <cstdint>

namespace ferrule::test {

/// Keeps Highway to one instruction set, or with 0 to none.
inline void hold_to(int64_t target) {
  hwy::SetSupportedTargetsForTest(target);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

/// Calls `body(target)` with Highway held to each that the kernels have for this CPU.
template <class Body>
void on_each_instruction_set(const Body& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SSSE3) continue;
    hold_to(target);
    body(target);
  }
  hold_to(0);
}

}  // namespace ferrule::test
