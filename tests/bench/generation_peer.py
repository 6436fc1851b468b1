"""Serves one runtime with one language model: makes a first answer, and times another for each prompt on stdin.

usage: generation_peer.py RUNTIME MODEL THREADS FIRST_PROMPT
"""

import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
from peer import peak_megabytes

CAPACITY = 2048
NEW_TOKENS = 64

Generate = Callable[[list[int]], Iterator[int]]
"""Starts a fresh conversation, and yields its greedy tokens."""
Loader = Callable[[str, int], Generate]


def with_ferrule() -> Loader:
    import ferrule

    def load(path: str, threads: int) -> Generate:
        model = ferrule.load(path, threads=threads)

        def generate(prompt: list[int]) -> Iterator[int]:
            model.reset()
            return model.generate(prompt)

        return generate

    return load


def with_llama_cpp() -> Loader:
    import llama_cpp as llama

    llama._logger.set_verbose(False)

    def load(path: str, threads: int) -> Generate:
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
        settings = llama.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = CAPACITY, threads, threads
        context = llama.llama_init_from_model(model, settings)
        vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

        def generate(tokens: list[int]) -> Iterator[int]:
            llama.llama_memory_clear(llama.llama_get_memory(context), False)
            while True:
                ids = (llama.llama_token * len(tokens))(*tokens)
                if llama.llama_decode(context, llama.llama_batch_get_one(ids, len(tokens))) != 0:
                    sys.exit("llama.cpp cannot decode")
                tokens = [int(np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (vocabulary,)).argmax())]
                yield tokens[0]

        return generate

    return load


def with_onnx_runtime() -> Loader:
    import onnxruntime_genai as genai

    def load(path: str, threads: int) -> Generate:
        config = genai.Config(path)
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
        model = genai.Model(config)
        settings = genai.GeneratorParams(model)
        settings.set_search_options(do_sample=False, max_length=CAPACITY)
        generator = genai.Generator(model, settings)

        def generate(prompt: list[int]) -> Iterator[int]:
            generator.rewind_to(0)
            generator.append_tokens(prompt)
            while True:
                generator.generate_next_token()
                yield int(generator.get_next_tokens()[0])

        return generate

    return load


RUNTIMES = {"Ferrule": with_ferrule, "llama.cpp": with_llama_cpp, "ONNX Runtime GenAI": with_onnx_runtime}


def main(runtime: str, model: str, threads: str, first_prompt: str) -> None:
    load = RUNTIMES[runtime]()
    idle, start = peak_megabytes(), time.perf_counter()
    generate = load(model, int(threads))
    answer = generate(json.loads(first_prompt))
    tokens, first_ms = [next(answer)], (time.perf_counter() - start) * 1000
    tokens += itertools.islice(answer, NEW_TOKENS)
    print(json.dumps({"tokens": tokens, "first_ms": first_ms, "mb": peak_megabytes() - idle}), flush=True)
    for line in sys.stdin:
        prompt, start = json.loads(line), time.perf_counter()
        times = [time.perf_counter() for _ in itertools.islice(generate(prompt), NEW_TOKENS + 1)]
        print(json.dumps([len(prompt) / (times[0] - start), NEW_TOKENS / (times[-1] - times[0])]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
