// The commands `run` and `bench`.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>

#include "commands.hpp"
#include "host/system/median.hpp"
#include "host/system/stopwatch.hpp"
#include "inputs.hpp"
#include "output_files.hpp"
#include "profile.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

std::string summary_of(const Tensor& tensor) {
  constexpr int64_t kShownInFull = 10;
  const int64_t count = tensor.element_count();
  if (count == 0) return "empty";
  if (count <= kShownInFull) {
    return is_float(tensor.dtype())
               ? fmt::format("[{:.4g}]", fmt::join(tensor.to(DType::kFloat64).values<double>(), ", "))
               : fmt::format("[{}]", fmt::join(tensor.to(DType::kInt64).values<int64_t>(), ", "));
  }
  double lowest = INFINITY;
  double highest = -lowest;
  double sum = 0;
  int64_t place = 0;
  int64_t nans = 0;
  for (int64_t index = 0; index < count; ++index) {
    const auto value = load_as<double>(tensor.dtype(), tensor.data(), index);
    nans += std::isnan(value) ? 1 : 0;
    sum += value;
    lowest = std::min(lowest, value);
    if (value > highest) std::tie(highest, place) = std::pair(value, index);
  }
  if (nans > 0) return fmt::format("{} of {} are NaN", nans, count);
  return fmt::format("min {:.4g}, mean {:.4g}, max {:.4g} at index {}", lowest, sum / static_cast<double>(count),
                     highest, place);
}

/// Copies the inputs that the model writes to, so that every call gets what the files hold.
std::vector<Tensor> unspoilt(const Program& program, std::vector<Tensor> inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (program.inputs()[index].is_written) inputs[index] = inputs[index].to(inputs[index].dtype());
  }
  return inputs;
}

/// Writes into the last call's outputs, unless their shapes may change.
void run_again(const Program& program, Runner& runner, const std::vector<Tensor>& inputs,
               std::vector<Tensor>& outputs) {
  const auto is_fixed = [](const TensorInfo& output) { return output.free_dims.empty(); };
  if (std::ranges::all_of(program.outputs(), is_fixed)) return runner.run(inputs, outputs);
  outputs = runner.run(inputs);
}

}  // namespace

void run_model(const Arguments& arguments) {
  const Program program = open_model(arguments);
  const std::vector<Tensor> inputs = read_inputs(program, arguments);
  Runner runner(program);
  if (arguments.random_seed) runner.seed(*arguments.random_seed);
  std::vector<Tensor> outputs = runner.run(unspoilt(program, inputs));
  for (int call = 1; call < arguments.repeat; ++call) run_again(program, runner, unspoilt(program, inputs), outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (program.outputs()[index].is_complex) outputs[index] = outputs[index].as_complex();
  }

  if (!arguments.output.empty()) save_outputs(outputs, arguments);
  for (size_t index = 0; index < outputs.size(); ++index) {
    say(fmt::format("output_{}: {}  {}", index, type_text({"", outputs[index].dtype(), outputs[index].shape()}),
                    summary_of(outputs[index])));
  }
}

void bench_model(const Arguments& arguments) {
  constexpr double kWarmUpMilliseconds = 200;
  constexpr double kTimedMilliseconds = 1000;
  constexpr size_t kFewestRuns = 5;
  check_spares_model(arguments, arguments.trace, "--trace");
  const Stopwatch loading;
  const Program program = open_model(arguments);
  Runner runner(program);
  const double load_time = loading.milliseconds();

  const std::vector<Tensor> inputs = read_inputs(program, arguments);
  const Stopwatch warming;
  std::vector<Tensor> outputs = runner.run(inputs);
  const double first_time = warming.milliseconds();
  while (warming.milliseconds() < kWarmUpMilliseconds) run_again(program, runner, inputs, outputs);

  std::vector<double> times;
  const Stopwatch timing;
  const size_t runs = arguments.repeat > 0 ? static_cast<size_t>(arguments.repeat) : kFewestRuns;
  while (times.size() < runs || (arguments.repeat == 0 && timing.milliseconds() < kTimedMilliseconds)) {
    const Stopwatch call;
    run_again(program, runner, inputs, outputs);
    times.push_back(call.milliseconds());
  }
  std::ranges::sort(times);
  const double median = median_of(times);
  const double slow = times[times.size() * 9 / 10];
  constexpr size_t kMostProfiledCalls = 200;
  std::vector<StepProfile> steps;
  if (arguments.profiles || !arguments.trace.empty())
    steps = runner.profile(inputs, std::min(times.size(), kMostProfiledCalls));
  if (!arguments.trace.empty()) write_trace(steps, arguments.trace);
  if (arguments.wants_json) {
    Json json({{"load_ms", load_time},
               {"first_ms", first_time},
               {"median_ms", median},
               {"min_ms", times.front()},
               {"p90_ms", slow},
               {"runs", times.size()}});
    if (arguments.profiles) json["profile"] = profile_json(steps);
    say_json(json);
    return;
  }
  say(fmt::format("load {:.1f} ms, first call {:.3f} ms", load_time, first_time));
  say(fmt::format("median {:.3f} ms over {} (fastest {:.3f}, 90th percentile {:.3f})", median,
                  counted(times.size(), "call"), times.front(), slow));
  if (arguments.profiles) say_profile(steps);
}

}  // namespace ferrule::cli
