#include <gtest/gtest.h>

#include "fuzz/seeds.hpp"
#include "fuzz/targets.hpp"

namespace ferrule::fuzz {
namespace {

/// regressions/TARGET/ holds an input for each kind of fault that the fuzzer has found.
TEST(Fuzzing, WhatOnceCrashedIsRunOrRefusedInWords) {
  size_t count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FIXTURES "/../fuzz/regressions")) {
    if (entry.is_directory()) continue;
    const Target target = targets().at(entry.path().parent_path().filename().string());
    EXPECT_NO_THROW(accepts(target, core::Buffer::map(entry).text())) << entry;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Fuzzing, EachTargetHasSeedsThatGoAllTheWay) {
  for (const auto& [name, target] : targets())
    EXPECT_TRUE(std::ranges::any_of(seeds_of(name), [&](const std::string& seed) { return accepts(target, seed); }))
        << name;
}

}  // namespace
}  // namespace ferrule::fuzz
