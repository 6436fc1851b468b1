// Classifies a drawn digit with Ferrule's C++ API, and shows which backend ran what.
#include <exception>
#include <ferrule/ferrule.hpp>
#include <iomanip>
#include <iostream>

namespace {

void draw(const ferrule::Tensor& image) {
  constexpr std::string_view kShades = " .+##";
  const std::span<const float> pixels = image.values<const float>();
  for (size_t at = 0; at < pixels.size(); ++at) {
    std::cout << std::string(2, kShades.at(static_cast<size_t>(pixels[at] * 4))) << (at % 8 == 7 ? "\n" : "");
  }
}

void classify(const char* model) {
  const ferrule::Registry registry;
  const ferrule::Program program = ferrule::compile(registry, model);
  const std::vector<ferrule::Tensor> inputs = program.sample_inputs();
  const std::vector<ferrule::Tensor> outputs = ferrule::Runner(program).run(inputs);

  draw(inputs[0]);
  const int64_t digit = outputs[0].values<int64_t>()[0];
  std::cout << "\nprediction: " << digit << " (probability " << std::setprecision(4)
            << outputs[1].values<float>()[digit] << ")\n\n";
  for (const ferrule::NodeInfo& node : program.explain()) {
    std::cout << std::left << std::setw(11) << node.backend << std::setw(28) << node.target << node.name << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: ferrule_demo docs/demo/digits.pt2\n";
    return 2;
  }
  try {
    classify(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
