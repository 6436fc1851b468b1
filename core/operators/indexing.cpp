// Reading elements by index.
#include <algorithm>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// Backends get a 1-D index. One that is out of range is an error when the model runs.
Results index_select(Call& call) {
  const Traced self = call.self();
  const Traced index = expect_index_list(call.tensor("index"));
  const int64_t dim = call.dim("dim", self.rank());
  if (self.rank() == 0) return self.view({1}).call(call.op().name, {0, index}).view({});
  call["index"] = flat(index);
  Shape shape = self.shape();
  shape[dim] = element_count(index.shape());
  return call.keep({self.dtype(), shape});
}

Results embedding(Call& call) {
  check(call.self().rank() == 2, "the weight must have 2 dims, not {}", call.self().shape());
  return call.keep_whole([&] { return take_along(call.self(), 0, call.tensor("indices")); });
}

Traced reduce_bags(Call& call) {
  Builder& builder = call.builder();
  const Traced indices = call.tensor("indices");
  const Traced offsets = call.tensor("offsets");
  const int64_t bags = offsets.size(0) - static_cast<int64_t>(call.get<bool>("include_last_offset"));
  const int64_t count = indices.size(0);

  // What belongs to no bag goes to one more, which is dropped.
  const Traced starts =
      full(builder, {count + 1}, 0, DType::kInt64)
          .call("aten.index_add.default", {0, offsets, full(builder, offsets.shape(), 1, DType::kInt64)});
  const Traced owners =
      where(equals(indices, call["padding_idx"]), bags, starts.call("aten.cumsum.default", {0}).slice(0, 0, count) - 1);
  Traced rows = take_along(call.self(), 0, indices).widened();
  if (const auto weights = call.optional_tensor("per_sample_weights")) rows = rows * weights->unsqueeze(1);
  return full(builder, {bags + 1, rows.size(1)}, 0, rows.dtype())
      .call("aten.index_reduce.default", {0, owners, rows, call["reduce"], false})
      .slice(0, 0, bags)
      .to(call.self().dtype());
}

/// Backends get lists, a padding_idx of -1 for none, and one of sum, mean and amax.
Results bags(Call& call) {
  const Traced weight = expect_float(call.self());
  const Traced indices = expect_index_list(call.tensor("indices"));
  const std::optional<Traced> factors = call.optional_tensor("per_sample_weights");
  const std::string& reduction = call.get<std::string>("reduce");
  check(weight.rank() == 2 && indices.rank() == 1 && expect_index_list(call.tensor("offsets")).rank() == 1 &&
            (!factors || factors->type() == TensorType{weight.dtype(), indices.shape()}) &&
            (reduction == "sum" || reduction == "mean" || reduction == "amax"),
        "its arguments do not fit each other");
  return call.keep_whole([&] { return reduce_bags(call); });
}

/// The other results serve only a backward pass.
Results embedding_bag(Call& call) {
  const int64_t mode = call.get<int64_t>("mode");
  int64_t padding = call.get_or<int64_t>("padding_idx", -1);
  // For the private forms -1 means none.
  if (padding < 0 && call.has("padding_idx") && !call.op().name.starts_with("aten._")) padding += call.self().size(0);
  const std::optional<Traced> factors = call.optional_tensor("per_sample_weights");
  const Traced result = call.self().call("ferrule.bags.default", {flat(call.tensor("indices")), call["offsets"],
                                                                  factors ? Argument(flat(*factors)) : None{},
                                                                  mode == 0   ? "sum"
                                                                  : mode == 1 ? "mean"
                                                                              : "amax",
                                                                  call["include_last_offset"], padding});
  return ValueIds{result, kNoValue, kNoValue, kNoValue};
}

/// Indexed dims that are not neighbours go to the front. Rearranging the tensor for that would copy all of it, so the
/// dims between them are indexed too, and only the result is rearranged.
Results index_by_tensors(Call& call) {
  const Traced self = call.self();
  ValueIds indices = call.get<ValueIds>("indices");
  while (!indices.empty() && indices.back() == kNoValue) indices.pop_back();
  const auto first = std::ranges::find_if(indices, [](ValueId index) { return index != kNoValue; });
  const int64_t gaps = std::count(first, indices.end(), kNoValue);
  for (int64_t dim = first - indices.begin(), gap = 0; gaps > 0 && dim < std::ssize(indices); ++dim) {
    const Traced index =
        indices[dim] == kNoValue ? arange(call.builder(), self.size(dim)) : call.builder()[indices[dim]];
    indices[dim] =
        indices[dim] == kNoValue ? along(index, gap++, gaps) : index.view(joined(index.shape(), Shape(gaps, 1)));
  }
  const AdvancedIndex advanced(self, indices);
  Traced result = take_along(advanced.base, advanced.dim, advanced.index);
  for (int64_t dim = 0; gaps > 0 && dim < advanced.index.rank() - gaps; ++dim)
    result = move_dim(result, advanced.dim + dim, dim);
  return result;
}

/// Backends get tensors of one rank above 0.
Results gather_elements(Call& call) {
  const Traced self = call.self();
  const Traced index = call.tensor("index");
  if (index.is_empty()) return call.keep({self.dtype(), index.shape()});
  const int64_t dim = call.dim("dim", self.rank());
  if (self.rank() == 0 || index.rank() == 0)
    return gather(with_a_dim(self), dim, with_a_dim(index)).view(index.shape());
  return call.keep_whole([&] { return take_along(flat(self), 0, flat_positions(self.shape(), dim, index)); });
}

Results take(Call& call) {
  return take_along(flat(call.self()), 0, wrap_negative(call.tensor("index"), element_count(call.self().shape())));
}

Results take_along_dim(Call& call) {
  const Traced self = call.self();
  const Traced index = call.tensor("indices");
  if (!call.has("dim")) return self.call("aten.take.default", {flat(index)});
  check(self.rank() == index.rank() && self.rank() > 0, "the indices {} do not fit {}", index.shape(), self.shape());
  const int64_t dim = call.dim("dim", self.rank());
  const auto broadcast = [&](Traced one, Shape other) {
    other[dim] = one.size(dim);
    return one.expand(broadcast_shapes(one.shape(), other));
  };
  return gather(broadcast(self, index.shape()), dim, broadcast(wrap_negative(index, self.size(dim)), self.shape()));
}

Results flip(Call& call) {
  Traced result = call.self();
  if (element_count(result.shape()) <= 1) return result;
  for (const int64_t dim : call.get<Ints>("dims")) {
    const int64_t size = result.size(dim);
    result = pick(result, dim, size, [&](int64_t position) { return size - 1 - position; });
  }
  return result;
}

template <int Dim>
Results flip_dim(Call& call) {
  return call.self().call("aten.flip.default", {Dim});
}

Results rotate(Call& call) {
  const Ints& dims = call.get<Ints>("dims");
  check(dims.size() == 2, "needs two dims, not {}", dims);
  const int64_t turns = (call.get<int64_t>("k") % 4 + 4) % 4;
  if (turns % 2 == 0) return call.self().call("aten.flip.default", {turns == 0 ? Ints{} : dims});
  return call.self().call("aten.flip.default", {dims[turns == 1 ? 1 : 0]}).transpose(dims[0], dims[1]);
}

}  // namespace

std::vector<Row> indexing_operators() {
  constexpr const char* kBag =
      "Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
      "Tensor? per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None";
  return {
      {kPrimitive,
       "aten.index_select.default",
       "Tensor self, int dim, Tensor index",
       index_select,
       {.movement = Movement::kPicks, .indices = 2}},
      {kComposite,
       "aten.embedding.default",
       "Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False",
       embedding,
       {.movement = Movement::kPicks, .indices = 1}},
      {kComposite, "ferrule.bags.default",
       "Tensor weight, Tensor indices, Tensor offsets, Tensor? per_sample_weights, str reduce, bool "
       "include_last_offset, int padding_idx",
       bags, kSinceSet2},
      {kSpelling, "aten._embedding_bag.default", kBag, embedding_bag},
      {kSpelling, "aten._embedding_bag_forward_only.default", kBag, embedding_bag},
      {kSpelling, "aten.embedding_bag.padding_idx", kBag, embedding_bag},
      {kSpelling, "aten.index.Tensor", "Tensor self, Tensor?[] indices", index_by_tensors},
      {kComposite,
       "aten.gather.default",
       "Tensor self, int dim, Tensor index",
       gather_elements,
       {.movement = Movement::kPicks, .indices = 2, .opset = 2}},
      {kSpelling, "aten.take.default", "Tensor self, Tensor index", take},
      {kSpelling, "aten.take_along_dim.default", "Tensor self, Tensor indices, int? dim=None", take_along_dim},
      {kSpelling, "aten.flip.default", "Tensor self, int[] dims", flip},
      {kSpelling, "aten.flipud.default", "Tensor self", flip_dim<0>},
      {kSpelling, "aten.fliplr.default", "Tensor self", flip_dim<1>},
      {kSpelling, "aten.rot90.default", "Tensor self, int k=1, int[] dims=[0, 1]", rotate},
  };
}

}  // namespace ferrule::core
