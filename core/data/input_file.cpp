#include "core/data/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

[[noreturn]] void fail_to_read() { fail("cannot read: {}", std::generic_category().message(errno)); }

InputFile::Status::Time time_of(const timespec& time) {
  return InputFile::Status::Time(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot open: {}", std::generic_category().message(errno));
  struct stat status{};
  if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) return;
  close(descriptor_);
  fail("{}", S_ISDIR(status.st_mode) ? "is a folder, not a file" : "is not an ordinary file");
}

InputFile::~InputFile() { close(descriptor_); }

InputFile::Status InputFile::status() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_to_read();
#ifdef __APPLE__
  return {static_cast<size_t>(status.st_size), time_of(status.st_mtimespec), time_of(status.st_ctimespec)};
#else
  return {static_cast<size_t>(status.st_size), time_of(status.st_mtim), time_of(status.st_ctim)};
#endif
}

bool InputFile::read(size_t offset, std::span<std::byte> bytes) const {
  constexpr size_t kLargestRead = size_t{1} << 30U;
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor_, &bytes[done], std::min(bytes.size() - done, kLargestRead),
                                static_cast<off_t>(offset + done));
    if (count == 0) return false;
    if (count < 0 && errno != EINTR) fail_to_read();
    if (count > 0) done += static_cast<size_t>(count);
  }
  return true;
}

}  // namespace ferrule::core
