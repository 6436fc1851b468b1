// The bytes of a .pte and of the .ptd files beside it. All that it hands out is a copy, as those files have no
// checksums by which a later change could be noticed.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/data/check.hpp"
#include "core/data/tensor.hpp"
#include "ferrule/dim_order.hpp"
#include "pte_generated.h"

namespace ferrule::core::pte {

inline void check_file(bool holds, std::string_view otherwise) { check(holds, "the .pte is damaged: {}", otherwise); }

template <class Table>
const Table& present(const Table* field) {
  if (field == nullptr) fail("the .pte is damaged: a field is missing");
  return *field;
}

/// The verifier checks no index.
template <class List>
auto item_of(const List* list, int64_t index) {
  check_file(index >= 0 && index < present(list).size(), "an index is out of range");
  return list->Get(static_cast<uint32_t>(index));
}

/// A list that is missing is empty.
template <class Item, class List>
std::vector<Item> items_of(const List* list) {
  std::vector<Item> items;
  if (list == nullptr) return items;
  // The verifier does not check the alignment of wide numbers.
  if constexpr (!std::is_pointer_v<Item>) {
    check_file(reinterpret_cast<uintptr_t>(list->Data()) % alignof(decltype(list->Get(0))) == 0 || list->size() == 0,
               "a list is not aligned");
  }
  items.assign(list->begin(), list->end());
  return items;
}

DType dtype_of_code(int64_t code);

/// A tensor that starts at the first of these bytes, and lies in that order.
Tensor copy_tensor(const Buffer& bytes, const TensorType& type, const DimOrder& order);

class Container {
 public:
  /// Without a path, there are no .ptd files.
  Container(const Buffer& file, std::filesystem::path path);

  const wire::Program& program() const { return *wire::GetProgram(program_.data()); }

  /// Of a constant, or the first value of a state.
  Tensor contents_of(const wire::Tensor& record, const TensorType& type, const DimOrder& order);
  Tensor named_tensor(const std::string& key, const TensorType& type, const DimOrder& order);
  Buffer payload_of(const wire::Delegate& delegate) const;

 private:
  Buffer segment(int64_t index) const;
  Buffer inline_bytes(const wire::Bytes& bytes) const;
  void open_data_files();
  void open_data_file(const std::filesystem::path& path);

  std::filesystem::path path_;
  Buffer program_;
  Buffer segments_;
  /// Several files may have a key. That is an error only if they differ, and the key is used.
  std::multimap<std::string, Buffer> named_;
  bool has_opened_data_files_ = false;
};

}  // namespace ferrule::core::pte
