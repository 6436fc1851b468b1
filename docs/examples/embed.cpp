// Lists what the installed backends can do, then runs a model on .npy files or on its own sample inputs.
#include <exception>
#include <ferrule/ferrule.hpp>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: embed MODEL [INPUT.npy...]\n";
    return 2;
  }
  const ferrule::Registry registry;
  for (const ferrule::PluginInfo& plugin : registry.plugins()) {
    std::cout << plugin.name << ' ' << plugin.version << ": " << plugin.operators.size() << " operators in "
              << name_of(plugin.precision) << " on " << plugin.device << '\n';
  }

  const ferrule::Program program = ferrule::compile(registry, argv[1], ferrule::Options().threads(2));
  std::vector<ferrule::Tensor> inputs = argc > 2 ? std::vector<ferrule::Tensor>() : program.sample_inputs();
  for (int file = 2; file < argc; ++file) inputs.push_back(ferrule::Tensor::load(argv[file]));

  ferrule::Runner runner(program);
  for (const ferrule::Tensor& output : runner.run(inputs)) {
    std::cout << "output of " << output.element_count() << ' ' << name_of(output.dtype());
    if (output.dtype() == ferrule::DType::kFloat32 && output.element_count() > 0)
      std::cout << ", starting with " << output.values<float>()[0];
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
