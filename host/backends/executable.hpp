#pragma once

#include "ferrule/plugin.h"

namespace ferrule::host {

/// Owns what a plugin prepared or loaded.
class Executable {
 public:
  Executable() { abi_.struct_size = sizeof(abi_); }
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable() {
    if (abi_.destroy != nullptr) abi_.destroy(abi_.state);
  }

  FerruleExecutable& abi() { return abi_; }
  const FerruleExecutable& abi() const { return abi_; }

 private:
  FerruleExecutable abi_{};
};

}  // namespace ferrule::host
