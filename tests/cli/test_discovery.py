"""Where plugins are found, and what happens to files that are none."""

import shutil
import subprocess

import numpy as np
import pytest
from support.command import (
    BUILD,
    FILES,
    PLUGINS,
    TEST_PLUGINS,
    assert_model_matches,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)

NETWORK = FILES / "network.pt2"
CONVOLUTION = "aten.convolution.default"
TAPE = TEST_PLUGINS / "tape/libferrule_tape.so"


@pytest.fixture
def installation(tmp_path):
    """A copy of the build, moved elsewhere."""
    shutil.copytree(BUILD / "lib", tmp_path / "lib", symlinks=True)
    (tmp_path / "bin").mkdir()
    shutil.copy(BUILD / "bin/ferrule", tmp_path / "bin")
    return tmp_path


def test_the_host_links_no_backend():
    libraries = subprocess.check_output(["ldd", BUILD / "bin/ferrule"], text=True)
    assert "libferrule.so.1" in libraries
    assert not [name for name in ("dnnl", "hwy", "libferrule_") if name in libraries]


@pytest.mark.parametrize("plugin", sorted(PLUGINS.iterdir()), ids=lambda path: path.name)
def test_a_plugin_exports_one_symbol(plugin):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", plugin], text=True)
    assert symbols.split() == ["ferrule_plugin_entry"]


def test_a_plugin_can_be_taken_away_and_dropped_in_again(installation):
    moved = {"program": installation / "bin/ferrule"}
    folder = installation / "mine"
    folder.mkdir()
    for plugin, successor in (("cpu", "onednn"), ("onednn", "xnnpack"), ("xnnpack", "reference")):
        shutil.move(installation / f"lib/ferrule/plugins/libferrule_{plugin}.so", folder)
        assert backends_of(NETWORK, **moved)[CONVOLUTION] == {successor}
        assert_model_matches(outputs_of(NETWORK, installation, **moved)[0], np.load(FILES / "network_output.npy"))
    assert backends_of(NETWORK, "--plugin-dir", folder, **moved)[CONVOLUTION] == {"cpu"}
    shutil.rmtree(installation / "lib/ferrule")
    assert "no backend" in refusal("run", NETWORK, **moved)


def test_junk_is_reported_and_stops_nothing(tmp_path):
    shutil.copy(TAPE, tmp_path)
    (tmp_path / "libferrule_junk.so").write_text("junk")
    (tmp_path / "libferrule_half.so").write_bytes(TAPE.read_bytes()[:20000])
    (tmp_path / "libferrule_old.so.bak").write_bytes(TAPE.read_bytes())
    shutil.copy(BUILD / "lib/libferrule.so", tmp_path / "other.so")
    (tmp_path / "README").write_text("no plugin, and no fault")
    report = ferrule_json("plugins", "--plugin-dir", tmp_path, "--plugin-dir", tmp_path / "missing")
    assert {failure["path"].removeprefix(f"{tmp_path}/"): failure["reason"] for failure in report["failed"]} == {
        "libferrule_junk.so": "not a shared library",
        "libferrule_half.so": "the library is truncated",
        "libferrule_old.so.bak": "not loaded, as its name does not end in .so",
        "other.so": "not a Ferrule plugin: it does not export ferrule_plugin_entry",
        "missing": "cannot read the folder: No such file or directory",
    }
    assert "tape" in [plugin["name"] for plugin in report["plugins"]]
    assert "libferrule_junk.so: not a shared library" in ferrule("run", NETWORK, "--plugin-dir", tmp_path).stderr


def test_the_first_folder_wins_a_name(tmp_path):
    folders = [tmp_path / "flag", tmp_path / "variable", tmp_path / "data/ferrule/plugins"]
    for folder in folders:
        folder.mkdir(parents=True)
        shutil.copy(PLUGINS / "libferrule_reference.so", folder)
    environment = {"FERRULE_PLUGIN_PATH": f"{folders[1]}:{folders[0]}", "XDG_DATA_HOME": str(tmp_path / "data")}
    report = ferrule_json("plugins", "--plugin-dir", folders[0], environment=environment)
    winner, *losers = (str(folder / "libferrule_reference.so") for folder in [*folders, PLUGINS.resolve()])
    assert report["plugins"][0]["path"] == winner
    assert report["failed"] == [{"path": loser, "reason": f"shadowed by {winner}"} for loser in losers]


def test_the_current_folder_is_never_searched(tmp_path):
    shutil.copy(TAPE, tmp_path)
    assert "tape" not in ferrule("plugins", cwd=tmp_path, environment={"FERRULE_PLUGIN_PATH": "::"}).stdout.split()
