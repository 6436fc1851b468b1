#include "core/formats/pte/method_values.hpp"

#include <algorithm>

namespace ferrule::core::pte {

using wire::Content;

MethodValues::MethodValues(Container& file, const wire::Method& method, Graph& graph)
    : file_(&file), method_(&method), graph_(&graph), builder_(graph, 0, "input") {
  check_graph_size(0, present(method.values()).size() / 8);
  begin_node("input", "input");
  // Before any view of them is read.
  for (Index index = 0; index < method.values()->size(); ++index) {
    const std::optional<Place> place = kind_of(index) == Content::Tensor ? place_of(index) : std::nullopt;
    if (place && has_contents(index) && !states_.contains(*place)) add_state(index, *place);
  }
  add_inputs();
}

/// A number among the inputs was fixed by the export, and is no input here.
void MethodValues::add_inputs() {
  const Indices inputs = items_of<Index>(method_->inputs());
  check(inputs.size() <= kMaxInputs, "the model is past the limit of {} inputs", kMaxInputs);
  for (const Index index : inputs) {
    if (kind_of(index) != Content::Tensor) continue;
    const auto place = static_cast<uint32_t>(graph_->inputs.size());
    write(index, graph_->inputs.emplace_back(graph_->add_value(fmt::format("input_{}", place), record_of(index).type)));
    check_file(inputs_.emplace(index, place).second, "an input is listed twice");
  }
}

const Origin& MethodValues::begin_node(std::string_view name, std::string target) {
  check_graph_size(graph_->origins.size(), graph_->values.size());
  const uint32_t handle =
      graph_->origins.add({fmt::format("{}_{}", name, graph_->origins.size()), std::move(target), ""});
  builder_ = Builder(*graph_, handle, graph_->origins[handle].name);
  builder_.wants_all_results = true;
  builder_.composite_types = &composite_types_;
  return graph_->origins[handle];
}

const wire::Tensor& MethodValues::stored_tensor(Index index) const {
  check_file(kind_of(index) == Content::Tensor, "a value is no tensor");
  return present(value_at(index).content_as_Tensor());
}

MethodValues::Record MethodValues::record_of(Index index) const {
  const wire::Tensor& stored = stored_tensor(index);
  Record record{{dtype_of_code(stored.dtype()), items_of<int64_t>(stored.shape())},
                items_of<int32_t>(stored.order()),
                stored.dynamism() != 0};
  check_shape(record.type.shape);
  check_file(is_dim_order(record.order, record.type.shape.size()) && stored.storage_offset() == 0,
             "a tensor's layout is wrong");
  return record;
}

bool MethodValues::has_contents(Index index) const {
  const wire::Tensor& stored = stored_tensor(index);
  return stored.data() > 0 || (stored.details() != nullptr && stored.details()->is_external());
}

std::optional<MethodValues::Place> MethodValues::place_of(Index index) const {
  const wire::Place* place = stored_tensor(index).place();
  if (place == nullptr) return {};
  const uint64_t offset = uint64_t{place->offset_high()} << 32U | place->offset_low();
  check_file(reinterpret_cast<uintptr_t>(present(method_->arena_sizes()).Data()) % 8 == 0, "a list is not aligned");
  const int64_t room = item_of(method_->arena_sizes(), place->arena());
  check_file(room >= 0 && offset <= static_cast<uint64_t>(room), "a tensor lies outside its arena");
  return Place{place->arena(), offset};
}

Indices MethodValues::tensors_in(Index index) const {
  const Content kind = kind_of(index);
  if (kind != Content::Tensors && kind != Content::OptionalTensors) return {index};
  return items_of<Index>(present(static_cast<const wire::Tensors*>(value_at(index).content())).indices());
}

MethodValues::State& MethodValues::add_state(Index index, Place place) {
  const auto [type, order, is_dynamic] = record_of(index);
  const wire::TensorDetails* details = stored_tensor(index).details();
  const bool has_name = details != nullptr && details->name() != nullptr && details->name()->size() <= kMaxNameSize;
  State state{
      index, graph_->add_value(has_name ? details->name()->str() : fmt::format("state_{}", states_.size()), type), {}};
  if (has_contents(index)) state.first_value = file_->contents_of(stored_tensor(index), type, order).buffer;
  return states_[place] = std::move(state);
}

std::map<MethodValues::Place, MethodValues::Written::Held>::iterator MethodValues::first_overlap(Place place,
                                                                                                 size_t size) {
  auto& held = written_.held;
  const auto next = held.lower_bound(place);
  if (next != held.begin()) {
    const auto& [start, entry] = *std::prev(next);
    if (start.first == place.first && start.second + record_of(entry.writer).type.byte_count() > place.second)
      return std::prev(next);
  }
  return next != held.end() && next->first < Place{place.first, place.second + size} ? next : held.end();
}

Traced MethodValues::read_place(Index index, Place place) {
  const Record record = record_of(index);
  Written::Held found{};
  if (const auto held = first_overlap(place, record.type.byte_count()); held != written_.held.end()) {
    check_file(held->first == place, "a tensor is read after its memory was given to another");
    found = held->second;
  } else {
    check_file(!ever_written_.contains(index), "a tensor is read after its memory was given to another");
    const State& state = states_.contains(place) ? states_.at(place) : add_state(index, place);
    found = {state.index, state.input};
  }
  check(found.value != kNoValue, "it reads a result that Ferrule does not compute");
  const Traced value = builder_[found.value];
  if (found.writer == index) return value;
  const DimOrder order = record_of(found.writer).order;
  check_file(value.dtype() == record.type.dtype && value.type().byte_count() == record.type.byte_count(),
             "a view does not fit its base");
  return value.permute({order.begin(), order.end()})
      .view(shape_in_order(record.type.shape, record.order))
      .permute(inverse_of({record.order.begin(), record.order.end()}));
}

Traced MethodValues::tensor(Index index) {
  if (const auto view = written_.views.find(index); view != written_.views.end())
    return tensor(view->second.first).view(view->second.second);
  if (const auto bound = written_.bound.find(index); bound != written_.bound.end()) {
    const auto* value = std::get_if<ValueId>(&bound->second);
    check(value != nullptr && *value != kNoValue, "it reads a result that Ferrule does not compute");
    return builder_[*value];
  }
  if (const auto known = constants_.find(index); known != constants_.end()) return builder_[known->second];
  const auto [type, order, is_dynamic] = record_of(index);
  if (type.byte_count() == 0) return builder_.constant(Tensor::allocate(type));
  if (const std::optional<Place> place = place_of(index)) return read_place(index, *place);
  check_file(has_contents(index), "a tensor is read before it is written");
  const Tensor contents = file_->contents_of(stored_tensor(index), type, order);
  return builder_[constants_[index] = graph_->add_constant(fmt::format("constant_{}", index), contents)];
}

Argument MethodValues::argument(Index index) {
  const wire::Value& value = value_at(index);
  if (value.content_type() == Content::Tensor) return tensor(index);
  if (const auto bound = written_.bound.find(index); bound != written_.bound.end()) return bound->second;
  switch (value.content_type()) {
    case Content::Null: return None{};
    case Content::Int: return present(value.content_as_Int()).value();
    case Content::Bool: return present(value.content_as_Bool()).value();
    case Content::Double: return present(value.content_as_Double()).value();
    case Content::String: return present(present(value.content_as_String()).value()).str();
    case Content::Doubles: return items_of<double>(present(value.content_as_Doubles()).items());
    case Content::Bools: return items_of<int64_t>(present(value.content_as_Bools()).items());
    case Content::Ints: {
      Ints list = items_of<Index>(present(value.content_as_Ints()).indices());
      for (int64_t& item : list) {
        check_file(kind_of(item) == Content::Int, "a list of integers holds something else");
        const Argument number = argument(item);
        check(std::holds_alternative<int64_t>(number), "a size depends on data, which Ferrule reads only from a .pt2");
        item = std::get<int64_t>(number);
      }
      return list;
    }
    case Content::Tensors:
    case Content::OptionalTensors: {
      ValueIds list;
      for (const Index item : tensors_in(index))
        list.push_back(item == -1 || kind_of(item) == Content::Null ? kNoValue : tensor(item));
      return list;
    }
    default: fail("the .pte is damaged: a value is of no known kind");
  }
}

void MethodValues::write(Index index, ValueId value) {
  if (const auto view = written_.views.find(index); view != written_.views.end() && value != kNoValue) {
    const Index base = view->second.first;
    return write(base, builder_[value].view(tensor(base).shape()));
  }
  const auto [type, order, is_dynamic] = record_of(index);
  if (value != kNoValue) {
    value = builder_[value].to(type.dtype);
    const TensorType& made = (*graph_)[value].type;
    if (is_dynamic ? made.shape.size() != type.shape.size() : made != type)
      fail("Ferrule makes this {}, but the file records {}", made.to_string(), type.to_string());
    if (inputs_.contains(index)) input_writes_[inputs_.at(index)] = builder_[value].expand(type.shape);
  }
  const std::optional<Place> place = place_of(index);
  if (!place || type.byte_count() == 0) return bind(index, value);
  check_file(place->second + type.byte_count() <= static_cast<uint64_t>(method_->arena_sizes()->Get(place->first)),
             "a tensor lies outside its arena");
  written_.bound.erase(index);
  for (auto old = first_overlap(*place, type.byte_count()); old != written_.held.end();
       old = first_overlap(*place, type.byte_count()))
    written_.held.erase(old);
  written_.held[*place] = {index, value};
  ever_written_.insert(index);
}

void MethodValues::define_view(Index view, Index base, Shape shape) {
  shape = tensor(base).view(std::move(shape)).shape();
  if (const auto inner = written_.views.find(base); inner != written_.views.end()) base = inner->second.first;
  // So views form no chain, and no cycle.
  check_file(view != base && kind_of(view) == Content::Tensor && !viewed_.contains(view), "a view is its own base");
  viewed_.insert(base);
  written_.views[view] = {base, std::move(shape)};
}

Traced MethodValues::output_of(Index index) {
  const Argument output = argument(index);
  if (const auto* value = std::get_if<ValueId>(&output)) return builder_[*value];
  if (const auto* list = std::get_if<Ints>(&output)) return builder_.indices(*list);
  check(kind_of(index) <= Content::Double, "the method returns something that is neither a tensor nor a number");
  return builder_.tensor_of(output, kind_of(index) == Content::Int    ? DType::kInt64
                                    : kind_of(index) == Content::Bool ? DType::kBool
                                                                      : DType::kFloat64);
}

std::vector<std::string> MethodValues::finish() {
  begin_node("output", "output");
  std::set<Index> returned_inputs;
  for (const Index index : items_of<Index>(method_->outputs())) {
    // ExecuTorch returns each written input too, ahead of the module's own results.
    if (inputs_.contains(index) && graph_->outputs.empty() && input_writes_.contains(inputs_.at(index)) &&
        returned_inputs.insert(index).second)
      continue;
    if (kind_of(index) != Content::Null) graph_->outputs.push_back(output_of(index));
  }
  for (const auto& [input, value] : input_writes_) graph_->input_writes.push_back({input, value});
  std::vector<std::string> without_first_values;
  for (auto& [place, state] : states_) {
    const TensorType type = (*graph_)[state.input].type;
    if (!state.first_value) without_first_values.push_back((*graph_)[state.input].name);
    const Buffer first = state.first_value ? *state.first_value : Buffer::zeros(type.byte_count());
    const ValueId last = type.byte_count() == 0 ? state.input : read_place(state.index, place).expand(type.shape);
    if (last == state.input) {
      (*graph_)[state.input].constant = first;
    } else {
      graph_->states.push_back({state.input, last, first});
    }
  }
  return without_first_values;
}

}  // namespace ferrule::core::pte
