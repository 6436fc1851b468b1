"""Times Ferrule beside ONNX Runtime, OpenVINO, ExecuTorch and PyTorch on the same float32 models.

The speed of a shared machine drifts, so the runtimes take turns in short rounds, and only their ratios are results.
A run of all the models with Ferrule's own placement also rewrites its table in docs/speed.md, and the chart.
"""

import argparse
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import int8_models
import suite
from report import Result, publish, summary, table_header, table_row
from timing import check_answer, ferrule_with, json_from, peer

# A peer that is this far behind another after three rounds sits out the rest.
FAR_BEHIND = 1.4


def models_for_peers(name: str, folder: Path) -> dict[str, object]:
    files: dict[str, object] = {"ONNX Runtime": folder / "model.onnx", "OpenVINO": folder / "model.onnx"}
    try:
        files["ExecuTorch"] = int8_models.executorch_xnnpack(folder)
    except ValueError as failure:
        print(f"ExecuTorch cannot lower {folder.name}: {str(failure).splitlines()[0]}", file=sys.stderr)
    return files | {"PyTorch": name}


def compare(name: str, options: argparse.Namespace) -> Result:
    folder = suite.exported(name, options.batch)
    placed = [folder / "model.pt2", *(["--backends", options.backends] if options.backends else [])]
    operations = sum(node["operations"] for node in json_from(options.ferrule, "explain", *placed, "--json")["nodes"])
    with ExitStack() as stack:
        contenders = {
            runtime: stack.enter_context(peer(runtime, model, folder / "inputs.npz", options.threads))
            for runtime, model in models_for_peers(name, folder).items()
        }
        contenders["Ferrule"] = ferrule_with(
            options.ferrule, *placed, "-i", folder / "inputs.npz", "--threads", options.threads
        )
        for runtime, contender in contenders.items():
            check_answer(runtime, contender, folder)

        result = Result(name, operations, {runtime: [] for runtime in contenders}, [])
        for done in range(options.rounds):
            if done == 3:
                medians = {runtime: statistics.median(result.times[runtime]) for runtime in contenders}
                bound = FAR_BEHIND * min(time for runtime, time in medians.items() if runtime != "Ferrule")
                contenders = {
                    key: value for key, value in contenders.items() if key == "Ferrule" or medians[key] < bound
                }
            for runtime, contender in contenders.items():
                result.times[runtime].append(contender.time_round())
            peak = subprocess.check_output([options.ferrule.with_name("ferrule_peak"), str(options.threads)])
            result.peaks.append(float(peak))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("ferrule", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(suite.RECIPES)}")
    parser.add_argument("--threads", type=int, default=2, help="for every runtime (default: 2)")
    parser.add_argument("--batch", type=int, default=1, help="(default: 1)")
    parser.add_argument("--rounds", type=int, default=15, help="of half a second for each runtime (default: 15)")
    parser.add_argument("--backends", help="Ferrule's order of priority (default: its own choice)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.models) - set(suite.RECIPES):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")

    is_usual = (options.threads, options.batch) == (2, 1)
    groups = [options.models] if options.models else [suite.HEADLINE, suite.OTHERS][: 2 if is_usual else 1]
    results: list[list[Result]] = []
    for group in groups:
        print(table_header())
        results.append([])
        for name in group:
            results[-1].append(compare(name, options))
            print(table_row(results[-1][-1]), flush=True)
        print(summary(results[-1]), end="\n\n")
    if not options.models and not options.backends:
        publish(f"{options.threads} threads, batch {options.batch}", results, draws_chart=is_usual)


if __name__ == "__main__":
    main()
