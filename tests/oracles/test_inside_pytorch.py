"""`model.module()` and the backend for `torch.compile`."""

import importlib
import logging

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from support.command import BUILD, assert_model_matches
from torch import nn


@pytest.fixture
def ferrule(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    return importlib.import_module("ferrule")


@pytest.fixture
def compiled(ferrule, monkeypatch):
    """Compiles a module. `models` gets what Ferrule has compiled."""
    backend = importlib.import_module("ferrule._torch_compile")

    def compile_and_keep(*args, **kwargs):
        compile_module.models.append(ferrule.compile(*args, **kwargs))
        return compile_module.models[-1]

    def compile_module(module, **settings):
        return torch.compile(module, backend=backend.backend, **settings)

    compile_module.models = []
    monkeypatch.setattr(backend, "compile", compile_and_keep)
    monkeypatch.setattr(backend, "_reasons_given", set())
    torch.compiler.reset()
    with torch.no_grad():
        yield compile_module


def warnings_in(caplog):
    return [
        record.getMessage()
        for record in caplog.records
        if (record.name, record.levelno) == ("ferrule", logging.WARNING)
    ]


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval()


def test_detrs_post_processor_takes_the_results(ferrule):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
    )
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    original = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=backbone, num_queries=5, **sizes)
    ).eval()
    image = torch.randn(1, 3, 64, 64)
    result, expected = ferrule.compile(torch.export.export(original, (image,))).module()(image), original(image)
    assert type(result) is type(expected)
    process = transformers.DetrImageProcessor().post_process_object_detection
    (ours,), (theirs,) = (process(outputs, 0.0, [(64, 64)]) for outputs in (result, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_a_text_classification_pipeline_runs_on_it(ferrule):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    original = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    sample = dict(tokenizer(["a first sentence", "and a second"], return_tensors="pt", padding=True))
    free = {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}
    model = ferrule.compile(torch.export.export(original, (), sample, dynamic_shapes=dict.fromkeys(sample, free)))
    texts = ["Short.", "This one is a good deal longer than the other."]
    ours, theirs = (
        transformers.pipeline("text-classification", model=module, tokenizer=tokenizer)(texts)
        for module in (model.module(original.config), original)
    )
    assert ours == [{"label": answer["label"], "score": pytest.approx(answer["score"], abs=1e-4)} for answer in theirs]


def test_results_keep_their_dtypes_and_plain_calls_still_give_numpy(ferrule):
    class Kinds(nn.Module):
        def forward(self, x):
            return x.bfloat16(), torch.fft.rfft(x), x > 0

    x = torch.randn(6)
    model = ferrule.compile(torch.export.export(Kinds(), (x,)))
    torch.testing.assert_close(model.module()(x), Kinds()(x))
    assert all(isinstance(result, np.ndarray) for result in model(x))


def test_one_compilation_serves_all_sizes_with_the_given_options(compiled, caplog):
    module = network()
    fast = compiled(module, dynamic=True, options={"backends": "xnnpack"})
    for shape in ((2, 3, 8, 9), (5, 3, 12, 7)):
        assert_model_matches(fast(x := torch.randn(shape)).numpy(), module(x).numpy())
    (model,) = compiled.models
    assert (len(model.inputs), warnings_in(caplog)) == (1, [])
    assert "xnnpack" in {node["backend"] for node in model.explain().nodes}


def test_weights_that_change_give_no_stale_results(compiled, caplog):
    module, other, x = network(), network(), torch.randn(1, 3, 8, 8)
    fast = compiled(module)
    changes = (
        lambda: None,
        lambda: module[0].weight.data[0, 0, 0].add_(1),
        lambda: module[1].running_mean.numpy().fill(0.3),
        lambda: setattr(module[0].bias, "data", torch.randn(4)),
        lambda: module.load_state_dict(other.state_dict()),
        lambda: module[0].weight.mul_(2),
    )
    for change in changes:
        change()
        for _ in range(2):
            assert_model_matches(fast(x).numpy(), module(x).numpy())
    assert (len(compiled.models), warnings_in(caplog)) == (5, [])


def test_a_change_reaches_every_graph_that_has_the_weight(compiled):
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    graphs = compiled(lambda x: layer(x).sin()), compiled(lambda x: layer(x).cos())
    for _ in range(2):
        torch.testing.assert_close([graph(x) for graph in graphs], [layer(x).sin(), layer(x).cos()])
        layer.weight.data.add_(1)


def test_a_buffer_that_the_module_writes_to_stays_its_own(compiled, caplog):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    fast = compiled(counter := Counter())
    assert [fast(torch.ones(2))[0].item() for _ in range(3)] == [2, 4, 6]
    assert (counter.total.tolist(), warnings_in(caplog)) == ([3, 3], [])


def test_gradients_and_refused_graphs_run_in_pytorch_with_one_warning_each(compiled, caplog):
    module, x = network(), torch.randn(1, 3, 8, 8)
    with torch.enable_grad():
        for _ in range(2):
            compiled(module)(x).sum().backward()
    assert module[0].weight.grad is not None
    eigenvalues = compiled(lambda matrix: torch.linalg.eigvals(matrix).abs())
    for _ in range(2):
        assert eigenvalues(torch.eye(2)).tolist() == [1, 1]
    gradients, refused = warnings_in(caplog)
    assert "it needs gradients" in gradients
    assert "linalg_eigvals" in refused


@pytest.mark.parametrize("view", [torch.Tensor.numpy, torch.from_dlpack])
def test_an_array_that_is_kept_between_calls_gives_no_stale_results(view, compiled):
    module, x = network(), torch.randn(1, 3, 8, 8)
    module[0].bias.data = torch.from_numpy(owner := np.ones(4, np.float32))
    early = module[1].running_mean.numpy()
    fast = compiled(module)
    fast(x)
    late = view(module[0].weight.detach())
    for array in (late, early, owner):
        fast(x)
        array += 0.5
        assert_model_matches(fast(x).numpy(), module(x).numpy())


def test_weights_from_a_mapped_file_are_not_read_in_every_call(compiled, monkeypatch, tmp_path):
    module, x = network(), torch.randn(1, 3, 8, 8)
    safetensors.torch.save_file(module.state_dict(), tmp_path / "weights")
    module.load_state_dict(safetensors.torch.load_file(tmp_path / "weights"), assign=True)
    fast = compiled(module)
    fast(x)
    with monkeypatch.context() as patch:
        patch.delattr("ferrule._torch_weights._checksum_of")
        fast(x)
    module[0].weight.data.mul_(2)
    assert_model_matches(fast(x).numpy(), module(x).numpy())
    assert len(compiled.models) == 2


def test_a_float_argument_that_changes_gives_no_stale_results(compiled):
    def scaled(x, factor):
        return x * factor

    fast, x = compiled(scaled, dynamic=True), torch.randn(5)
    for factor in (0.5, 1.5, 0.5, 2.5, 3.5, 4.5, 5.5):
        torch.testing.assert_close(fast(x, factor), x * factor)
