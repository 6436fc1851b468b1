// The insides of the public classes.
#pragma once

#include <memory>
#include <utility>

#include "core/data/tensor.hpp"
#include "ferrule/ferrule.hpp"
#include "host/backends/options.hpp"
#include "host/backends/registry.hpp"
#include "host/program/program.hpp"

namespace ferrule {

struct Tensor::Impl {
  core::TensorType type;
  std::byte* data;
  std::optional<core::Buffer> owner;  ///< none if borrowed
};

struct Options::Impl : host::Options {};
struct Registry::Impl : host::Registry {
  using host::Registry::Registry;
};

struct Program::Impl : host::Program {
  using host::Program::Program;

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::string signature;
};

struct Access {
  template <class Handle>
  static const auto& impl(const Handle& handle) {
    return handle.impl_;
  }

  /// The buffer must be on the heap.
  static Tensor make_tensor(core::Tensor tensor) {
    return Tensor(std::make_shared<Tensor::Impl>(
        Tensor::Impl{std::move(tensor.type), tensor.buffer.mutable_data(), tensor.buffer}));
  }

  /// Shares the elements, unless they are borrowed.
  static core::Tensor as_core(const Tensor& tensor) {
    const auto& [type, data, owner] = *tensor.impl_;
    return {type, owner ? *owner : core::Buffer::copy_of({data, type.byte_count()})};
  }

  static Program make_program(core::Model model, const Registry& registry, const Options& options);
};

/// `role` is "input" or "output".
void check_count(const char* role, const std::vector<TensorInfo>& expected, std::span<const Tensor> given);
void check_type(const char* role, const core::Value& expected, const core::TensorType& given);

}  // namespace ferrule
