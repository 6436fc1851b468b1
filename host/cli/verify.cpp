// The command `verify`.
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "host/inspect/presentation/progress.hpp"
#include "host/inspect/presentation/verification.hpp"
#include "inputs.hpp"
#include "terminal.hpp"

namespace ferrule::cli {

void verify_model(const Arguments& arguments) {
  check_spares_model(arguments, arguments.output, "-o");
  const Program program = open_model(arguments);
  const std::vector<Tensor> inputs = read_inputs(program, arguments);
  const Verification verification =
      presentation::showing_progress([&] { return program.verify(inputs, {arguments.minimum_snr, arguments.output}); });
  if (arguments.wants_json) {
    say_json(presentation::verification_json(verification));
  } else {
    say(presentation::verification_text(verification));
  }
  if (verification.has_passed) return;
  if (!verification.departure) throw Error("the outputs depart from the reference backend's");
  if (arguments.output.empty()) {
    tell("note", "-o FILE.frl saves the node and its inputs as a reproducer");
  } else if (verification.departure->is_reproduced) {
    tell("note", fmt::format("wrote {}, in which `ferrule verify` finds the same", arguments.output));
  } else {
    tell("note", fmt::format("wrote {}, but there the node is within its tolerance", arguments.output));
  }
  throw Error(fmt::format("the node {} departs on {}", verification.departure->node.name,
                          verification.departure->node.backend));
}

}  // namespace ferrule::cli
