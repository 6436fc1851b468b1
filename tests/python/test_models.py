"""Loading, placing, saving and inspecting a model, and finding backends."""

import logging
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import command
from support.command import BUILD, FILES, TEST_PLUGINS, assert_model_matches

import ferrule

NETWORK = FILES / "network.pt2"
IMAGE = np.load(FILES / "network_input.npy")
SCORES = np.load(FILES / "network_output.npy")


def backends_of(model):
    return {node["backend"] for node in model.explain().nodes}


def test_a_saved_model_keeps_its_placement(tmp_path):
    ferrule.load(str(NETWORK), backends=["tosa"], strict=True).save(tmp_path / "network.frl")
    model = ferrule.load(tmp_path / "network.frl")
    assert backends_of(model) == {"tosa"}
    assert_model_matches(model(IMAGE), SCORES)
    assert model.explain() == command.ferrule("explain", tmp_path / "network.frl").stdout
    assert model.explain().summary["backends"][0]["name"] == "tosa"
    assert model.explain().html.startswith("<!DOCTYPE html>")


def test_pins_options_and_shapes_reach_the_host():
    model = ferrule.load(NETWORK, pins={"aten.convolution": "mps"}, options={"mps.precision": "fp16"}, threads=1)
    assert backends_of(model) == {"mps", "cpu"}
    assert 0 < np.abs(model(IMAGE) - SCORES).max() < 1e-2
    model = ferrule.load(FILES / "even.pt2", shapes=[{"x": [2]}, {"x": [6]}], forbid_new_shapes=True)
    assert model(np.zeros(6)).tolist() == [1] * 6
    with pytest.raises(ferrule.Error, match="new shapes are forbidden"):
        model(np.zeros(4))


@pytest.mark.parametrize("backends", ["XNNPACK, cpu", ["Xnnpack", " CPU "]])
def test_names_are_taken_as_people_type_them(backends):
    model = ferrule.load(NETWORK, backends=backends, pins={"aten.linear": "MPS"}, options={"MPS.precision": "fp16"})
    assert {"xnnpack", "mps"} <= backends_of(model)


def test_the_cache_of_shapes_reports_its_use_and_keeps_to_its_size():
    model = ferrule.load(FILES / "even.pt2")
    for length in (4, 6, 8, 6):
        model(np.zeros(length))
    cache = model.shape_cache()
    assert (cache.hits, cache.misses, cache.shapes, cache.evictions) == (2, 2, 2, 0)
    assert min(cache.hit_seconds, cache.miss_seconds) > 0

    small = pickle.loads(pickle.dumps(ferrule.load(FILES / "even.pt2", shape_cache_size=10 * cache.bytes)))
    for length in range(6, 206, 2):
        assert small(np.zeros(length)).tolist() == [1] * length
    assert small.shape_cache().byte_limit == 10 * cache.bytes
    assert (small.shape_cache().shapes, small.shape_cache().evictions) == (21, 79)


def test_saving_another_export_over_the_file_does_not_reach_a_model(tmp_path):
    model = ferrule.load(shutil.copy(NETWORK, tmp_path), backends=["reference"])
    (tmp_path / "network.pt2").write_bytes(b"")
    assert_model_matches(model(IMAGE), SCORES)


@pytest.mark.parametrize(
    ("attempt", "kind", "words"),
    [
        (lambda: ferrule.load("nothing.pt2"), FileNotFoundError, "nothing.pt2"),
        (lambda: ferrule.load(FILES / "state_dict.pt"), ferrule.Error, "state_dict.pt: this is a torch.save file"),
        (lambda: ferrule.load(NETWORK, backends=["onedn"]), ferrule.Error, "unknown backend 'onedn'"),
        (lambda: ferrule.load(NETWORK, backend="cpu"), TypeError, "unknown keywords"),
        (lambda: ferrule.load(NETWORK, backends="onednn", strict=True), ferrule.Error, "onednn declines"),
        (lambda: ferrule.load(NETWORK).save("/no/such/folder.frl"), ferrule.Error, "cannot write"),
        (lambda: ferrule.compile("model.pt2"), TypeError, "use ferrule.load"),
    ],
)
def test_errors_are_ordinary_exceptions(attempt, kind, words):
    with pytest.raises(kind, match=words):
        attempt()


def test_verify(tmp_path):
    assert ferrule.load(NETWORK).verify((IMAGE,))
    model = ferrule.load(NETWORK, plugin_dirs=TEST_PLUGINS / "faulty/libferrule_imprecise.so")
    found = model.verify((IMAGE,), reproducer=tmp_path / "node.frl")
    assert not found
    assert (found.departure["node"]["module"], found.departure["reproduced"]) == ("2", True)
    assert "node relu departs" in repr(found)


def test_plugins_are_listed_and_failures_logged(tmp_path, caplog):
    (tmp_path / "libferrule_junk.so").write_text("junk")
    shutil.copy(TEST_PLUGINS / "faulty/libferrule_crashes_on_load.so", tmp_path)
    with caplog.at_level(logging.WARNING, "ferrule"):
        listed = {plugin.name: plugin for plugin in ferrule.plugins(tmp_path)}
    assert (listed["onednn"].execution, listed["tosa"].execution) == ("native", "emulated")
    assert listed["onednn"].operators["aten.convolution.default"] == ["bfloat16", "float32", "quint8", "qint8"]
    assert "libferrule_junk.so: not a shared library" in caplog.text
    assert "libferrule_crashes_on_load.so: it crashes" in caplog.text


def test_another_package_ships_a_backend(tmp_path):
    (package := tmp_path / "acme_backend").mkdir()
    (package / "__init__.py").touch()
    shutil.copy(TEST_PLUGINS / "acme/libferrule_acme.so", package)
    (record := tmp_path / "acme_backend-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: acme-backend\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[ferrule.plugins]\nacme = acme_backend\nbroken = no_such_package\n")
    environment = os.environ | {"PYTHONPATH": f"{BUILD}/python:{tmp_path}"}
    script = f"import ferrule; print(ferrule.load({str(NETWORK)!r}).explain())"
    for arguments in (["-c", script], ["-m", "ferrule", "explain", NETWORK]):
        result = subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
        )
        assert "acme 1" in result.stdout
        assert "entry point broken: No module named 'no_such_package'" in result.stderr
