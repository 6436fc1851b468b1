"""The Python package beside PyTorch, Transformers and Ray."""

import importlib
import os
import pickle
import subprocess
import sys
import venv

import numpy as np
import pytest
import torch
import transformers
from support.command import BUILD, FILES, ROOT, assert_model_matches, outputs_of


@pytest.fixture
def ferrule(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    return importlib.import_module("ferrule")


def test_a_transformers_model_is_called_as_before(ferrule):
    config = transformers.BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
    module = transformers.BertModel(config).eval()
    inputs = {"input_ids": torch.randint(99, (2, 7)), "attention_mask": torch.ones(2, 7, dtype=torch.long)}
    model = ferrule.compile(torch.export.export(module, (), inputs), backends=["onednn"])
    assert "onednn" in {node["backend"] for node in model.explain().nodes}
    assert "modeling_bert.py" in {node["source"]["file"] for node in model.explain().nodes}
    result, expected = model(**inputs), module(**inputs)
    assert list(result) == list(expected)
    assert_model_matches(result.last_hidden_state, expected.last_hidden_state.detach().numpy())
    assert_model_matches(result[1], expected[1].detach().numpy())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool])
def test_tensors_of_any_dtype_and_strides_cross(ferrule, dtype):
    x = (torch.arange(24).view(2, 3, 4) % 5).to(dtype)
    model = ferrule.compile(torch.export.export(torch.nn.Flatten(0), (x,)))
    for given in (x, x.transpose(0, 2).contiguous().transpose(0, 2), x[:1].expand(2, 3, 4)):
        np.testing.assert_array_equal(
            model(given.requires_grad_(x.is_floating_point())), given.detach().flatten().float()
        )


class Affine(torch.nn.Module):
    def forward(self, x, mask=None, scale=None, shift=None, *, power=None):
        return (x * scale + shift) ** power


@pytest.mark.parametrize("is_strict", [False, True])
def test_positions_follow_the_forward_of_a_live_program(ferrule, is_strict):
    x, scale, shift, power = (torch.full((3,), value) for value in (2.0, 10.0, 1.0, 2.0))
    keywords = {"power": power, "shift": shift, "scale": scale, "x": x}
    model = ferrule.compile(torch.export.export(Affine(), (), keywords, strict=is_strict))
    for form in (model, pickle.loads(pickle.dumps(model))):
        assert form(x, None, scale, shift, power=power).tolist() == [441] * 3
        with pytest.raises(TypeError, match="no argument 'mask'"):
            form(x, scale, shift, power=power)
        with pytest.raises(TypeError, match=r"give \['power'\] by keyword"):
            form(x, None, scale, shift, power)


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_tensor_whose_memory_is_not_its_value_is_resolved_or_refused(ferrule):
    class Doubling(torch.nn.Module):
        def forward(self, x):
            return x.mul_(2)

    reading, writing = (
        ferrule.compile(torch.export.export(module, (torch.ones(3),))) for module in (torch.nn.Flatten(0), Doubling())
    )
    x = torch.tensor([1.0, 2, 3])
    assert reading(torch.complex(x, x).conj().imag).tolist() == reading(torch._neg_view(x)).tolist() == [-1, -2, -3]
    assert reading(torch.nn.Parameter(x)).tolist() == [1, 2, 3]
    with pytest.raises(ferrule.Error, match="must be a writable float32 array"):
        writing(torch._neg_view(x))
    saved = torch.ones(3)
    loss = (torch.nn.Parameter(x) * saved).sum()
    writing(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert writing(x.clone()).tolist() == [2, 4, 6]
    unreadable = (
        torch.masked.masked_tensor(x, x > 1),
        torch._subclasses.FakeTensorMode().from_tensor(x),
        torch._efficientzerotensor(3),
        x.to_sparse(),
        x.to("meta"),
        torch.complex(x, x).conj(),
    )
    for tensor in unreadable:
        with pytest.raises((TypeError, ferrule.Error), match="the input input"):
            reading(tensor)


def test_the_ray_example_scores_as_pytorch_does(tmp_path):
    module, images = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8), torch.nn.Flatten()), torch.randn(150, 3, 8, 8)
    program = torch.export.export(module, (images[:2],), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.export.save(program, tmp_path / "model.pt2")
    np.save(tmp_path / "images.npy", images)
    # Ray asks cloud providers' metadata servers where it runs, so it gets a network with nothing but loopback.
    offline = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    if subprocess.run([*offline, "true"]).returncode != 0:
        pytest.skip("this system allows no network namespace of the test's own")
    example = [sys.executable, ROOT / "docs/examples/score_with_ray.py", "model.pt2", "images.npy", "scores.npy"]
    variables = {"PYTHONPATH": str(BUILD / "python"), "RAY_USAGE_STATS_ENABLED": "0"}
    subprocess.run([*offline, *example], cwd=tmp_path, env=os.environ | variables, check=True, timeout=600)
    assert_model_matches(np.load(tmp_path / "scores.npy"), module(images).detach().numpy())


def test_pip_installs_the_last_commit_from_its_git_url(tmp_path):
    venv.create(tmp_path, with_pip=True)
    subprocess.run([tmp_path / "bin/pip", "install", f"git+{ROOT.as_uri()}"], check=True)
    network, image, scores = (FILES / f"network{end}" for end in (".pt2", "_input.npy", "_output.npy"))
    script = "import sys, ferrule, numpy; numpy.save('scores', ferrule.load(sys.argv[1])(numpy.load(sys.argv[2])))"
    subprocess.run([tmp_path / "bin/python", "-I", "-c", script, network, image], cwd=tmp_path, check=True)
    for output in (np.load(tmp_path / "scores.npy"), *outputs_of(network, tmp_path, program=tmp_path / "bin/ferrule")):
        assert_model_matches(output, np.load(scores))
