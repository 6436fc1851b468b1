"""A model whose file is too large to be read whole, and is written over by `torch.export.save` or `cp`."""

import copy
import importlib
import pickle
import shutil

import pytest
import torch
from support.command import BUILD, assert_model_matches
from torch import nn

IDS = torch.arange(1990, 2000)


def saved(path, width):
    module = nn.Sequential(nn.Embedding(2000, width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2000))
    module[3].weight = module[0].weight
    torch.export.save(torch.export.export(module, (IDS,), dynamic_shapes=({0: torch.export.Dim("length")},)), path)
    return module.requires_grad_(False)


@pytest.mark.parametrize("width", [768, 8], ids=["same_size", "smaller"])
@pytest.mark.parametrize("name", ["live.pt2", "live.frl"])
def test_it_keeps_its_answers_and_refuses_what_needs_the_file(name, width, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    ferrule = importlib.import_module("ferrule")
    module = saved(tmp_path / "live.pt2", 768)
    ferrule.load(tmp_path / "live.pt2").save(tmp_path / "live.frl")
    model = ferrule.load(tmp_path / name)
    assert_model_matches(model(IDS[:3]), module(IDS[:3]).numpy())

    saved(tmp_path / "live.pt2", width)
    ferrule.load(tmp_path / "live.pt2").save(tmp_path / "next.frl")
    shutil.copyfile(tmp_path / "next.frl", tmp_path / "live.frl")
    for ids in (IDS, IDS[:3]):
        assert_model_matches(copy.deepcopy(model)(ids), module(ids).numpy())
    for needs_the_file in (lambda: model(IDS[:4]), lambda: pickle.dumps(model), lambda: model.verify((IDS,))):
        with pytest.raises(ferrule.Error, match=f"{name} has changed on disk"):
            needs_the_file()
    assert_model_matches(model(IDS), module(IDS).numpy())
