// The grammar of the `ferrule` command.
#include <CLI/CLI.hpp>
#include <boost/algorithm/string.hpp>
#include <cstdio>
#include <exception>

#include "commands.hpp"
#include "spelling.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

constexpr int kBadInput = 1;
constexpr int kWrongUsage = 2;

/// Replaces a flag's value by what the function makes of it. An Error from that is wrong usage.
CLI::Validator reading(const std::function<std::string(const std::string&)>& read) {
  const auto validate = [read](std::string& word) -> std::string {
    try {
      word = read(word);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  return {validate, ""};
}

CLI::Validator in_unit(std::string_view unit) {
  return reading([unit](const std::string& word) { return without_unit(word, unit); });
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ferrule " + std::string(version()));
    app_.require_subcommand(0, 1);
    app_.ignore_case();
    app_.footer(
        "MODEL is a .pt2 from torch.export.save, a .frl from `ferrule compile`, or a .pte.\n"
        "Run `ferrule COMMAND --help` for a command's options and an example.\n"
        "Exit status: 0 success, 1 bad input or a failed check, 2 wrong usage.");

    add_json(add_command("plugins", "List the installed backends, and what failed to load", "--plugin-dir ./my-plugins",
                         list_plugins));

    CLI::App& ops = add_command("ops", "List the operators and dtypes of each backend", "onednn cpu", list_operators);
    ops.add_option("BACKEND", arguments_.backends, "The backends to list (default: all)")->delimiter(',');
    ops.add_flag("--signatures", arguments_.wants_signatures,
                 "List each operator's arguments as a visitor sees them (default: of all that can be offered)");
    add_json(ops);

    CLI::App& explain = add_model_command("explain", "Show where each node goes, and why not elsewhere",
                                          "model.pt2 --backends cpu", explain_model);
    CLI::Option* page =
        explain.add_option("--html", arguments_.output, "Write it as one searchable page")->type_name("FILE.html");
    explain.add_flag("--profile", arguments_.profiles, "Run the model, and show each step's time on the page")
        ->needs(page);
    add_inputs(explain);
    add_json(explain);

    CLI::App& compile =
        add_model_command("compile", "Write a .frl program that is ready to load, or a .pte for ExecuTorch",
                          "model.pt2 -o model.frl", compile_model);
    compile.add_option("-o,--output", arguments_.output, "The file to write: a .frl or a .pte")
        ->type_name("FILE")
        ->required();

    CLI::App& run = add_model_command("run", "Run a model and summarise its outputs",
                                      "model.pt2 -i image.npy -o results", run_model);
    add_inputs(run);
    add_repeat(run, "Call one runner N times, and keep the last outputs");
    run.add_option("--seed", arguments_.random_seed, "Start the model's random numbers here (default: anywhere)")
        ->type_name("N")
        ->check(CLI::NonNegativeNumber.description(""));
    run.add_option("-o,--output", arguments_.output, "Write output_0.npy, output_1.npy, ... to this folder")
        ->type_name("DIR");

    CLI::App& bench =
        add_model_command("bench", "Time loading and running a model", "model.pt2 --threads 2", bench_model);
    add_inputs(bench);
    add_repeat(bench, "Time N calls (default: as many as fit in a second)");
    bench.add_flag("--profile", arguments_.profiles, "Also show the time by backend, operator, module and node");
    bench.add_option("--trace", arguments_.trace, "Also write a trace of some calls, for Perfetto")
        ->type_name("FILE.json");
    add_json(bench);

    CLI::App& verify = add_model_command("verify", "Find the first node that departs from the reference backend",
                                         "model.pt2 -i image.npy --backends xnnpack -o node.frl", verify_model);
    add_inputs(verify);
    verify.add_option("-o,--output", arguments_.output, "Save that node and its inputs as a reproducer")
        ->type_name("FILE.frl");
    verify.add_option("--min-snr", arguments_.minimum_snr, "Judge by this signal-to-noise ratio, not by tolerances")
        ->type_name("DB")
        ->transform(in_unit("dB"))
        ->check(CLI::Range(0.0, 400.0));
    add_json(verify);

    CLI::App& extract = add_model_command("extract", "Write each graph backend's payload, and manifest.json",
                                          "model.frl -o payloads", extract_payloads);
    extract.add_option("-o,--output", arguments_.output, "The folder to write to")->type_name("DIR")->required();

    // The wheel's command takes this one itself.
    add_bare_command(
        "chat", "Talk to a language model (needs the Python package)", "model.frl --tokenizer NAME",
        [](const Arguments& /*arguments*/) {
          throw Error("chat is part of the Python package: pip install 'ferrule[chat]', and use its command");
        })
        .allow_extras();

    add_conformance();

    CLI::App& scaffold = add_bare_command("new-plugin", "Write a small backend project to start from",
                                          "acme --kind graph", write_new_plugin);
    scaffold.add_option("NAME", arguments_.name, "The backend's name, and the new folder's")->required();
    scaffold
        .add_option("--kind", arguments_.kind,
                    "step runs single nodes (the default), graph compiles partitions, device has its own memory")
        ->transform(CLI::IsMember({"step", "graph", "device"}, CLI::ignore_case));
  }

  int run(int argc, char** argv) {
    try {
      std::vector<std::string> words = tidy_words({argv + 1, argv + argc});
      std::ranges::reverse(words);  // CLI11 takes them from the back.
      app_.parse(words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const std::string command =
          app_.get_subcommands().empty() ? "" : app_.get_subcommands().front()->get_name() + " ";
      tell("error", fmt::format("{}\nRun `ferrule {}--help` for the usage.", error.what(), command));
      return kWrongUsage;
    }
    if (app_.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app_.help());
      return kWrongUsage;
    }
    if (std::fflush(stdout) != 0) throw Error("cannot write the results to stdout");
    return 0;
  }

 private:
  using Command = void (*)(const Arguments&);

  /// An option that may be repeated, but takes one word each time, so that MODEL can follow it.
  static CLI::Option* add_repeatable(CLI::App& command, const char* names, std::vector<std::string>& words,
                                     const char* type, const char* help) {
    return command.add_option(names, words, help)->type_name(type)->allow_extra_args(false);
  }

  template <class Count>
  static CLI::Option* add_count(CLI::App& command, const char* name, Count& count, const char* help) {
    return command.add_option(name, count, help)->type_name("N")->transform(reading(plain_count));
  }

  CLI::App& add_bare_command(const char* name, const char* help, const char* example, Command action) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.footer(fmt::format("Example: ferrule {} {}", name, example));
    command.callback([this, action] { action(arguments_); });
    return command;
  }

  CLI::App& add_command(const char* name, const char* help, const char* example, Command action) {
    CLI::App& command = add_bare_command(name, help, example, action);
    add_repeatable(command, "--plugin-dir", arguments_.plugin_folders, "DIR",
                   "Look for plugins here first; may be repeated");
    add_repeatable(command, "--option", arguments_.options, "BACKEND.KEY=VALUE",
                   "Set an option that `ferrule plugins` lists")
        ->transform(reading([](const std::string& word) {
          const size_t equals = word.find('=');
          if (equals == std::string::npos) throw Error("write it as BACKEND.KEY=VALUE");
          return boost::trim_copy(word.substr(0, equals)) + '=' + boost::trim_copy(word.substr(equals + 1));
        }));
    return command;
  }

  CLI::App& add_model_command(const char* name, const char* help, const char* example, Command action) {
    CLI::App& command = add_command(name, help, example, action);
    command.add_option("MODEL", arguments_.model, "A .pt2, a .frl, a .pte, or a file in a backend's own format")
        ->type_name("FILE")
        ->required();
    add_repeatable(command, "--backends", arguments_.backends, "A,B",
                   "An order of priority, with cpu and reference behind it")
        ->delimiter(',');
    add_repeatable(command, "--pin", arguments_.pins, kPinForm,
                   "Place a module (layer1.0) or an operator (aten.linear) on a backend")
        ->check(reading([](const std::string& word) {
          parse_pairs(word, kPinForm);
          return word;
        }));
    add_repeatable(command, "--shape", arguments_.shapes, kShapeForm,
                   "Lower this input shape ahead; naming an input again starts another set")
        ->check(reading([](const std::string& word) {
          for (const auto& [name, shape] : parse_pairs(word, kShapeForm)) parse_shape(shape);
          return word;
        }));
    command.add_flag("--no-new-shapes", arguments_.forbids_new_shapes,
                     "Refuse input shapes that were not lowered ahead");
    command.add_option("--model", arguments_.model_name, "Pick one of several models in a .pt2, or a method of a .pte")
        ->type_name("NAME");
    command.add_flag("--strict", arguments_.is_strict,
                     "Fail, with the reasons, if the named backends leave a node over");
    command.add_flag("--tune", arguments_.tunes, "Time several placements on this machine, and keep the fastest");
    command
        .add_option("--max-memory", arguments_.memory_limit,
                    "Refuse a model that needs more, such as 1.5G (default: all that the machine or container has)")
        ->transform(reading([](const std::string& word) { return std::to_string(parse_size(word)); }))
        ->type_name("SIZE");
    add_threads(command);
    return command;
  }

  void add_threads(CLI::App& command) {
    add_count(command, "--threads", arguments_.threads,
              "Use at most N threads (default: one for each core, within the container's CPU quota)")
        ->check(CLI::Range(1, 1024));
  }

  void add_conformance() {
    CLI::App& command = add_command("conformance", "Test a plugin against the reference backend and the ABI's rules",
                                    "build/libferrule_acme.so --filter conv", check_conformance);
    command.add_option("PLUGIN", arguments_.name, "A backend's name, or the path of a library")
        ->required()
        ->transform(reading([](const std::string& word) {
          const bool is_path = word.find_first_of("/.") != std::string::npos || std::filesystem::is_regular_file(word);
          return is_path ? word : boost::to_lower_copy(boost::trim_copy(word));
        }));
    command.add_option("--filter", arguments_.filter, "Only the cases whose OPERATOR/DTYPE contains this");
    add_count(command, "--seed", arguments_.seed, "Makes other cases (default: 1)");
    add_count(command, "--cases", arguments_.cases, "How many to make (default: at least 1000)")
        ->check(CLI::Range(0, 100'000'000));
    command.add_option("--timeout", arguments_.timeout, "The time for one case (default: 10)")
        ->type_name("SECONDS")
        ->transform(in_unit("s"))
        ->check(CLI::Range(0.01, 86400.0));
    command.add_option("--replay", arguments_.replay, "Run one printed case in this process, for a debugger")
        ->type_name("CASE");
    command.add_option("--junit", arguments_.output, "Also write the results as JUnit XML")->type_name("FILE");
    add_threads(command);
    add_json(command);
  }

  void add_inputs(CLI::App& command) {
    add_repeatable(command, "-i,--input", arguments_.inputs, "[NAME=]FILE.npy",
                   "One for each input, or a .npz of several; unnamed ones go in order (default: the samples)");
  }

  void add_repeat(CLI::App& command, const char* help) {
    add_count(command, "--repeat", arguments_.repeat, help)->check(CLI::Range(1, 1'000'000'000));
  }

  void add_json(CLI::App& command) { command.add_flag("--json", arguments_.wants_json, "Print JSON"); }

  CLI::App app_{"Compiles and runs PyTorch models on backends that are loaded at run time.", "ferrule"};
  Arguments arguments_;
};

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if stderr itself fails
  try {
    return ferrule::cli::CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    ferrule::cli::tell("error", error.what());
    return ferrule::cli::kBadInput;
  }
}
