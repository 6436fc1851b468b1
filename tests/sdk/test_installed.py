"""What a stranger does with an installation, outside the checkout."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import manual
from support.command import (
    BUILD,
    FILES,
    IS_SANITIZED,
    OPERATORS,
    ROOT,
    assert_model_matches,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="what links a sanitized library needs the sanitizers' flags too")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved to another, with a space in its name."""
    folder = tmp_path_factory.mktemp("sdk")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def installed(prefix):
    return {"program": prefix / "bin/ferrule"}


def shell(script, folder, prefix):
    variables = {"HOME": str(folder), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_nothing_installed_points_back_at_the_checkout(prefix):
    assert not [path for path in prefix.rglob("*.cmake") if str(ROOT) in path.read_text()]
    assert f"{prefix}/bin/../lib/libferrule.so.1" in subprocess.check_output(["ldd", prefix / "bin/ferrule"], text=True)


def test_a_scaffolded_plugin_builds_conforms_and_shares_a_model_with_the_shipped_backends(prefix, installed, tmp_path):
    _, *commands = ferrule("new-plugin", "my_npu2", cwd=tmp_path, **installed).stdout.splitlines()
    assert " 0 failed, 0 crashed" in shell("\n".join(commands) + " --cases 100", tmp_path, prefix)

    shutil.copy(tmp_path / "my_npu2/build/libferrule_my_npu2.so", dropped := prefix / "lib/ferrule/plugins")
    try:
        model = OPERATORS / "fuse_relu_with_second_user.pt2"
        placed = backends_of(model, **installed)
        (output,) = outputs_of(model, tmp_path, **installed)
    finally:
        (dropped / "libferrule_my_npu2.so").unlink()
    assert (placed["aten.convolution.default"], placed["aten.relu.default"], placed["aten.add.Tensor"]) == (
        {"cpu"},
        {"my_npu2"},
        {"my_npu2"},
    )
    assert_model_matches(output, np.load(model.with_suffix(".npz"))["arr_0"])


def test_new_plugin_overwrites_nothing_and_wants_a_plain_name(tmp_path):
    (tmp_path / "acme").mkdir()
    assert "exists already" in refusal("new-plugin", "acme", cwd=tmp_path)
    assert "step,graph,device" in ferrule("new-plugin", "other", "--kind", "gpu", cwd=tmp_path, status=2).stderr
    assert "lower-case letters" in refusal("new-plugin", "../Acme", cwd=tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["acme"]


def test_the_tutorial(prefix, tmp_path):
    start, rebuild, drop_in = manual.blocks("docs/tutorial.md", "sh")
    shell(start, tmp_path, prefix)
    (tmp_path / "acme/plugin.cpp").write_text(*manual.blocks("docs/tutorial.md", "cpp"))
    assert "acme.fused_thing.default has no oracle" in shell(rebuild, tmp_path, prefix)

    # The fixture is what the tutorial's Python block exports.
    shutil.copy(FILES / "tutorial.pt2", tmp_path / "model.pt2")
    assert "acme.fused_thing.default: Ferrule has no such operator" in refusal("run", tmp_path / "model.pt2")
    assert "3 nodes in 2 partitions: acme 2, cpu 1" in shell(drop_in, tmp_path, prefix)
    assert_model_matches(np.load(tmp_path / "results/output_0.npy"), np.load(FILES / "tutorial_output.npy"))


def follow(page, name, prefix, folder):
    """Builds and tests the template as it stands, makes the page's change, and returns what its last commands print."""
    start, rest = manual.blocks(page, "sh")
    assert " 0 failed, 0 crashed" in shell(start, folder, prefix)
    source = folder / name / "plugin.cpp"
    source.write_text(manual.patched(source.read_text(), *manual.blocks(page, "diff")))
    shutil.copy(FILES / "chain.pt2", folder / "model.pt2")
    return shell(rest, folder, prefix)


def test_the_tutorial_for_a_graph_backend(prefix, tmp_path):
    assert re.search(r"% .* aten.mul.Tensor +1\n", follow("docs/graph-backend.md", "npu", prefix, tmp_path))
    assert (tmp_path / "payloads/0.npu").exists()


def test_the_tutorial_for_a_device(prefix, tmp_path):
    text = follow("docs/device-backend.md", "card", prefix, tmp_path)
    assert "reaching its device would cost more than it saves" in text
    assert re.search(r"\nupload +card", text)


def build_project(folder, prefix, *lines):
    (folder / "CMakeLists.txt").write_text(
        "\n".join(
            [
                "cmake_minimum_required(VERSION 3.25)",
                "project(outside CXX)",
                "find_package(Ferrule 0.1 REQUIRED)",
                *lines,
            ]
        )
    )
    shell("cmake -S . -B build -G Ninja && cmake --build build", folder, prefix)


def test_the_examples_in_cpp_and_c_list_the_backends_and_run_a_model(prefix, tmp_path):
    shutil.copy(FILES / "network.pt2", tmp_path / "model.pt2")
    shutil.copy(FILES / "network_input.npy", tmp_path / "image.npy")
    shutil.copytree(prefix / "share/ferrule/examples", tmp_path / "docs/examples")
    text = shell(*manual.blocks("docs/embedding.md", "sh"), tmp_path, prefix)
    assert text.count("\nreference 0.1.0: ") == 2
    firsts = re.findall(r"output of 4 float32, starting with (\S+)", text)
    assert list(map(float, firsts)) == [pytest.approx(np.load(FILES / "network_output.npy")[0, 0], abs=1e-4)] * 2


def test_a_graph_backend_ships_as_two_halves(prefix, installed, tmp_path):
    for source in (ROOT / "tests/plugins").glob("tape*"):
        shutil.copy(source, tmp_path)
    build_project(
        tmp_path,
        prefix,
        "foreach(half visitors executor)",
        "  ferrule_add_plugin(${half} tape.cpp tape_plugin.cpp)",
        '  target_compile_definitions(ferrule_${half} PRIVATE HALF="${half}")',
        "  set_target_properties(ferrule_${half} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${half})",
        "endforeach()",
    )
    workstation, device = (("--plugin-dir", tmp_path / "build" / half) for half in ("visitors", "executor"))
    model, program = FILES / "chain.pt2", tmp_path / "chain.frl"

    ferrule("compile", model, *workstation, "--backends", "tape", "--strict", "-o", program, **installed)
    ferrule("extract", program, *workstation, "-o", tmp_path / "payloads", **installed)
    assert "can compile here but not execute" in refusal("run", program, *workstation, **installed)
    assert (
        "lowered but not run"
        in ferrule_json("conformance", "tape", *workstation, "--cases", 50, **installed)["notes"][0]
    )

    assert set.union(*backends_of(program, *device, **installed).values()) == {"tape"}
    assert_model_matches(
        outputs_of(program, tmp_path, *device, "--strict", **installed)[0], outputs_of(model, tmp_path)[0]
    )
    assert "only its executor is installed" in refusal(
        "explain", model, *device, "--backends", "tape", "--strict", **installed
    )
