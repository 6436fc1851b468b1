"""A command that fails spoils no file, and a model's names reach neither a path nor the terminal as codes."""

import re
import resource
import shutil
import signal

import pytest
from support.archives import renamed
from support.command import FILES, OPERATORS, TEST_PLUGINS, ferrule, ferrule_json, refusal

NETWORK = FILES / "network.pt2"
SPLIT = ("--backends", "tosa", "--pin", "aten.max_pool2d=cpu")


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("is_killed", [False, True], ids=["full_disk", "kill"])
@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("compile", NETWORK), "model.frl"),
        (("run", OPERATORS / "conv_3d.pt2"), "."),  # Its last output is the largest.
        (("extract", NETWORK, *SPLIT), "."),
    ],
    ids=["compile", "run", "extract"],
)
def test_a_write_that_stops_short_leaves_every_earlier_file_as_it_was(arguments, name, is_killed, tmp_path):
    ferrule(*arguments, "-o", tmp_path / name)
    largest = max(map(len, contents_of(tmp_path).values()))
    for path in tmp_path.iterdir():
        path.write_text(f"the earlier {path.name}")
    earlier = contents_of(tmp_path)

    def stop_at_the_last_byte():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest - 1, largest - 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    status = -signal.SIGXFSZ if is_killed else 1
    result = ferrule(*arguments, "-o", tmp_path / name, status=status, preexec_fn=stop_at_the_last_byte)
    if is_killed:
        assert contents_of(tmp_path).items() > earlier.items()
    else:
        assert "cannot write" in result.stderr
        assert contents_of(tmp_path) == earlier


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "model.frl").touch(0o600)
    ferrule("compile", NETWORK, "-o", tmp_path / "model.frl")
    assert (tmp_path / "model.frl").stat().st_mode & 0o777 == 0o600


def test_compile_replaces_neither_the_export_nor_a_missing_folder(tmp_path):
    model = shutil.copy(NETWORK, tmp_path)
    assert "would replace the model" in refusal("compile", model, "-o", model)
    assert "cannot write" in refusal("compile", model, "-o", tmp_path / "no/such/folder.frl")


def test_a_damaged_program_is_refused(tmp_path):
    ferrule("compile", NETWORK, *SPLIT, "-o", program := tmp_path / "model.frl")
    whole = program.read_bytes()
    for damaged in (whole[:-1], whole + b"\0", whole.replace(b"\n", b"\r\n"), whole[:-300] + bytes(300)):
        program.write_bytes(damaged)
        assert "damaged" in refusal("run", program)


@pytest.mark.parametrize("old", ["conv2d", "linear"])
def test_names_from_a_model_choose_no_path(old, tmp_path):
    model = renamed(NETWORK, tmp_path / "model.pt2", old, "../escaped")
    for command in ("run", "extract"):
        ferrule(command, model, *SPLIT, "-o", tmp_path / "inside")
    assert {path.name for path in tmp_path.iterdir()} == {"model.pt2", "inside"}
    assert set(contents_of(tmp_path / "inside")) == {"output_0.npy", "0.tosa", "1.tosa", "manifest.json"}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("explain",), 0),
        (("bench", "--repeat", 1, "--profile"), 0),
        (("run", "--backends", "onednn", "--pin", "aten.relu=tosa", "--option", "tosa.spec=TOSA-1.0+INT"), 1),
        (("verify", "--plugin-dir", TEST_PLUGINS / "faulty/libferrule_imprecise.so"), 1),
    ],
)
def test_names_from_a_model_put_no_control_codes_on_the_terminal(arguments, status, tmp_path):
    name = "\x1b[2J\x9b\r\x07"
    model = renamed(
        renamed(NETWORK, tmp_path / "first.pt2", "conv2d", name), tmp_path / "model.pt2", "relu", f"{name}2"
    )
    result = ferrule(arguments[0], model, *arguments[1:], status=status)
    assert "\\x1b[2J\\u009b\\x0d" in result.stdout + result.stderr
    assert not re.search(r"[\0-\x09\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr)
    assert name in [node["name"] for node in ferrule_json("explain", model)["nodes"]]
