"""Every operator fixture against PyTorch's answer, in both export forms and on each backend."""

import pytest
from support.command import FLOWS, OPERATORS, assert_matches_fixture, backends_of, ferrule, ferrule_json

MODELS = sorted(path.name for path in OPERATORS.glob("*.pt2"))
BACKENDS = ("onednn", "cpu", "reference")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch(name, backend, tmp_path):
    assert_matches_fixture(
        name, OPERATORS / name, tmp_path, "--backends", backend, *(["--strict"] if backend == "reference" else [])
    )


@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch_from_a_program_file(name, tmp_path):
    ferrule("compile", OPERATORS / name, "-o", tmp_path / "model.frl")
    assert_matches_fixture(name, tmp_path / "model.frl", tmp_path, "--strict")


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_fixtures_make_the_backend_run_every_operator_it_declares(backend):
    unused = set(ferrule_json("ops", backend)["backends"][backend])
    assert unused
    for model in (*(OPERATORS / name for name in MODELS), FLOWS / "detections.pt2", FLOWS / "draws.pt2"):
        unused -= {target for target, owners in backends_of(model, "--backends", backend).items() if backend in owners}
    if backend == "reference":
        # Alone, it needs no conversions.
        unused -= {"ferrule.reorder.default"}
        assert (
            "reference"
            in backends_of(OPERATORS / "conv_windows.pt2", "--backends", "onednn,reference")["ferrule.reorder.default"]
        )
    assert not unused


@pytest.mark.parametrize("backend", ["onednn", "cpu"])
@pytest.mark.parametrize("name", ["fuse_activations", "fuse_residual_block", "conv_depthwise", "linear"])
def test_layers_run_with_their_epilogues_as_single_steps(name, backend):
    nodes = ferrule_json("explain", OPERATORS / f"{name}.pt2", "--backends", backend, "--strict")["nodes"]
    nodes = [node for node in nodes if node["target"] != "ferrule.reorder.default"]
    layers = [node for node in nodes if node["target"] in ("aten.convolution.default", "aten.linear.default")]
    assert {node["backend"] for node in nodes} == {backend}
    assert len({node["step"] for node in nodes}) == len(layers)
