#include "core/formats/pte/xnnpack_nodes.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "core/data/interrupt.hpp"
#include "core/formats/pte/xnnpack_values.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core::pte {
namespace {

using xnn::Kind;

constexpr uint32_t kNoTensor = UINT32_MAX;
constexpr uint32_t kTransposeWeights = 0x1;
constexpr uint32_t kAlignCorners = 0x8;
constexpr uint32_t kKeepDims = 0x40;

/// The kinds that are one element-wise operator on their operands.
std::string_view operator_of(Kind kind) {
  static const std::map<Kind, std::string_view> all{{Kind::Abs, "aten.abs.default"},
                                                    {Kind::Add, "aten.add.Tensor"},
                                                    {Kind::Ceiling, "aten.ceil.default"},
                                                    {Kind::Clamp, "aten.clone.default"},
                                                    {Kind::Convert, "aten.clone.default"},
                                                    {Kind::Copy, "aten.clone.default"},
                                                    {Kind::Cosine, "aten.cos.default"},
                                                    {Kind::Divide, "aten.div.Tensor"},
                                                    {Kind::Elu, "aten.elu.default"},
                                                    {Kind::Exp, "aten.exp.default"},
                                                    {Kind::Floor, "aten.floor.default"},
                                                    {Kind::Gelu, "aten.gelu.default"},
                                                    {Kind::HardSwish, "aten.hardswish.default"},
                                                    {Kind::InverseSquareRoot, "aten.rsqrt.default"},
                                                    {Kind::LeakyRelu, "aten.leaky_relu.default"},
                                                    {Kind::Log, "aten.log.default"},
                                                    {Kind::Maximum, "aten.maximum.default"},
                                                    {Kind::Minimum, "aten.minimum.default"},
                                                    {Kind::Multiply, "aten.mul.Tensor"},
                                                    {Kind::Negate, "aten.neg.default"},
                                                    {Kind::Sigmoid, "aten.sigmoid.default"},
                                                    {Kind::Sine, "aten.sin.default"},
                                                    {Kind::Square, "aten.square.default"},
                                                    {Kind::SquareRoot, "aten.sqrt.default"},
                                                    {Kind::Subtract, "aten.sub.Tensor"},
                                                    {Kind::Tanh, "aten.tanh.default"}};
  const auto found = all.find(kind);
  check(found != all.end(), "Ferrule cannot read XNNPACK's node of kind {} {}", static_cast<int>(kind),
        xnn::EnumNameKind(kind));
  return found->second;
}

/// XNNPACK pads each side of an image on its own. Each list is for the height and the width.
struct Window {
  template <class Table>
  explicit Window(const Table& table)
      : size{table.height(), table.width()},
        stride{table.stride_height(), table.stride_width()},
        dilation{std::max(table.dilation_height(), 1U), std::max(table.dilation_width(), 1U)},
        before{table.top(), table.left()},
        after{table.bottom(), table.right()} {
    for (const Ints* list : {&size, &stride, &dilation, &before, &after})
      check_file(std::ranges::max(*list) <= UINT16_MAX, "a window is too large");
    check_file(std::ranges::min(stride) > 0, "a stride is 0");
  }

  /// True if PyTorch has the same windows when it pads both sides by `before`.
  bool matches(Traced image, bool rounds_up) const {
    return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
      const int64_t room = image.size(2 + axis) + before[axis] - (size[axis] - 1) * dilation[axis] - 1;
      const int64_t last = (room + after[axis]) / stride[axis];
      int64_t theirs = (room + before[axis] + (rounds_up ? stride[axis] - 1 : 0)) / stride[axis];
      if (rounds_up && theirs * stride[axis] >= image.size(2 + axis) + before[axis]) --theirs;
      return room + before[axis] >= 0 && last == theirs;
    });
  }

  Traced pad(Traced image, double number) {
    const Ints sides{before[1], after[1], before[0], after[0]};
    before = after = {0, 0};
    return image.call("aten.constant_pad_nd.default", {sides, number});
  }

  Ints size;
  Ints stride;
  Ints dilation;
  Ints before;
  Ints after;
};

class Raiser {
 public:
  explicit Raiser(XnnpackValues& values) : values_(values) {}

  void raise(const xnn::Node& node) {
    node_ = &node;
    switch (node.kind_type()) {
      case Kind::Add:
      case Kind::Subtract:
      case Kind::Multiply:
      case Kind::Divide:
      case Kind::Maximum:
      case Kind::Minimum:
      case Kind::Prelu: return finish(&Raiser::binary);
      case Kind::LeakyRelu:
      case Kind::Elu: return finish(&Raiser::with_number);
      case Kind::FullyConnected: return finish(&Raiser::fully_connected, kTransposeWeights);
      case Kind::BatchProduct: return finish(&Raiser::batch_product, kTransposeWeights);
      case Kind::Convolution:
      case Kind::Depthwise:
      case Kind::Deconvolution: return finish(&Raiser::convolution);
      case Kind::MaxPool:
      case Kind::AveragePool: return finish(&Raiser::pool, kKeepDims);
      case Kind::Resize: return finish(&Raiser::resize, kAlignCorners);
      case Kind::Pad: return finish(&Raiser::pad);
      case Kind::Slice: return finish(&Raiser::slice);
      case Kind::Join2:
      case Kind::Join3:
      case Kind::Join4:
      case Kind::Join5: return finish(&Raiser::join);
      case Kind::Transpose:
      case Kind::Reshape: return rearrange(present(static_cast<const xnn::Rearrange*>(node.kind())));
      case Kind::Softmax: return finish(&Raiser::softmax);
      case Kind::GlobalAverage: return finish(&Raiser::global_average, kKeepDims);
      default:
        operator_of(node.kind_type());  // Only then is its table known.
        return finish(&Raiser::unary);
    }
  }

 private:
  Kind kind() const { return node_->kind_type(); }

  template <class Table>
  void finish(Arranged (Raiser::*compute)(const Table&), uint32_t known_flags = 0) {
    const Table& table = present(static_cast<const Table*>(node_->kind()));
    check((table.flags() & ~known_flags) == 0, "Ferrule cannot read the flags {:#x} of XNNPACK's {}", table.flags(),
          xnn::EnumNameKind(kind()));
    Arranged result = (this->*compute)(table);
    if (const xnn::Range* range = node_->range()) result.tensor = clamped(result.tensor, range->low(), range->high());
    values_.define(table.output(), std::move(result));
  }

  static Traced clamped(Traced x, double low, double high) {
    if (high == kInfinity) return low == -kInfinity ? x : low == 0 ? x.call("aten.relu.default") : clamp(x, low);
    if (low > high) return clamp(x, low, high);
    return low == -kInfinity ? clamp(x, None{}, high) : x.call("aten.hardtanh.default", {low, high});
  }

  Arranged unary(const xnn::Unary& table) {
    const auto [x, order] = values_.real(table.input());
    return {x.call(operator_of(kind())), order};
  }

  Arranged with_number(const xnn::UnaryWithNumber& table) {
    const auto [x, order] = values_.real(table.input());
    return {x.call(operator_of(kind()), {double{table.number()}}), order};
  }

  Arranged binary(const xnn::Binary& table) {
    const DimOrder left = values_.stored(table.left()).order;
    const DimOrder right = values_.stored(table.right()).order;
    const bool follows_right =
        right.size() > left.size() || (right.size() == left.size() && std::ranges::is_sorted(left));
    const DimOrder order = follows_right ? right : left;
    const auto operand = [&](uint32_t id, size_t rank) {
      if (rank == order.size()) return values_.real(id, order);
      const Traced x = values_.real(id, contiguous_order(rank));
      if (rank == 0 || std::ranges::is_sorted(order)) return x;
      return Arranged::plain(x.view(joined(Shape(order.size() - rank, 1), x.shape()))).in(order);
    };
    const Traced x = operand(table.left(), left.size());
    const Traced y = operand(table.right(), right.size());
    if (kind() != Kind::Prelu) return {x.call(operator_of(kind()), {y}), order};
    const bool has_channels = order.size() > 1 && order.back() == 1 && y.size(1) == element_count(y.shape());
    return {has_channels ? x.call("aten.prelu.default", {flat(y).to(x.dtype())}) : where(x > 0, x, x * y), order};
  }

  Arranged softmax(const xnn::Unary& table) {
    const auto [x, order] = values_.real(table.input());
    return {x.call("aten.softmax.int", {order.empty() ? 0 : order.back()}), order};
  }

  Arranged global_average(const xnn::Unary& table) {
    const auto [x, order] = values_.real(table.input());
    check_file(order.size() >= 3, "an average has too few dims");
    Ints dims{order.end()[-3], order.end()[-2]};
    std::ranges::sort(dims);
    const bool keeps_dims = values_.rank_of(table.output()) == order.size();
    return {mean(x, dims, keeps_dims), keeps_dims ? order : order_without(order, dims)};
  }

  Traced in_memory(uint32_t id) { return values_.real(id, contiguous_order(values_.stored(id).order.size())); }
  Traced image(uint32_t id) { return values_.real(id, channels_last_order(4)); }
  Argument bias_for(Traced input, uint32_t id) {
    return id == kNoTensor ? Argument() : flat(in_memory(id)).to(input.dtype());
  }

  Arranged fully_connected(const xnn::FullyConnected& table) {
    const Traced x = in_memory(table.input());
    const Traced weight = values_.real(table.filter(), table.flags() != 0 ? DimOrder{1, 0} : DimOrder{0, 1});
    return Arranged::plain(x.call("aten.linear.default", {weight.to(x.dtype()), bias_for(x, table.bias())}));
  }

  Arranged batch_product(const xnn::Binary& table) {
    const Traced left = in_memory(table.left());
    const Traced right = in_memory(table.right());
    return Arranged::plain(matmul(left, table.flags() != 0 ? right.transpose(-1, -2) : right));
  }

  Arranged convolution(const xnn::Convolution& table) {
    Traced x = image(table.input());
    Window window(table);
    const int64_t groups = table.groups();
    const bool is_transposed = kind() == Kind::Deconvolution;
    Traced weight = values_.real(table.filter(), kind() == Kind::Depthwise || (is_transposed && groups == 1)
                                                     ? DimOrder{1, 2, 3, 0}
                                                     : channels_last_order(4));
    if (is_transposed && groups != 1) {
      // From [groups * outputs, inputs, ...] to [groups * inputs, outputs, ...]
      weight = weight.call("aten.unflatten.int", {0, Ints{groups, -1}})
                   .transpose(1, 2)
                   .call("aten.flatten.using_ints", {0, 1});
    }
    check(!is_transposed || window.before == window.after,
          "Ferrule cannot read a transposed convolution with uneven padding");
    if (!is_transposed && !window.matches(x, false)) x = window.pad(x, 0);
    return {x.call("aten.convolution.default",
                   {weight.to(x.dtype()), bias_for(x, table.bias()), window.stride, window.before, window.dilation,
                    is_transposed, Ints{table.extra_height(), table.extra_width()}, groups}),
            channels_last_order(4)};
  }

  Arranged pool(const xnn::Pooling& table) {
    Traced x = image(table.input());
    Window window(table);
    const bool is_narrow = 2 * window.before[0] <= window.size[0] && 2 * window.before[1] <= window.size[1];
    const bool rounds_up = is_narrow && !window.matches(x, false) && window.matches(x, true);
    const bool needs_padding = !is_narrow || !window.matches(x, rounds_up);
    if (kind() == Kind::MaxPool) {
      if (needs_padding) x = window.pad(x, -kInfinity);
      return {
          x.call("aten.max_pool2d.default", {window.size, window.stride, window.before, window.dilation, rounds_up}),
          channels_last_order(4)};
    }
    // XNNPACK does not count the padding.
    const auto average = [&](Traced padded, Window over) {
      if (needs_padding) padded = over.pad(padded, 0);
      return padded.call("aten.avg_pool2d.default", {over.size, over.stride, over.before, rounds_up, false});
    };
    const Traced result = average(x, window);
    return {needs_padding ? result / average(full(x.builder(), {1, 1, x.size(2), x.size(3)}, 1, x.dtype()), window)
                          : result,
            channels_last_order(4)};
  }

  Arranged resize(const xnn::Resize& table) {
    return {
        image(table.input())
            .call("aten.upsample_bilinear2d.vec", {Ints{table.height(), table.width()}, table.flags() != 0, None{}}),
        channels_last_order(4)};
  }

  /// A list that has an entry for each axis in memory, by dim.
  static Ints by_dim(const flatbuffers::Vector<uint32_t>* stored, const DimOrder& order) {
    const Ints list = items_of<int64_t>(stored);
    check_file(list.size() == order.size(), "a node needs an entry for each dim");
    Ints entries(list.size());
    for (size_t axis = 0; axis < list.size(); ++axis) entries[order[axis]] = list[axis];
    return entries;
  }

  Arranged pad(const xnn::Pad& table) {
    const auto [x, order] = values_.real(table.input());
    const Ints before = by_dim(table.before(), order);
    const Ints after = by_dim(table.after(), order);
    Ints sides;
    for (size_t dim = order.size(); dim-- > 0;) sides.insert(sides.end(), {before[dim], after[dim]});
    return {x.call("aten.constant_pad_nd.default", {sides, double{table.number()}}), order};
  }

  /// A size of 0 takes the whole of a dynamic dim.
  Arranged slice(const xnn::Slice& table) {
    auto [x, order] = values_.real(table.input());
    const Ints starts = by_dim(table.starts(), order);
    const Ints sizes = by_dim(table.sizes(), order);
    for (int64_t dim = 0; dim < x.rank(); ++dim) {
      check_file(starts[dim] + sizes[dim] <= x.size(dim), "a slice does not lie inside its tensor");
      x = x.slice(dim, starts[dim], sizes[dim] == 0 ? x.size(dim) : starts[dim] + sizes[dim]);
    }
    return {x, order};
  }

  Arranged join(const xnn::Join& table) {
    const std::array ids{table.first(), table.second(), table.third(), table.fourth(), table.fifth()};
    const Arranged first = values_.stored(ids[0]);
    check_file(table.axis() < first.order.size(), "an axis is out of range");
    ValueIds parts(kind() == Kind::Join5 ? 5 : 2 + static_cast<size_t>(kind()) - static_cast<size_t>(Kind::Join2));
    for (size_t part = 0; part < parts.size(); ++part) parts[part] = values_.real(ids[part], first.order);
    return {cat(first.tensor.builder(), parts, first.order[table.axis()]), first.order};
  }

  void rearrange(const xnn::Rearrange& table) {
    const bool keeps_integers = values_.are_alike(table.input(), table.output());
    Arranged value = keeps_integers ? values_.stored(table.input()) : values_.real(table.input());
    Ints list = items_of<int64_t>(table.list());
    if (kind() == Kind::Reshape) {
      std::ranges::replace(list, 0, -1);  // a dynamic dim
      value = Arranged::plain(value.as_in_memory().view(list));
    } else {
      const DimOrder axes(list.begin(), list.end());
      check_file(is_dim_order(axes, value.order.size()), "a transpose needs each dim once");
      DimOrder order;
      for (const int32_t axis : axes) order.push_back(value.order[axis]);
      value.order = order;
    }
    keeps_integers ? values_.define_stored(table.output(), value) : values_.define(table.output(), value);
  }

  XnnpackValues& values_;
  const xnn::Node* node_ = nullptr;
};

}  // namespace

void raise_xnnpack(Buffer payload, const Indices& arguments, MethodValues& method) {
  XnnpackValues values(std::move(payload), arguments, method);
  Raiser raiser(values);
  for (const auto* node : items_of<const xnn::Node*>(values.graph().nodes())) {
    check_interrupt();
    const std::string kind = xnn::EnumNameKind(node->kind_type());
    method.begin_node(boost::to_lower_copy(kind), "xnnpack." + kind);
    raiser.raise(*node);
  }
  values.write_outputs();
}

}  // namespace ferrule::core::pte
