// Writing elements by index. Each operator comes down to index_copy or index_reduce along one dim.
#include <algorithm>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kCopy = "aten.index_copy.default";
constexpr std::string_view kReduce = "aten.index_reduce.default";

/// Backends get a 1-D index that is not empty, and a source of the same rank and dtype as `self`.
Results update(Call& call) {
  const Traced self = call.self();
  const Traced index = flat(expect_index_list(call.tensor("index")));
  const int64_t dim = call.dim("dim", self.rank());
  Shape shape = with_a_dim(self).shape();
  shape[dim] = index.size(0);
  call["index"] = index;
  call["source"] = call.tensor("source").to(self.dtype()).view(shape);
  if (index.is_empty()) return self;
  if (self.rank() > 0) return call.keep(self.type());
  call["self"] = self.view({1});
  return call.builder().call(call.op().name, call.arguments()).view({});
}

Argument identity_of(const std::string& reduction, DType dtype) {
  if (reduction == "amax") return is_float(dtype) ? Argument(-kInfinity) : lowest_of(dtype);
  if (reduction == "amin") return is_float(dtype) ? Argument(kInfinity) : highest_of(dtype);
  return reduction == "prod" ? 1 : 0;
}

/// Backends get numbers, include_self, and one of sum, prod, amax and amin.
Results index_reduce(Call& call) {
  const Traced self = call.self();
  const Traced source = call.tensor("source");
  const std::string reduction = call.get<std::string>("reduce");
  const bool includes_self = call.get<bool>("include_self");
  const auto reduce = [&](Traced into, Traced from, const std::string& how, bool includes) {
    return into.call(kReduce, {call["dim"], call["index"], from, how, includes});
  };
  if (self.dtype() == DType::kBool)
    return reduce(self.to(DType::kInt64), source, reduction, includes_self).to(DType::kBool);
  if (reduction == "mean") {
    const auto ones = [&](Traced like) { return full(call.builder(), like.shape(), 1, DType::kInt64); };
    const Traced total = reduce(self, source, "sum", includes_self);
    const Traced count = reduce(ones(self), ones(source), "sum", includes_self);
    return (is_float(self.dtype()) ? total / count : total.call("aten.floor_divide.default", {count})).to(self.dtype());
  }
  check(reduction == "sum" || reduction == "prod" || reduction == "amax" || reduction == "amin",
        "there is no reduction called {}", reduction);
  if (includes_self) return update(call);
  const Traced neutral = full(call.builder(), source.shape(), identity_of(reduction, self.dtype()), self.dtype());
  return reduce(self.call(kCopy, {call["dim"], call["index"], neutral}), source, reduction, true);
}

Results index_add(Call& call) {
  const Traced source = call.number("alpha") == 1 ? call.tensor("source") : call.tensor("source") * call["alpha"];
  return call.self().call(kReduce, {call["dim"], call["index"], source, "sum"});
}

Traced copy_or_add(Traced self, int64_t dim, Traced index, Traced source, bool adds) {
  return adds ? self.call(kReduce, {dim, flat(index), source, "sum"}) : self.call(kCopy, {dim, flat(index), source});
}

Results index_fill(Call& call) {
  const Traced self = with_a_dim(call.self());
  const int64_t dim = call.dim("dim", self.rank());
  const Traced index = wrap_negative(flat(call.tensor("index")), self.size(dim));
  Shape shape = self.shape();
  shape[dim] = index.size(0);
  return self.call(kCopy, {dim, index, full(call.builder(), shape, call["value"], self.dtype())})
      .view(call.self().shape());
}

Results put(Call& call) {
  const Traced self = flat(call.self());
  const Traced index = wrap_negative(call.tensor("index"), self.size(0));
  return copy_or_add(self, 0, index, call.tensor("source"), call.get<bool>("accumulate")).view(call.self().shape());
}

Results masked_scatter(Call& call) {
  const Traced self = call.self();
  const Shape shape = broadcast_shapes(self.shape(), call.tensor("mask").shape());
  const Traced mask = call.tensor("mask").expand(shape);
  const Traced source = flat(call.tensor("source"));
  const Traced places = clamp(flat(mask).call("aten.cumsum.default", {0}) - 1, 0).view(shape);
  return where(mask, take_along(source.is_empty() ? full(call.builder(), {1}, 0, self.dtype()) : source, 0, places),
               self);
}

/// `self[:, mask] = values`, with the mask at this dim.
Traced put_where(Traced self, int64_t dim, Traced mask, Traced values, bool adds) {
  const Shape rest = sizes_of(self, dim + mask.rank(), self.rank());
  const Traced chosen = mask.to(DType::kBool).view(joined(mask.shape(), Shape(rest.size(), 1)));
  const int64_t listed = values.rank() - std::ssize(rest) - 1;
  if (listed >= 0 && values.size(listed) != 1) {
    check(dim == 0 && !adds,
          "is supported with a mask and a value for each of its hits only as a plain write to the first dims");
    return self.call("aten.masked_scatter.default",
                     {chosen, values.expand(joined(sizes_of(values, 0, listed + 1), rest))});
  }
  if (listed >= 0) values = replace_dims(values, listed, listed + 1, Shape(mask.shape().size(), 1));
  return where(chosen, adds ? self + values : values, self).view(self.shape());
}

Results index_put(Call& call) {
  const Traced self = call.self();
  const ValueIds& indices = call.get<ValueIds>("indices");
  const bool adds = call.get<bool>("accumulate");
  Traced values = call.tensor("values").to(self.dtype());
  if (std::ranges::count(indices, kNoValue) == std::ssize(indices) - 1) {
    const auto only = std::ranges::find_if(indices, [](ValueId index) { return index != kNoValue; });
    if (size_of(call.builder()[*only].dtype()) == 1)
      return put_where(self, only - indices.begin(), call.builder()[*only], values, adds);
  }
  const AdvancedIndex advanced(self, indices);
  const Traced base = advanced.base;
  const Shape shape = joined(joined(sizes_of(base, 0, advanced.dim), advanced.index.shape()),
                             sizes_of(base, advanced.dim + 1, base.rank()));
  if (values.rank() > std::ssize(shape)) values = replace_dims(values, 0, values.rank() - std::ssize(shape), {});
  return advanced.restore(copy_or_add(base, advanced.dim, advanced.index, values.expand(shape), adds));
}

Traced scatter_with(Call& call, const std::string& reduction) {
  const Traced self = with_a_dim(call.self());
  const Traced index = with_a_dim(call.tensor("index"));
  if (index.is_empty()) return call.self();
  Traced source = call.has("src") ? with_a_dim(call.tensor("src"))
                                  : full(call.builder(), index.shape(), call["value"], self.dtype());
  for (int64_t dim = 0; dim < index.rank(); ++dim) source = source.slice(dim, 0, index.size(dim));
  const Traced positions = flat(flat_positions(self.shape(), call.dim("dim", self.rank()), index));
  const Traced result =
      reduction.empty()
          ? flat(self).call(kCopy, {0, positions, source})
          : flat(self).call(kReduce, {0, positions, source, reduction, call.get_or("include_self", true)});
  return result.view(call.self().shape());
}

Results scatter(Call& call) {
  const std::string reduction = call.get_or<std::string>("reduce", "");
  if (reduction == "add") return scatter_with(call, "sum");
  return scatter_with(call, reduction == "multiply" ? "prod" : reduction);
}

Results scatter_add(Call& call) { return scatter_with(call, "sum"); }

Results max_unpool(Call& call) {
  const Traced self = call.self();
  const Ints& size = call.get<Ints>("output_size");
  const Shape planes = sizes_of(self, 0, self.rank() - std::ssize(size));
  check_shape(size);
  const Shape rows{element_count(planes), -1};
  return full(call.builder(), {rows[0], element_count(size)}, 0, self.dtype())
      .call("aten.scatter.src", {1, call.tensor("indices").view(rows), self.view(rows)})
      .view(joined(planes, size));
}

}  // namespace

std::vector<Row> scattering_operators() {
  constexpr const char* kScatter =
      "Tensor self, int dim, Tensor index, Tensor src, str? reduce=None, bool include_self=True";
  constexpr const char* kScatterValue = "Tensor self, int dim, Tensor index, Operand value, str? reduce=None";
  constexpr const char* kFill = "Tensor self, int dim, Tensor index, Operand value";
  constexpr const char* kUnpool = "Tensor self, Tensor indices, int[] output_size, int[] stride=[], int[] padding=[]";
  return {
      {kPrimitive, "aten.index_copy.default", "Tensor self, int dim, Tensor index, Tensor source", update,
       kJoinsElements},
      {kPrimitive, "aten.index_reduce.default",
       "Tensor self, int dim, Tensor index, Tensor source, str reduce, bool include_self=True", index_reduce},
      {kSpelling, "aten.index_add.default", "Tensor self, int dim, Tensor index, Tensor source, Scalar alpha=1",
       index_add},
      {kSpelling, "aten.index_fill.int_Scalar", kFill, index_fill},
      {kSpelling, "aten.index_fill.int_Tensor", kFill, index_fill},
      {kSpelling, "aten.index_put.default", "Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False",
       index_put},
      {kSpelling, "aten.put.default", "Tensor self, Tensor index, Tensor source, bool accumulate=False", put},
      {kSpelling, "aten.masked_scatter.default", "Tensor self, Tensor mask, Tensor source", masked_scatter},
      {kSpelling, "aten.scatter.src", kScatter, scatter},
      {kSpelling, "aten.scatter.reduce", kScatter, scatter},
      {kSpelling, "aten.scatter_reduce.two", kScatter, scatter},
      {kSpelling, "aten.scatter.value", kScatterValue, scatter},
      {kSpelling, "aten.scatter.value_reduce", kScatterValue, scatter},
      {kSpelling, "aten.scatter_add.default", kScatter, scatter_add},
      {kSpelling, "aten.max_unpool2d.default", kUnpool, max_unpool},
      {kSpelling, "aten.max_unpool3d.default", kUnpool, max_unpool},
  };
}

}  // namespace ferrule::core
