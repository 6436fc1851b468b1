#pragma once

#include <rapidcheck/gtest.h>

namespace ferrule::test {

/// Draws from the whole range even in a property's first cases, which RapidCheck would keep small.
inline size_t below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit)); }

}  // namespace ferrule::test
