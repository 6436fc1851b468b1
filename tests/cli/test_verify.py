"""`ferrule verify` names the node that is wrong, and no node that is right."""

import numpy as np
import pytest
from support.command import FILES, OPERATORS, QUANTIZED, ROOT, TEST_PLUGINS, backends_of, ferrule, ferrule_json, refusal

LOCATED = FILES / "located.pt2"
CHAIN = FILES / "chain.pt2"
TAPE = ("--plugin-dir", TEST_PLUGINS / "tape", "--backends", "tape")


def faulty(fault):
    return "--plugin-dir", TEST_PLUGINS / f"faulty/libferrule_{fault}.so", "--backends", fault


@pytest.mark.parametrize(
    ("fault", "module", "cause"),
    [
        ("skips_last", "first", "wrong_result"),
        ("imprecise", "first", "wrong_result"),
        ("writes_input", "first", "changes_input"),
        ("reuses_badly", "in_place", "wrong_result"),
        ("ignores_layout", "after_conv", "wrong_result"),
        ("wrong_at_one_size", "odd_size", "wrong_result"),
        ("loses_infinity", "infinite", "wrong_result"),
        ("loses_nan", "undefined", "wrong_result"),
    ],
)
def test_finds_the_node_of_each_faulty_plugin_and_saves_it(fault, module, cause, tmp_path):
    departure = ferrule_json("verify", LOCATED, *faulty(fault), "-o", tmp_path / "node.frl", status=1)["departure"]
    node, source = departure["node"], departure["node"]["source"]
    assert (node["backend"], node["module"], departure["cause"]) == (fault, f"relus.{module}", cause)
    assert source["file"] == "located_model.py"
    assert f"self.relus.{module}(" in source["code"]
    assert (
        (ROOT / "tests/fixtures/located_model.py").read_text().splitlines()[source["line"] - 1].endswith(source["code"])
    )

    assert departure["reproduced"]
    again = ferrule_json("verify", tmp_path / "node.frl", *faulty(fault)[:2], status=1)["departure"]
    assert (again["node"]["source"], again["cause"], again["error"]) == (source, cause, departure["error"])
    assert "aten.convolution.default" not in backends_of(tmp_path / "node.frl", *faulty(fault)[:2])


@pytest.mark.parametrize("plugin", ["none", "declares_half"])
def test_passes_what_is_within_its_tolerance(plugin, tmp_path):
    assert backends_of(LOCATED, *faulty(plugin))["aten.relu.default"] == {plugin}
    report = ferrule_json("verify", LOCATED, *faulty(plugin), "-o", tmp_path / "node.frl")
    assert (report["passed"], report["departure"], report["unchecked"]) == (True, None, 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "pixel"), [("layer_spreads_outliers", 1e6), ("layer_fills_zeros", 0), ("layer_none", 1e6)]
)
def test_an_error_beside_larger_values_is_found_where_it_is(fault, pixel, tmp_path):
    image = np.random.default_rng(0).normal(size=(1, 32, 12, 12)).astype(np.float32)
    image[..., 5:8, 5:8] *= bool(pixel)
    image[0, 0, 6, 6] = pixel
    np.save(tmp_path / "image.npy", image)
    is_sound = fault == "layer_none"
    arguments = (FILES / "wide_convolution.pt2", *faulty(fault), "-i", tmp_path / "image.npy")
    report = ferrule_json("verify", *arguments, status=0 if is_sound else 1)
    assert report["checked"] >= 1
    if not is_sound:
        departure = report["departure"]
        assert (departure["node"]["backend"], departure["cause"]) == (fault, "wrong_result")
        assert abs(departure["expected"]) < 10, "the place is not one of the large values"


def test_a_tiny_error_fails_only_where_the_model_makes_much_of_it():
    assert ferrule_json("verify", CHAIN, *faulty("drifts"))["passed"]
    departure = ferrule_json("verify", LOCATED, *faulty("drifts"), status=1)["departure"]
    assert (departure["cause"], departure["node"]["backend"]) == ("rounding", "drifts")


def test_the_text_gives_the_place_and_the_size_of_the_error():
    text = ferrule("verify", LOCATED, *faulty("imprecise"), status=1).stdout
    assert text.startswith("node relu departs from the reference backend")
    for words in ("relus.first", "located_model.py:14: positive = self.relus.first(image)", "60.0 dB"):
        assert words in text
    departure = ferrule_json("verify", LOCATED, *faulty("wrong_at_one_size"), status=1)["departure"]
    assert (departure["position"], departure["error"]) == ([16], pytest.approx(1))


def test_a_lowest_snr_replaces_the_tolerances():
    assert ferrule_json("verify", LOCATED, *faulty("imprecise"), "--min-snr", 40)["passed"]
    report = ferrule_json("verify", LOCATED, *faulty("declares_half"), "--min-snr", 70, status=1)
    assert report["departure"]["node"]["module"] == "relus.first"


def test_uses_the_inputs_that_it_is_given(tmp_path):
    np.save(tmp_path / "dark.npy", np.full((1, 4, 6, 6), -1, np.float32))
    report = ferrule_json("verify", LOCATED, *faulty("imprecise"), "-i", tmp_path / "dark.npy", status=1)
    assert report["departure"]["node"]["module"] == "relus.after_conv"


@pytest.mark.parametrize(
    ("options", "cause", "run_with"),
    [
        (["fault=tanh"], "wrong_result", []),
        (["fault=tanh", "order=reversed"], "wrong_result", []),
        (["fault=tanh", "claims=yes"], "wrong_result", []),
        (["fault=tanh_after_mul"], "only_together", ["mul"]),
    ],
)
def test_finds_the_node_inside_a_partition(options, cause, run_with, tmp_path):
    placement = (*TAPE, *(f"--option=tape.{option}" for option in options))
    nodes = [node for node in ferrule_json("explain", CHAIN, *placement)["nodes"] if node["backend"] == "tape"]
    assert (len(nodes), len({node["partition"] for node in nodes})) == (5, 1)
    assert len({node["step"] for node in nodes}) == 5 - ("claims=yes" in options)

    departure = ferrule_json("verify", CHAIN, *placement, "-o", tmp_path / "node.frl", status=1)["departure"]
    assert (departure["node"]["name"], departure["cause"], departure["run_with"]) == ("tanh", cause, run_with)
    assert ferrule_json("verify", tmp_path / "node.frl", *TAPE[:2], status=1)["departure"]["node"]["name"] == "tanh"


def test_blames_a_declared_limit_where_it_spoils_the_outputs(tmp_path):
    np.savez(tmp_path / "large.npz", np.full((2, 3), 6e4), np.full((2, 3), 1e4))
    half = ("--backends", "mps", "--option", "mps.precision=fp16", "-i", tmp_path / "large.npz")
    assert ferrule_json("verify", CHAIN, *half)["passed"], "tanh hides the overflow"
    np.save(tmp_path / "large.npy", np.full((1, 4, 6, 6), 5e4))
    departure = ferrule_json("verify", LOCATED, *half[:4], "-i", tmp_path / "large.npy", status=1)["departure"]
    assert (departure["node"]["name"], departure["cause"]) == ("conv2d", "declared_limit")


@pytest.mark.parametrize("backend", ["cpu", "onednn", "xnnpack", "tosa", "mps"])
@pytest.mark.parametrize(
    "model",
    [
        FILES / "network.pt2",
        FILES / "free.pt2",
        OPERATORS / "state_cache.pt2",
        *sorted(QUANTIZED.glob("deep_*[!e].pt2")),
    ],
    ids=lambda path: path.stem,
)
def test_the_shipped_backends_pass(model, backend):
    report = ferrule_json("verify", model, "--backends", backend)
    assert report["passed"]
    assert report["checked"] > 0


def test_a_stored_program_is_verified_at_new_shapes(tmp_path):
    ferrule("compile", FILES / "free.pt2", "--backends", "xnnpack", "-o", tmp_path / "free.frl")
    assert ferrule_json("verify", tmp_path / "free.frl", "-i", FILES / "free_inputs_1.npz")["passed"]


def test_refusals(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(3, np.float32))
    assert "must be float32[1, 4, 6, 6]" in refusal("verify", LOCATED, "-i", tmp_path / "x.npy")
    ferrule("extract", CHAIN, "--backends", "tosa", "-o", tmp_path)
    np.savez(tmp_path / "both.npz", *np.zeros((2, 2, 3)))
    assert "no graph for the reference backend" in refusal("verify", tmp_path / "0.tosa", "-i", tmp_path / "both.npz")
    ferrule("compile", CHAIN, "-o", tmp_path / "chain.frl")
    assert "would replace the model" in refusal("verify", tmp_path / "chain.frl", "-o", tmp_path / "chain.frl")
