#include "host/conformance/driver/shrink.hpp"

#include <set>
#include <utility>

namespace ferrule::conformance {

void shrink(ChoiceList failing, const Attempt& attempt, const std::function<bool()>& may_go_on) {
  std::set<ChoiceList> tried{failing};
  const auto improves = [&](const ChoiceList& candidate) {
    if (!may_go_on() || !tried.insert(candidate).second) return false;
    std::optional<ChoiceList> used = attempt(candidate);
    if (used) failing = std::move(*used);
    return used.has_value();
  };
  for (ChoiceList before; before != failing && may_go_on();) {
    before = failing;
    for (size_t at = 0; at < failing.size(); ++at) {
      // Dropping the next few choices too keeps the rest in step when this one was a count of them.
      const int64_t current = failing[at];
      for (const auto& [lower, dropped] : {std::pair<int64_t, size_t>{0, 0},
                                           {1, 0},
                                           {current / 2, 0},
                                           {current - 1, 0},
                                           {current - 1, 1},
                                           {current - 1, 2}}) {
        if (lower < 0 || lower >= current || at + dropped >= failing.size()) continue;
        ChoiceList candidate = failing;
        candidate[at] = lower;
        const auto next = candidate.begin() + static_cast<ptrdiff_t>(at) + 1;
        candidate.erase(next, next + static_cast<ptrdiff_t>(dropped));
        if (improves(candidate)) break;
      }
    }
  }
}

}  // namespace ferrule::conformance
