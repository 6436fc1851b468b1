// Operators that only move elements. Every tensor is in C order, so MPSGraph chooses the layouts.
#include <numeric>

#include "visitors/visitors.hpp"

namespace ferrule::mps {
namespace {

Ints with_size(Ints shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

TensorId gather(Builder& mps, TensorId input, int64_t dim, TensorId indices) {
  const int64_t count = element_count(mps.shape(indices));
  return mps.add(kind<wire::GatherT>([&](auto& table) { table.dim = static_cast<int32_t>(dim); }),
                 {input, mps.reshape(indices, {count})}, with_size(mps.shape(input), dim, count));
}

void visit_view(Builder& mps, const Node& node) { mps.give(node.output(), mps.take(node.value("self"))); }
void visit_expand(Builder& mps, const Node& node) { lower_as(mps, node, kind<wire::BroadcastT>()); }

void visit_permute(Builder& mps, const Node& node) {
  lower_as(mps, node, kind<wire::TransposeT>([&](auto& table) { table.dims = node.integers("dims"); }));
}

void visit_slice(Builder& mps, const Node& node) {
  const int64_t dim = node.integer("dim");
  mps.give(node.output(), slice(mps, mps.take(node.value("self")), dim, node.integer("start"), node.output().size(dim),
                                node.integer("step")));
}

void visit_slice_scatter(Builder& mps, const Node& node) {
  const int64_t dim = node.integer("dim");
  const int64_t size = node.output().size(dim);
  const TensorId both = concatenate(mps, {mps.take(node.value("self")), mps.take(node.value("src"))}, dim);
  std::vector<double> sources(static_cast<size_t>(size));
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t index = 0; index < node.value("src").size(dim); ++index)
    sources[node.integer("start") + index * node.integer("step")] = static_cast<double>(size + index);
  mps.give(node.output(), gather(mps, both, dim, mps.constant(DType::kInt32, {size}, sources)));
}

void visit_concatenate(Builder& mps, const Node& node) {
  std::vector<TensorId> parts;
  for (const Value tensor : node.values("tensors")) parts.push_back(mps.take(tensor));
  mps.give(node.output(), concatenate(mps, parts, node.integer("dim")));
}

void visit_pad(Builder& mps, const Node& node) {
  const Ints pairs = node.integers("pad");
  const auto fill = [&](wire::PadT& table) {
    for (size_t end = pairs.size(); end > 0; end -= 2) table.before.push_back(pairs[end - 2]);
    table.value = node.dtype() == DType::kBool ? static_cast<double>(node.number("value") != 0) : node.number("value");
  };
  // MPSGraph cannot pad bools.
  const TensorId input = mps.take(node.value("self"));
  mps.give(node.output(),
           mps.add(kind<wire::PadT>(fill), {node.dtype() == DType::kBool ? mps.cast(input, DType::kInt8) : input},
                   node.output().shape()));
}

void visit_index_select(Builder& mps, const Node& node) {
  const TensorId input = mps.take(node.value("self"));
  mps.give(node.output(), gather(mps, input, node.integer("dim"), mps.take(node.value("index"))));
}

}  // namespace

TensorId slice(Builder& mps, TensorId input, int64_t dim, int64_t start, int64_t count, int64_t step) {
  const auto fill = [&](wire::SliceT& table) {
    table.dim = static_cast<int32_t>(dim);
    table.start = start;
    table.step = step;
  };
  return mps.add(kind<wire::SliceT>(fill), {input}, with_size(mps.shape(input), dim, count));
}

TensorId concatenate(Builder& mps, const std::vector<TensorId>& parts, int64_t dim) {
  if (parts.size() == 1) return parts.front();
  int64_t total = 0;
  for (const TensorId part : parts) total += mps.shape(part)[dim];
  return mps.add(kind<wire::ConcatT>([&](auto& table) { table.dim = static_cast<int32_t>(dim); }), parts,
                 with_size(mps.shape(parts.front()), dim, total));
}

std::vector<Row> movement_visitors() {
  return {
      {"aten.view.default", kMpsDTypes, visit_view},
      {"aten.expand.default", kMpsDTypes, visit_expand},
      {"aten.permute.default", kMpsDTypes, visit_permute},
      {"aten.slice.Tensor", kMpsDTypes, visit_slice},
      {"aten.slice_scatter.default", kMpsDTypes, visit_slice_scatter},
      {"aten.cat.default", kMpsDTypes, visit_concatenate},
      {"aten.constant_pad_nd.default", kMpsDTypes, visit_pad},
      {"aten.index_select.default", kMpsDTypes, visit_index_select},
  };
}

}  // namespace ferrule::mps
