/* Lists what the installed backends can do, then runs a model on .npy files or on its own sample inputs. */
#include <ferrule/ferrule.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int has_worked) {
  if (has_worked) return;
  fprintf(stderr, "error: %s\n", ferrule_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: embed_c MODEL [INPUT.npy...]\n");
    return 2;
  }
  FerruleRegistry* registry = ferrule_registry_new(NULL, 0, FERRULE_SEARCH_INSTALLED);
  require(registry != NULL);
  const FerrulePluginInfo* plugin = NULL;
  for (size_t index = 0; (plugin = ferrule_registry_plugin(registry, index)) != NULL; ++index) {
    printf("%s %s: %zu operators in %s on %s\n", plugin->name, plugin->version, plugin->operator_count,
           ferrule_dtype_name(plugin->precision), plugin->device);
  }

  FerruleOptions* options = ferrule_options_new();
  require(ferrule_options_threads(options, 2) == FERRULE_OK);
  FerruleProgram* program = ferrule_compile(registry, argv[1], options);
  require(program != NULL);

  const size_t input_count = argc > 2 ? (size_t)argc - 2 : ferrule_program_input_count(program);
  const size_t output_count = ferrule_program_output_count(program);
  FerruleTensor** inputs = calloc(input_count + output_count, sizeof(FerruleTensor*));
  require(inputs != NULL);
  FerruleTensor** outputs = inputs + input_count;
  for (size_t index = 0; index < input_count; ++index) {
    inputs[index] = argc > 2 ? ferrule_tensor_load(argv[index + 2]) : ferrule_program_sample_input(program, index);
    require(inputs[index] != NULL);
  }

  FerruleRunner* runner = ferrule_runner_new(program);
  require(runner != NULL && ferrule_runner_run(runner, inputs, input_count, outputs, output_count) == FERRULE_OK);
  for (size_t index = 0; index < output_count; ++index) {
    const FerruleTensorInfo* output = ferrule_tensor_info(outputs[index]);
    printf("output of %zu %s", output->element_count, ferrule_dtype_name(output->dtype));
    if (output->dtype == FERRULE_FLOAT32 && output->element_count > 0)
      printf(", starting with %g", *(const float*)ferrule_tensor_data(outputs[index]));
    printf("\n");
  }

  for (size_t index = 0; index < input_count + output_count; ++index) ferrule_tensor_free(inputs[index]);
  free(inputs);
  ferrule_runner_free(runner);
  ferrule_program_free(program);
  ferrule_options_free(options);
  ferrule_registry_free(registry);
  return 0;
}
