"""Real models on the XNNPACK backend, and its payloads as ExecuTorch's schema reads them."""

import json
import struct
import subprocess
from importlib.resources import files

import int8_models
import models
import numpy as np
import pytest
import torch
from support.command import assert_model_matches, ferrule, ferrule_json, outputs_of

STRICT = ("--backends", "xnnpack", "--strict")
NAMES = ["resnet18", "mobilenet_v2"]
INVALID_ID, TRANSPOSE_WEIGHTS = 2**32 - 1, 1


def decoded(model, folder):
    """The last payload's graph and constants."""
    ferrule("extract", model, *STRICT, "-o", folder)
    payload = max(folder.glob("*.xnnpack")).read_bytes()
    zero, magic, length, start, size, constants, constants_size = struct.unpack_from("<I4sHIIIQ", payload)
    assert (zero, magic, length, constants + constants_size) == (0, b"XH00", 30, len(payload))
    (folder / "graph.bin").write_bytes(payload[start : start + size])
    schema = files("executorch.backends.xnnpack.serialization") / "schema.fbs"
    subprocess.run(
        ["flatc", "--json", "--strict-json", "--defaults-json", schema, "--", "graph.bin"], cwd=folder, check=True
    )
    text = (folder / "graph.json").read_text().replace("inf", "Infinity")
    return json.loads(text), payload[constants:]


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", NAMES)
def test_float_models_match_pytorch(name, form, tmp_path):
    folder = models.exported(name)
    (output,) = outputs_of(folder / form, tmp_path, *STRICT, "-i", folder / "input.npy")
    assert_model_matches(output, np.load(folder / "expected.npy"))


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", NAMES)
def test_int8_models_convolve_in_int8_and_are_as_near_to_pytorch_as_on_executorch(name, form, tmp_path):
    from executorch.extension.pybindings import portable_lib

    folder = int8_models.exported(name, "xnnpack")
    nodes = ferrule_json("explain", folder / form, *STRICT)["nodes"]
    assert {(node["backend"], node["dtype"]) for node in nodes if "convolution" in node["target"]} == {
        ("xnnpack", "int8")
    }
    peer = portable_lib._load_for_executorch(str(int8_models.executorch_xnnpack(folder)))
    ours, theirs, expected = [], [], []
    for index in range(int8_models.IMAGE_COUNT):
        image = folder / f"input_{index}.npy"
        ours += outputs_of(folder / form, tmp_path, *STRICT, "-i", image)
        theirs.append(peer.forward([torch.from_numpy(np.load(image))])[0].numpy().copy())
        expected.append(np.load(folder / f"expected_{index}.npy"))
    decibels = [int8_models.decibels(outputs, expected) for outputs in (ours, theirs)]
    print(f"{name}: Ferrule {decibels[0]:.1f} dB, ExecuTorch {decibels[1]:.1f} dB")
    assert decibels[0] >= decibels[1] - 1


def test_mm_is_one_fully_connected_node_with_transposed_weights_and_no_bias(tmp_path):
    class Product(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.randn(5, 3))

        def forward(self, x):
            return torch.mm(x.abs(), self.weight)

    torch.export.save(torch.export.export(model := Product(), (torch.randn(2, 5),)), tmp_path / "model.pt2")
    graph, constants = decoded(tmp_path / "model.pt2", tmp_path)
    assert [(node["xnode_union_type"], node["debug_handle"]) for node in graph["xnodes"]] == [
        ("XNNAbs", 0),
        ("XNNFullyConnected", 1),
    ]
    fields = graph["xnodes"][1]["xnode_union"]
    assert (fields["flags"], fields["bias_id"], [fields["output_id"]]) == (
        TRANSPOSE_WEIGHTS,
        INVALID_ID,
        graph["output_ids"],
    )
    weight = graph["xvalues"][fields["filter_id"]]["xvalue_union"]
    entry = graph["constant_data"][weight["constant_buffer_idx"]]
    assert (weight["dims"], weight["external_id"], "named_key" in entry) == ([5, 3], INVALID_ID, False)
    assert constants[entry["offset"] :][: entry["size"]] == model.weight.detach().numpy().tobytes()


def test_executorchs_schema_decodes_a_whole_int8_model(tmp_path):
    graph, _ = decoded(int8_models.exported("mobilenet_v2", "xnnpack") / "model.pt2", tmp_path)
    kinds = [node["xnode_union_type"] for node in graph["xnodes"]]
    assert (kinds.count("XNNDepthwiseConv2d"), kinds.count("XNNClamp")) == (17, 0)
    depthwise = graph["xnodes"][kinds.index("XNNDepthwiseConv2d")]["xnode_union"]
    assert [depthwise[field] for field in ("groups", "kernel_height", "padding_left")] == [32, 3, 1]
    weight = graph["xvalues"][depthwise["filter_id"]]["xvalue_union"]
    assert weight["tensor_value"]["datatype"] == "xnn_datatype_qcint8"
    assert (weight["quant_params"]["channel_dim"], len(weight["quant_params"]["scale"])) == (3, 32)
