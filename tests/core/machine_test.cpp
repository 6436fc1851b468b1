#include "core/data/machine.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <map>

namespace ferrule::core {
namespace {

ContainerLimits limits_with(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "ferrule_machine_" + std::to_string(getpid());
  for (const auto& [path, text] : files) {
    create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  const ContainerLimits limits = container_limits(root);
  remove_all(root);
  return limits;
}

TEST(ContainerLimits, TheTightestOfAGroupAndItsParentsCounts) {
  const ContainerLimits limits = limits_with({{"proc/self/cgroup", "0::/pods/one"},
                                              {"sys/fs/cgroup/pods/cpu.max", "150000 100000"},
                                              {"sys/fs/cgroup/pods/memory.max", "8000000"},
                                              {"sys/fs/cgroup/pods/one/cpu.max", "max 100000"},
                                              {"sys/fs/cgroup/pods/one/memory.max", "5000000"}});
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.memory, 5000000);
}

TEST(ContainerLimits, VersionOneMayShowTheOwnGroupAtTheTop) {
  const ContainerLimits limits = limits_with({{"proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc"},
                                              {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000"},
                                              {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                              {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(limits.cores, 3);
  EXPECT_EQ(limits.memory, 4096);
}

TEST(ContainerLimits, ThereMayBeNone) {
  for (const ContainerLimits limits : {limits_with({}), limits_with({{"proc/self/cgroup", "4:cpu:/\n0::/"},
                                                                     {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                                                                     {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
                                                                     {"sys/fs/cgroup/memory.max", "max"}})}) {
    EXPECT_TRUE(std::isinf(limits.cores));
    EXPECT_EQ(limits.memory, SIZE_MAX);
  }
}

}  // namespace
}  // namespace ferrule::core
