// The commands `run` and `bench`.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "../median.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "profile.hpp"
#include "stopwatch.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

std::string summary_of(const Tensor& tensor) {
  constexpr size_t kShownInFull = 10;
  if (tensor.element_count() == 0) return "empty";
  const Tensor wide = tensor.to(DType::kFloat64);
  const std::span<const double> values = wide.values<const double>();
  if (values.size() <= kShownInFull && !is_float(tensor.dtype())) {
    return fmt::format("[{}]", fmt::join(tensor.to(DType::kInt64).values<int64_t>(), ", "));
  }
  if (values.size() <= kShownInFull) return fmt::format("[{:.4g}]", fmt::join(values, ", "));
  if (const auto nans = std::ranges::count_if(values, [](double value) { return std::isnan(value); }); nans > 0) {
    return fmt::format("{} of {} are NaN", nans, values.size());
  }
  const auto largest = std::ranges::max_element(values);
  const double mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  return fmt::format("min {:.4g}, mean {:.4g}, max {:.4g} at index {}", std::ranges::min(values), mean, *largest,
                     largest - values.begin());
}

/// Copies the inputs that the model writes to, so that every call gets what the files hold.
std::vector<Tensor> unspoilt(const Program& program, std::vector<Tensor> inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (program.inputs()[index].is_written) inputs[index] = inputs[index].to(inputs[index].dtype());
  }
  return inputs;
}

}  // namespace

void run_model(const Arguments& arguments) {
  const Program program = open_model(arguments);
  const std::vector<Tensor> inputs = read_inputs(program, arguments);
  const std::filesystem::path folder = arguments.output;
  Runner runner(program);
  const std::vector<Tensor> outputs = runner.run(unspoilt(program, inputs));
  for (int call = 1; call < arguments.repeat; ++call) runner.run(unspoilt(program, inputs), outputs);

  std::error_code failure;
  if (!folder.empty()) std::filesystem::create_directories(folder, failure);
  if (failure) throw Error(fmt::format("cannot make the folder {}: {}", folder.string(), failure.message()));
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!folder.empty()) outputs[index].save(folder / fmt::format("output_{}.npy", index));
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
  const std::vector<Tensor> outputs = runner.run(inputs);
  const double first_time = warming.milliseconds();
  while (warming.milliseconds() < kWarmUpMilliseconds) runner.run(inputs, outputs);

  std::vector<double> times;
  const Stopwatch timing;
  const size_t runs = arguments.repeat > 0 ? static_cast<size_t>(arguments.repeat) : kFewestRuns;
  while (times.size() < runs || (arguments.repeat == 0 && timing.milliseconds() < kTimedMilliseconds)) {
    const Stopwatch call;
    runner.run(inputs, outputs);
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
