// Reads the tables that all kinds of graph in a .frl have in common. The FlatBuffer must have been verified.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "core/data/check.hpp"
#include "core/generic/flow.hpp"
#include "program_generated.h"

namespace ferrule::core {

inline constexpr std::string_view kDamaged = "the program file is damaged";

class Reader {
 public:
  /// Checks the segments, which start after `table_end`.
  Reader(const frl::Program& program, const Buffer& file, size_t table_end, const OperatorTable& custom_operators);

  const Buffer& segment(int32_t index) const;
  std::string text_of(const flatbuffers::String* text);
  const Operator& operator_of(const flatbuffers::String* target);
  Argument read(const frl::Argument& argument);
  Value read(const frl::Value& stored);
  /// The value must be a constant.
  Tensor read_weight(const frl::Value& stored);
  Origins read(const flatbuffers::Vector<flatbuffers::Offset<frl::Origin>>& stored);
  /// The list may be absent.
  std::vector<Check> read_checks(const flatbuffers::Vector<flatbuffers::Offset<frl::Check>>* stored);

  /// `To`, or by default the type that a list stores. A list of structs is declared with pointers.
  template <class To, class From>
  using Item = std::conditional_t<std::is_void_v<To>, std::remove_const_t<std::remove_pointer_t<From>>, To>;

  /// The verifier checks only the alignment of a list's length, not that of 8-byte items, so each is copied out.
  template <class To = void, class From>
  auto list_of(const flatbuffers::Vector<From>* items) -> std::vector<Item<To, From>> {
    check(items != nullptr, "{}: a list is missing", kDamaged);
    Item<void, From> item;
    spend(items->size() * sizeof(item));
    std::vector<Item<To, From>> list;
    list.reserve(items->size());
    for (flatbuffers::uoffset_t index = 0; index < items->size(); ++index) {
      std::memcpy(&item, items->Data() + index * sizeof(item), sizeof(item));
      list.push_back(static_cast<Item<To, From>>(item));
    }
    return list;
  }

  Origins shared_origins;  ///< for a graph that lists none

 private:
  void spend(size_t bytes);

  const OperatorTable* custom_operators_;
  size_t allowance_;
  std::vector<Buffer> segments_;
  std::vector<Buffer> blanks_;
};

DType stored_dtype(int64_t code);

/// These also validate it.
GenericGraph read_generic_graph(Reader& reader, const frl::GenericGraph& stored);
Flow read_flow(Reader& reader, const frl::Flow& stored);

}  // namespace ferrule::core
