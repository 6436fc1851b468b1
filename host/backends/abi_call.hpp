// The host's side of a call into a plugin.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string>

#include "ferrule/error.hpp"
#include "ferrule/plugin.h"

namespace ferrule::host {

/// Room for a plugin's message.
class ErrorSlot {
 public:
  ErrorSlot() { text_.front() = '\0'; }
  ErrorSlot(const ErrorSlot&) = delete;
  ErrorSlot& operator=(const ErrorSlot&) = delete;
  ~ErrorSlot() = default;

  FerruleError* abi() { return &abi_; }

  bool has_message() const { return text_.front() != '\0'; }
  std::string message() {
    text_.back() = '\0';
    return has_message() ? text_.data() : "the plugin gave no reason";
  }

  std::optional<uint32_t> debug_handle() const {
    return abi_.has_debug_handle != 0 ? std::optional(abi_.debug_handle) : std::nullopt;
  }

  void throw_unless_ok(FerruleStatus status) {
    if (status == FERRULE_OK) return;
    if (abi_.has_debug_handle != 0) throw NodeError(message(), abi_.debug_handle);
    throw Error(message());
  }

 private:
  std::array<char, 1024> text_;
  FerruleError abi_{sizeof(abi_), sizeof(text_), text_.data(), 0, 0};
};

/// A copy of a plugin's struct at the host's size: fields that the plugin is too old to have are zero, and those that
/// the host is too old to know are left out.
template <class Struct>
Struct read_struct(const Struct& theirs) {
  Struct ours{};
  std::memcpy(&ours, &theirs, std::min<size_t>(theirs.struct_size, sizeof(ours)));
  return ours;
}

inline std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

}  // namespace ferrule::host
