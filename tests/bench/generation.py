"""Times SmolLM2-135M beside llama.cpp and ONNX Runtime GenAI, on two threads, in tokens a second."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import decoders
import generation_suite
import numpy as np
import transformers
from timing import header, markdown, served

THREADS = 2
PROMPT = 128
LATE = 1500
CHECKED_TOKENS = 8


def bandwidth() -> float:
    """The bytes that the threads read in a second, at best."""
    arrays = [np.ones(100_000_000, np.float32) for _ in range(THREADS)]
    seconds = []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(9):
            start = time.perf_counter()
            list(pool.map(np.max, arrays))
            seconds.append(time.perf_counter() - start)
    return sum(array.nbytes for array in arrays) / min(seconds)


def bytes_for_a_token(form: str) -> float:
    """The weights of the linear layers, with a float32 scale for each group of 4-bit ones."""
    return 134.48e6 * {"float32": 4, "bfloat16": 2, "int8": 1, "8da4w": 0.5 + 4 / 32}[form]


def row(form: str, task: str, rounds: list[tuple[float, ...]]) -> str:
    """Each round has Ferrule's speed and then the peers'."""
    own, *peers = zip(*rounds, strict=True)
    ratios = sorted(np.divide(own, max(peers, key=statistics.median)))
    speeds = [f"{statistics.median(each):.0f}" for each in (own, *peers)] + [""] * (2 - len(peers))
    return markdown(form, task, *speeds, f"**{statistics.median(ratios):.2f}**", f"{ratios[0]:.2f} to {ratios[-1]:.2f}")


def race(form: str, text: list[int], options: argparse.Namespace, stack: ExitStack) -> str:
    """Prints the form's speeds, and returns its row of the second table."""
    program = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model.frl"
    source = generation_suite.for_ferrule(form)
    subprocess.run(
        [options.ferrule, "compile", source, "--shape", "input_ids=1x1", "-o", program],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    models = {"Ferrule": program, "llama.cpp": generation_suite.for_llama_cpp(form)}
    if form == "8da4w":
        models["ONNX Runtime GenAI"] = generation_suite.for_onnx_runtime()
    starts, askers = [], []
    for runtime, model in models.items():
        if model.is_file():
            model.read_bytes()  # into the page cache
        start, ask = stack.enter_context(
            served(runtime, "generation_peer.py", model, THREADS, json.dumps(text[:PROMPT]))
        )
        if start["tokens"][:CHECKED_TOKENS] != text[PROMPT : PROMPT + CHECKED_TOKENS]:
            sys.exit(f"{runtime} in {form} does not go on with the text")
        starts.append(start)
        askers.append(ask)

    early = [list(zip(*(ask(text[:PROMPT]) for ask in askers), strict=True)) for _ in range(options.rounds)]
    late = [tuple(ask(text[:LATE])[1] for ask in askers) for _ in range(options.rounds // 2)]
    print(row(form, "Prompt", [prompt for prompt, _ in early]))
    print(row(form, "Decoding", [decoding for _, decoding in early]), flush=True)
    if late:
        print(row(form, f"At {LATE:,}", late), flush=True)
    share = statistics.median(decoding[0] for _, decoding in early) * bytes_for_a_token(form) / bandwidth()
    return markdown(form, f"{share:.0%}", *(f"{start[key]:.0f}" for key in ("first_ms", "mb") for start in starts[:2]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench generation", description=__doc__)
    parser.add_argument("ferrule", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("forms", nargs="*", metavar="FORM", help=f"some of {', '.join(decoders.FORMS)}")
    parser.add_argument("--rounds", type=int, default=7, help="half as many at the late position (default: 7)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.forms) - set(decoders.FORMS):
        parser.error(f"unknown forms: {', '.join(sorted(unknown))}")
    # Any form of the model can go on with this, so a wrong token shows a runtime that is set up wrongly.
    text = transformers.AutoTokenizer.from_pretrained(decoders.CHAT_MODEL).encode(
        "The quick brown fox jumps over the lazy dog. " * (LATE // 8)
    )
    print(
        header("Form", "Task", "Ferrule", "llama.cpp", "ONNX Runtime GenAI", "Times as fast", "Range over the rounds")
    )
    rows = []
    for form in options.forms or decoders.FORMS:
        with ExitStack() as stack:
            rows.append(race(form, text, options, stack))
    print(
        "",
        header("Form", "Of the bandwidth", "First token, ms", "llama.cpp's", "Memory, MB", "llama.cpp's"),
        *rows,
        sep="\n",
    )
    print(f"\nBandwidth: {bandwidth() / 1e9:.1f} GB/s.")


if __name__ == "__main__":
    main()
