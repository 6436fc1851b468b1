#include "core/generic/graph_part.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::core {

ValueId GraphPart::tensor(ValueId id) {
  if (id == kNoValue) return id;
  const auto [entry, is_new] = tensors_.try_emplace(id, static_cast<ValueId>(graph.tensors.size()));
  if (is_new) {
    GenericTensor& copy = graph.tensors.emplace_back((*whole_)[id]);
    for (SizeId& dim : copy.shape) dim = size(dim);
    copy.strides = copy.shape;
  }
  return entry->second;
}

SizeId GraphPart::size(SizeId id) {
  const auto [entry, is_new] = sizes_.try_emplace(id, static_cast<SizeId>(graph.sizes.size()));
  if (is_new) {
    for (auto& [function, number] : graph.sizes.emplace_back((*whole_)[id]).terms) {
      if (function == SizeFunction::kSymbol) number = symbol(static_cast<uint32_t>(number));
    }
  }
  return entry->second;
}

uint32_t GraphPart::symbol(uint32_t id) {
  const auto [entry, is_new] = symbols_.try_emplace(id, static_cast<uint32_t>(symbols.size()));
  if (is_new) {
    symbols.push_back(id);
    graph.symbols.push_back(whole_->symbols[id]);
  }
  return entry->second;
}

void GraphPart::add(GenericNode node) {
  const auto renumber = [&](ValueId& id) { id = tensor(id); };
  for_each_input(node, renumber);
  std::ranges::for_each(node.outputs, renumber);
  std::ranges::for_each(node.bases, renumber);
  renumber(node.written);
  for (SizedArgument& argument : node.sized_arguments) {
    for (SizeId& item : argument.items) item = size(item);
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace ferrule::core
