// RNN, GRU and LSTM, unrolled over time.
#include "core/operators/families.hpp"

namespace ferrule::core {
namespace {

enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

/// The hidden state, and an LSTM's cell state after it.
using Memory = std::vector<Traced>;

Traced linear(Traced x, const Argument& weight, const Argument& bias) {
  return x.call("aten.linear.default", {weight, bias});
}

/// `fresh` and `recalled` are the products with the input and with the hidden state, with their gates side by side.
Memory advance(Cell cell, Traced fresh, Traced recalled, const Memory& memory) {
  const auto gate = [&](Traced gates, int64_t index) {
    const int64_t width = memory.back().size(-1);
    return gates.slice(-1, index * width, (index + 1) * width);
  };
  if (cell == Cell::kGru) {
    const Traced reset = sigmoid(gate(fresh, 0) + gate(recalled, 0));
    const Traced update = sigmoid(gate(fresh, 1) + gate(recalled, 1));
    const Traced candidate = tanh(gate(fresh, 2) + reset * gate(recalled, 2));
    return {(memory[0] - candidate) * update + candidate};
  }
  const Traced gates = recalled + fresh;
  if (cell != Cell::kLstm) return {cell == Cell::kTanh ? tanh(gates) : gates.call("aten.relu.default")};
  const Traced opened = sigmoid(gates);
  const Traced kept = gate(opened, 1) * memory[1] + gate(opened, 0) * tanh(gate(gates, 2));
  return {gate(opened, 3) * tanh(kept), kept};
}

Memory initial_memory(Call& call, Cell cell) {
  if (cell != Cell::kLstm) return {call.tensor("hx")};
  const ValueIds& pair = call.get<ValueIds>("hx");
  check(pair.size() == 2, "needs a hidden state and a cell state");
  return {call.builder()[pair[0]], call.builder()[pair[1]]};
}

template <Cell Kind>
Results one_step(Call& call) {
  const Memory memory = initial_memory(call, Kind);
  const Traced fresh = linear(call.self(), call["w_ih"], call["b_ih"]);
  const Memory next = advance(Kind, fresh, linear(memory[0], call["w_hh"], call["b_hh"]), memory);
  return ValueIds(next.begin(), next.end());
}

/// One layer in one direction. Its weights are those for the input and the hidden state, then any biases for the two,
/// then any projection.
Traced sweep(Cell cell, Traced sequence, std::span<const ValueId> weights, bool is_backward, Memory& memory) {
  const auto bias = [&](size_t side) { return weights.size() >= 4 ? Argument(weights[2 + side]) : None{}; };
  const Traced fresh = linear(sequence, weights[0], bias(0));
  ValueIds outputs(sequence.size(0));
  for (int64_t step = 0; step < sequence.size(0); ++step) {
    const int64_t time = is_backward ? sequence.size(0) - 1 - step : step;
    const Traced recalled = linear(memory[0], weights[1], bias(1));
    memory = advance(cell, select(fresh, 0, time), recalled, memory);
    if (weights.size() % 2 == 1) memory[0] = linear(memory[0], weights.back(), None{});
    outputs[time] = memory[0];
  }
  return stack(sequence.builder(), outputs, 0);
}

template <Cell Kind>
Results all_steps(Call& call) {
  constexpr int64_t kMaxSteps = 1 << 16U;
  check(!call.get<bool>("train") || call.number("dropout") == 0, "{}", kInTraining);
  const auto in_time_order = [&](Traced x) { return call.get<bool>("batch_first") ? x.transpose(0, 1) : x; };
  const Memory initial = initial_memory(call, Kind);
  const std::span<const ValueId> weights = call.get<ValueIds>("params");
  const int64_t sweeps = initial[0].size(0);
  const int64_t directions = call.get<bool>("bidirectional") ? 2 : 1;
  Traced sequence = in_time_order(call.self());
  check(sweeps > 0 && std::ssize(weights) >= 2 * sweeps, "lacks weights");
  check(sequence.size(0) <= kMaxSteps / sweeps, "would unroll to more than {} steps", kMaxSteps);

  const size_t share = weights.size() / sweeps;
  std::vector<ValueIds> finals(initial.size());
  ValueIds outputs;
  for (int64_t index = 0; index < sweeps; ++index) {
    Memory memory;
    for (const Traced part : initial) memory.push_back(select(part, 0, index));
    outputs.push_back(sweep(Kind, sequence, weights.subspan(index * share, share), index % directions == 1, memory));
    for (size_t part = 0; part < memory.size(); ++part) finals[part].push_back(memory[part]);
    if (std::ssize(outputs) == directions) sequence = cat(call.builder(), std::exchange(outputs, {}), -1);
  }
  ValueIds results{in_time_order(sequence)};
  for (const ValueIds& parts : finals) results.push_back(stack(call.builder(), parts, 0));
  return results;
}

}  // namespace

std::vector<Row> recurrent_operators() {
  constexpr const char* kLayers =
      "Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, "
      "bool bidirectional, bool batch_first";
  constexpr const char* kCell =
      "Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None";
  return {
      {kSpelling, "aten.rnn_tanh.input", kLayers, all_steps<Cell::kTanh>},
      {kSpelling, "aten.rnn_relu.input", kLayers, all_steps<Cell::kRelu>},
      {kSpelling, "aten.gru.input", kLayers, all_steps<Cell::kGru>},
      {kSpelling, "aten.lstm.input",
       "Tensor input, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, "
       "bool bidirectional, bool batch_first",
       all_steps<Cell::kLstm>},
      {kSpelling, "aten.rnn_tanh_cell.default", kCell, one_step<Cell::kTanh>},
      {kSpelling, "aten.rnn_relu_cell.default", kCell, one_step<Cell::kRelu>},
      {kSpelling, "aten.gru_cell.default", kCell, one_step<Cell::kGru>},
      {kSpelling, "aten.lstm_cell.default",
       "Tensor input, Tensor[] hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None",
       one_step<Cell::kLstm>},
  };
}

}  // namespace ferrule::core
