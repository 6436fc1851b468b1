"""Generating with a tiny Llama, against PyTorch's greedy tokens."""

import copy
import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from support.command import BUILD, FILES

import ferrule

ANSWERS = dict(np.load(FILES / "llama.npz"))
TEXT = ANSWERS["text"].tolist()
LENGTHS = [int(name.removeprefix("after_")) for name in ANSWERS if name.startswith("after_")]
AFTER_6 = ANSWERS["after_6"].tolist()


@pytest.fixture
def model():
    return ferrule.load(FILES / "llama.pt2")


@pytest.mark.parametrize("backend", ["cpu", "reference", "onednn", "xnnpack"])
@pytest.mark.parametrize("name", ["llama.pt2", "llama_fixed.pt2"])
def test_prompts_of_any_length_give_pytorchs_tokens(name, backend, tmp_path):
    ferrule.load(FILES / name, backends=backend).save(tmp_path / "model.frl")
    model = ferrule.load(tmp_path / "model.frl")
    assert backend in {node["backend"] for node in model.explain().nodes}
    for length in LENGTHS:
        model.reset()
        assert list(model.generate(TEXT[:length], max_new_tokens=12)) == ANSWERS[f"after_{length}"].tolist(), length


def test_the_decoders_parts_are_fused_on_cpu(model):
    nodes = model.explain().nodes
    counts = Counter(node["target"] for node in nodes)
    assert {node["backend"] for node in nodes} == {"cpu"}
    assert (counts["ferrule.cache_attention.default"], counts["ferrule.rotary.default"]) == (2, 4)
    assert (counts["aten.rms_norm.default"], counts["aten.expand.default"]) == (5, 0)


def test_prompts_bring_no_new_shapes_to_the_cache(model):
    for length in range(1, 60):
        model.reset()
        next(model.generate(TEXT[:length]))
    assert model.shape_cache().misses == 1


def test_a_further_call_goes_on_with_the_conversation(model):
    answer = model.generate(TEXT[:6])
    assert [next(answer) for _ in range(3)] == AFTER_6[:3]
    assert list(model.generate(AFTER_6[3:7], max_new_tokens=5)) == AFTER_6[7:]
    with pytest.raises(ferrule.Error, match="ended by a later call"):
        next(answer)


@pytest.mark.parametrize("copier", [copy.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_by_itself(model, copier):
    list(model.generate(TEXT[:6], max_new_tokens=3))
    for each in (copier(copier(model)), model):
        assert list(each.generate(AFTER_6[3:4], max_new_tokens=8)) == AFTER_6[4:]


def test_a_stop_id_is_the_last_token(model):
    stop = AFTER_6[4]
    assert list(model.generate(np.array([TEXT[:6]]), stop_ids={stop})) == AFTER_6[: AFTER_6.index(stop) + 1]


def test_a_full_cache_gives_all_that_it_can_and_then_an_error(model):
    answer = model.generate(TEXT[:198])
    assert len([next(answer) for _ in range(3)]) == 3
    with pytest.raises(ferrule.Error, match="the cache is full: it holds 200 tokens"):
        next(answer)
    model.reset()
    assert list(model.generate(TEXT[:6], max_new_tokens=12)) == AFTER_6


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([1, 50], {}, "token id 50 is out of range: the model's are 0 to 49"),
        ([-1], {}, "out of range"),
        ([2**70], {}, "out of range"),
        ([1] * 201, {}, "the cache is full"),
        ([1], {"stop_ids": [50]}, "stop id 50"),
        ([1], {"max_new_tokens": -1}, "max_new_tokens"),
        ([1], {"temperature": float("nan")}, "temperature"),
        ([1], {"top_k": 0}, "top_k"),
        ([1], {"top_p": 1.5}, "top_p"),
    ],
)
def test_a_refusal_leaves_the_conversation_as_it_was(model, prompt, options, message):
    list(model.generate(TEXT[:5], max_new_tokens=0))
    with pytest.raises(ferrule.Error, match=message):
        model.generate(prompt, **options)
    assert list(model.generate(TEXT[5:6], max_new_tokens=12)) == AFTER_6


@pytest.mark.parametrize("prompt", ["hello", [1.5], [[1], [2]], 3])
def test_what_is_no_list_of_ids_is_a_type_error(model, prompt):
    with pytest.raises(TypeError, match="one list of token ids"):
        model.generate(prompt)


def test_another_signature_is_described():
    with pytest.raises(ferrule.Error, match=r"cache_position.*this one takes float32\[1, 3, 8, 8\], keeps no state"):
        ferrule.load(FILES / "network.pt2").generate([1])


@pytest.mark.parametrize(("top_k", "top_p"), [(None, None), (3, None), (None, 0.6), (8, 0.5)])
def test_draws_follow_the_tempered_probabilities(model, top_k, top_p):
    temperature, draws = 1.7, 1500
    order = np.argsort(-ANSWERS["logits"])[:top_k]
    weights = np.exp(ANSWERS["logits"][order] / temperature)
    weights = weights[: np.searchsorted(np.cumsum(weights) / weights.sum(), top_p or 2) + 1]
    expected = np.zeros(50)
    expected[order[: len(weights)]] = weights / weights.sum()
    counts = np.zeros(50)
    for seed in range(draws):
        model.reset()
        counts[next(model.generate(TEXT[:6], 1, temperature, top_k, top_p, seed))] += 1
    assert not counts[expected == 0].any()
    assert (np.abs(counts - draws * expected) <= 4 * np.sqrt(draws * expected) + 1).all()


def test_a_seed_repeats_an_answer(model):
    def answer(seed):
        model.reset()
        return list(model.generate(TEXT[:6], 30, temperature=2, seed=seed))

    assert answer(1) == answer(1) != answer(2)
    assert answer(None) != answer(None)


def test_a_cache_of_zeros_is_not_stored(model, tmp_path):
    model.save(tmp_path / "model.frl")
    assert bytes(4096) not in (tmp_path / "model.frl").read_bytes()


def test_chat_names_what_it_lacks():
    script = "import sys; sys.modules['transformers'] = None; from ferrule.__main__ import main; main()"
    command = [sys.executable, "-c", script, "chat", FILES / "llama.pt2", "--tokenizer", "none", "--prompt", "hi"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": BUILD / "python"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "pip install 'ferrule[chat]'" in result.stderr
