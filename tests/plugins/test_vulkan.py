"""The vulkan backend, on Mesa's software GPU and under Vulkan's validation layers."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support.command import (
    BUILD,
    FILES,
    IS_THOROUGH,
    OPERATORS,
    QUANTIZED,
    TEST_PLUGINS,
    assert_conforms,
    assert_matches_fixture,
    assert_model_matches,
    assert_within_steps,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)

NETWORK = FILES / "network.pt2"
SOFTWARE = ("--option", "vulkan.device=llvmpipe")
# The operators' fixtures run on this GPU, if one is named.
CHOSEN = ("--option", f"vulkan.device={os.environ.get('FERRULE_TEST_GPU', 'llvmpipe')}")
ON_VULKAN = ("--backends", "vulkan", *SOFTWARE, "--strict")
HALF = ("--option", "vulkan.precision=fp16")
# The layers print to stdout, which conformance passes on to its stderr.
VALIDATED = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}


def shim(mode):
    """See vulkan_shim.c."""
    return {"LD_LIBRARY_PATH": str(TEST_PLUGINS / "vulkan_shim"), "SHIM": mode}


def test_it_conforms_with_no_message_from_the_validation_layers():
    assert assert_conforms("vulkan", *SOFTWARE, cases=350, environment=VALIDATED) == ""


@pytest.mark.parametrize("group", ["aten.abs.default", "aten.index_select.default"])
def test_narrow_integers_keep_their_sign(group):
    assert_conforms("vulkan", *SOFTWARE, "--filter", group, cases=20)


def test_it_conforms_in_half_precision():
    # The option changes only the layers of float32. Half of all convolutions are in three dims, which it declines.
    layers = ["convolution.default/float32", "aten.linear.default/float32", "mm.default/float32"]
    for group in [""] if IS_THOROUGH else layers:
        arguments = (*SOFTWARE, *HALF, "--filter", group)
        assert assert_conforms("vulkan", *arguments, cases=24, share=0.25, environment=VALIDATED) == ""


def test_the_validation_layers_would_notice_a_missing_barrier():
    assert "SYNC-HAZARD" in ferrule("run", NETWORK, *ON_VULKAN, environment=VALIDATED | shim("no_barriers")).stdout


def test_calls_are_recorded_once_and_submitted_once_each(tmp_path):
    ferrule("compile", NETWORK, *ON_VULKAN, "-o", program := tmp_path / "network.frl")
    assert set.union(*backends_of(program, *SOFTWARE).values()) == {"vulkan"}
    counts = []
    for calls in (1, 6):
        arguments = ("-i", FILES / "network_input.npy", "-o", tmp_path, "--repeat", calls, "--strict", *SOFTWARE)
        counts.append(
            ferrule("run", program, *arguments, environment=shim("count")).stderr.split("counts: ")[1].split()
        )
        assert_model_matches(np.load(tmp_path / "output_0.npy"), np.load(FILES / "network_output.npy"))
    recordings, submissions, pipelines = np.diff(np.array(counts, int), axis=0)[0]
    assert (recordings, submissions, pipelines) == (0, 5, 0)


def test_kernels_that_do_not_depend_on_each_other_share_a_barrier():
    result = ferrule("run", FILES / "llama.pt2", *ON_VULKAN, environment=VALIDATED | shim("count_waves"))
    dispatches, waves = map(int, result.stderr.split("counts: ")[1].split())
    assert 0 < waves < 0.8 * dispatches
    assert "SYNC-HAZARD" not in result.stdout


@pytest.mark.parametrize("side", [64, 90], ids=["tiles of 32 rows", "tiles of 64 rows"])
def test_large_products_match_the_reference(side, tmp_path):
    """Conformance's cases are so small that they get the smallest tiles."""
    np.save(image := tmp_path / "image.npy", np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32))
    (output,), (expected,) = (
        outputs_of(FILES / "convolutions_free.pt2", tmp_path, "-i", image, *placement)
        for placement in (ON_VULKAN, ("--backends", "reference"))
    )
    assert_model_matches(output, expected)


def test_half_precision_rounds_the_weights_and_no_more(tmp_path):
    expected = np.load(FILES / "network_output.npy")
    (output,) = outputs_of(NETWORK, tmp_path, "-i", FILES / "network_input.npy", *ON_VULKAN, *HALF)
    assert 1e-6 < np.abs(output - expected).max() / np.abs(expected).max() < 2e-3


def test_weights_that_exceed_a_binding_go_in_pieces_and_other_tensors_to_the_cpu(tmp_path):
    model, small = FILES / "large_tables.pt2", {"environment": shim("small_limits")}
    assert set.union(*backends_of(model, *ON_VULKAN, **small).values()) == {"vulkan"}
    answers = np.load(FILES / "large_tables.npz")
    for output, expected in zip(outputs_of(model, tmp_path, *ON_VULKAN, **small), answers.values(), strict=True):
        assert_model_matches(output, expected)
    shape = ("--shape", "input=1x3x40x40")
    assert "16384 bytes that the device can bind" in refusal(
        "explain", FILES / "convolutions_free.pt2", *shape, *ON_VULKAN, **small
    )


def test_an_index_out_of_range_names_its_node(tmp_path):
    np.savez(tmp_path / "in.npz", rows=np.ones((2, 4), np.float32), positions=np.array([3, 2**32]))
    message = refusal("run", FILES / "decoder.pt2", "-i", tmp_path / "in.npz", *ON_VULKAN)
    assert "vulkan failed in node index_copy_: the index 4294967296 is out of range for a size of 64" in message


@pytest.mark.parametrize(("mode", "words"), [("lost", "the GPU was lost"), ("no_memory", "the GPU ran out of memory")])
def test_a_failure_of_the_device_is_an_error_in_words(mode, words):
    assert words in refusal("run", NETWORK, *ON_VULKAN, environment=shim(mode))


@pytest.mark.parametrize("missing", ["loader", "driver"])
def test_without_vulkan_the_list_says_why_and_all_else_works(missing, tmp_path):
    (tmp_path / "libvulkan.so.1").touch()
    without = (
        {"LD_LIBRARY_PATH": str(tmp_path)} if missing == "loader" else {"VK_ICD_FILENAMES": str(tmp_path / "none")}
    )
    (failure,) = ferrule_json("plugins", environment=without)["failed"]
    assert f"no Vulkan {missing}" in failure["reason"]
    assert f"no Vulkan {missing}" in refusal("run", NETWORK, "--backends", "vulkan", environment=without)
    assert ferrule("run", NETWORK, "-i", FILES / "network_input.npy", environment=without).stderr == ""


def test_it_starts_only_when_named_and_says_that_software_is_emulated():
    assert "counts" not in ferrule("run", NETWORK, environment=shim("count")).stderr
    (listed,) = (plugin for plugin in ferrule_json("plugins", *SOFTWARE)["plugins"] if plugin["name"] == "vulkan")
    assert (listed["execution"], listed["device_memory"]) == ("emulated", True)


def test_the_device_is_picked_by_number_or_by_name():
    number = re.search(r"(\d+): llvmpipe", refusal("ops", "vulkan", "--option", "vulkan.device=no such card"))[1]
    for choice in (number, "LLVMpipe"):
        assert "llvmpipe" in ferrule("plugins", "--option", f"vulkan.device={choice}").stdout
    assert "fp32 or fp16" in refusal("ops", "vulkan", "--option", "vulkan.precision=half")


DECODING = """
import json, os, sys, dataclasses, ferrule, numpy
model = ferrule.load(sys.argv[1], backends="vulkan", strict=True, options={"vulkan.device": "llvmpipe"})
tokens = model.generate(numpy.load(sys.argv[2])["text"][:45], max_new_tokens=12)
first, before, rest, after = next(tokens), model.devices[0].counters(), list(tokens), model.devices[0].counters()
if os.fork() == 0:
    try:
        list(model.generate([1]))
    except ferrule.Error as error:
        print(json.dumps(str(error)), flush=True)
    os._exit(0)
os.wait()
print(json.dumps([[first, *rest], numpy.subtract(dataclasses.astuple(after), dataclasses.astuple(before)).tolist()]))
"""


@pytest.mark.skipif(BUILD.name != "release", reason="the sanitizers' Python tests need a preloaded library")
def test_a_decoder_gives_pytorchs_tokens_with_its_cache_on_the_device_and_a_forked_child_gets_an_error():
    command = [sys.executable, "-c", DECODING, FILES / "llama.pt2", FILES / "llama.npz"]
    in_child, (tokens, traffic) = map(
        json.loads, subprocess.check_output(command, env={"PYTHONPATH": BUILD / "python"}).splitlines()
    )
    assert tokens == np.load(FILES / "llama.npz")["after_45"].tolist()
    # For each token: its id and its position go up, and 50 logits come down.
    assert traffic == [11 * count for count in (2, 16, 1, 200, 0, 1)]
    assert "after a fork" in in_child


def fixtures_in(folder):
    """A software GPU compiles each kernel anew in each process, which makes all of them too slow for every day."""
    usual = ("attention", "compressed_weights", "conv_transposed", "resize", "softmax_edges")
    return sorted(
        path.name for path in folder.glob("*.pt2") if path.stem in usual or (IS_THOROUGH and ".core" not in path.name)
    )


def wherever_it_can(model):
    """Places even the smallest island on it."""
    arguments = ("--backends", "vulkan,cpu,reference", "--strict", *CHOSEN)
    declared = ferrule_json("ops", "vulkan", *CHOSEN)["backends"]["vulkan"]
    for node in ferrule_json("explain", model, *arguments)["nodes"]:
        reason = node["declined"].get("vulkan", "").split("in parts, ")[-1]
        limits = "float64|no visitor|does not take|two spatial dims|empty|two dim orders|^$"
        assert node["target"] not in declared or re.search(limits, reason), f"{node['name']}: {reason}"
    return arguments


@pytest.mark.parametrize("name", fixtures_in(OPERATORS))
def test_an_operator_matches_pytorch(name, tmp_path):
    assert_matches_fixture(name, OPERATORS / name, tmp_path, *wherever_it_can(OPERATORS / name))


if IS_THOROUGH:

    @pytest.mark.parametrize("name", fixtures_in(QUANTIZED))
    def test_a_quantized_model_matches_pytorch(name, tmp_path):
        assert_within_steps(name, outputs_of(QUANTIZED / name, tmp_path, *wherever_it_can(QUANTIZED / name)))
