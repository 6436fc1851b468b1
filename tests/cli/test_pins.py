"""Steering modules and operators to backends."""

import numpy as np
from support.command import (
    FILES,
    QUANTIZED,
    assert_model_matches,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)

NETWORK = FILES / "network.pt2"
SPLIT = ("--pin", "0=tosa", "--pin", "aten.max_pool2d=xnnpack", "--pin", "5=mps")


def test_one_model_runs_on_tosa_xnnpack_and_mps_at_once(tmp_path):
    ferrule("compile", NETWORK, *SPLIT, "-o", tmp_path / "model.frl")
    placed = backends_of(tmp_path / "model.frl")
    targets = ("convolution", "max_pool2d", "linear", "relu")
    assert [placed[f"aten.{target}.default"] for target in targets] == [{"tosa"}, {"xnnpack"}, {"mps"}, {"cpu"}]
    (output,) = outputs_of(tmp_path / "model.frl", tmp_path, "-i", FILES / "network_input.npy")
    assert_model_matches(output, np.load(FILES / "network_output.npy"))


def test_pins_are_kept_when_a_program_file_is_placed_anew(tmp_path):
    ferrule("compile", NETWORK, *SPLIT, "-o", tmp_path / "model.frl")
    assert backends_of(tmp_path / "model.frl", "--option", "mps.precision=fp16")["aten.linear.default"] == {"mps"}


def test_the_last_pin_wins_and_a_chain_stops_at_one():
    placed = backends_of(NETWORK, "--pin", "aten=mps", "--pin", "0=onednn")
    assert (placed["aten.convolution.default"], placed["aten.relu.default"]) == ({"onednn"}, {"mps"})


def test_an_integer_node_follows_its_pin():
    nodes = ferrule_json("explain", QUANTIZED / "deep_int8_block.pt2", "--pin", "depthwise=tosa")["nodes"]
    layers = [(node["backend"], node["dtype"]) for node in nodes if node["target"] == "aten.convolution.default"]
    assert layers == [("cpu", "int8"), ("tosa", "int8")]


def test_a_pin_that_cannot_hold_is_refused():
    assert "onednn declines aten.max_pool2d.default" in refusal("run", NETWORK, "--pin", "3=onednn")
    assert "the pin 'aten.max' is no module or operator" in refusal("run", NETWORK, "--pin", "aten.max=cpu")
    assert "unknown backend 'gpu'" in refusal("run", NETWORK, "--pin", "3=gpu")
    assert "WHAT=BACKEND" in ferrule("run", NETWORK, "--pin", "3", status=2).stderr
