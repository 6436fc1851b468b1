#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <string>

#include "ferrule/error.hpp"

#define EXPECT_REFUSAL(statement, words) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<ferrule::Error>(testing::HasSubstr(words)))

namespace ferrule::test {

/// A file name that is this process's own. The file is removed at the end.
class TemporaryFile {
 public:
  TemporaryFile() = default;
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path.c_str()); }

  const std::filesystem::path path = testing::TempDir() + "ferrule_test_" + std::to_string(getpid());
};

}  // namespace ferrule::test
