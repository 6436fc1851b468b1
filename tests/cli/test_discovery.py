"""Where plugins are found, and what happens to files that are none."""

import re
import shutil
import signal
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
    # xnnpack loses NaN, so by default it gets no floats.
    for plugin, successor in (("cpu", "onednn"), ("onednn", "reference"), ("xnnpack", "reference")):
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


def harmful(folder, *ways):
    for way in ways:
        shutil.copy(TEST_PLUGINS / f"faulty/libferrule_{way}_on_load.so", folder)
    return "--plugin-dir", folder


def test_plugins_survives_a_library_that_crashes_exits_or_hangs_and_names_it(tmp_path):
    report = ferrule_json("plugins", *harmful(tmp_path, "crashes", "exits", "hangs"))
    assert [(failure["path"].removeprefix(f"{tmp_path}/"), failure["reason"]) for failure in report["failed"]] == [
        ("libferrule_crashes_on_load.so", "it crashes when it is loaded: Aborted"),
        ("libferrule_exits_on_load.so", "it ends the process when it is loaded, with status 0"),
        ("libferrule_hangs_on_load.so", "it hangs when it is loaded: gave up after 10 s"),
    ]
    assert len(report["plugins"]) == 7


@pytest.mark.parametrize("children", [signal.SIG_DFL, signal.SIG_IGN], ids=["waited_for", "ignored"])
def test_a_command_names_a_plugin_that_crashes_or_exits_and_goes_on(children, tmp_path):
    shutil.copy(TAPE, tmp_path)
    arguments = (FILES / "chain.pt2", *harmful(tmp_path, "crashes", "exits"), "--backends", "tape", "--strict")
    result = ferrule("run", *arguments, preexec_fn=lambda: signal.signal(signal.SIGCHLD, children))
    assert result.stdout == ferrule("run", FILES / "chain.pt2").stdout
    assert re.findall(r"skipped .*libferrule_(\w+)_on_load.so: it .*when it is loaded", result.stderr) == [
        "crashes",
        "exits",
    ]


def test_a_named_backend_that_crashes_is_an_error(tmp_path):
    message = refusal("run", NETWORK, *harmful(tmp_path, "crashes"), "--backends", "crashes_on_load")
    assert re.search(r"error: the backend crashes_on_load cannot be used: .*: it crashes when it is loaded", message)


def test_a_stored_program_names_a_crashing_plugin_once_a_new_shape_opens_it(tmp_path):
    ferrule("compile", FILES / "free.pt2", "-o", tmp_path / "model.frl")
    result = ferrule("run", tmp_path / "model.frl", "-i", FILES / "free_inputs_0.npz", *harmful(tmp_path, "crashes"))
    assert result.stderr.count("libferrule_crashes_on_load.so: it crashes") == 1


def test_only_plugins_that_were_not_shipped_are_tried_in_a_child(installation):
    moved = {"program": installation / "bin/ferrule"}
    probe = (installation / "lib/ferrule/plugin-probe").rename(installation / "lib/ferrule/real-probe")
    script = probe.with_name("plugin-probe")
    script.write_text(f'#!/bin/sh\nbasename "$1" >> {installation}/tried\nexec {probe} "$1"\n')
    script.chmod(0o755)
    harmful(installation / "lib/ferrule/plugins", "crashes")
    assert "it crashes" in ferrule("run", NETWORK, **moved).stderr
    assert (installation / "tried").read_text() == "libferrule_crashes_on_load.so\n"


def test_a_plugin_still_loads_where_no_child_can_be_started(installation):
    (installation / "lib/ferrule/plugin-probe").unlink()
    arguments = ("--plugin-dir", TAPE, "--backends", "tape")
    placed = backends_of(FILES / "chain.pt2", *arguments, program=installation / "bin/ferrule")
    assert placed["aten.tanh.default"] == {"tape"}


@pytest.mark.parametrize("model", [NETWORK, FILES / "free.pt2"])
def test_a_program_opens_only_the_plugins_that_it_needs(model, tmp_path):
    ferrule("compile", model, "--backends", "tosa,xnnpack,onednn", "-o", tmp_path / "model.frl")
    needed = set.union(*backends_of(tmp_path / "model.frl").values())
    trace = ferrule("run", tmp_path / "model.frl", *harmful(tmp_path, "crashes"), environment={"LD_DEBUG": "files"})
    assert set(re.findall(r"calling init: .*/libferrule_(\w+)\.so", trace.stderr)) == needed
    assert "onednn" not in needed


def test_a_program_finds_its_plugin_under_any_file_name(tmp_path):
    shutil.copy(TAPE, tmp_path / "renamed.so")
    ferrule(
        "compile", FILES / "chain.pt2", "--plugin-dir", tmp_path, "--backends", "tape", "-o", tmp_path / "model.frl"
    )
    assert backends_of(tmp_path / "model.frl", "--plugin-dir", tmp_path)["aten.tanh.default"] == {"tape"}
