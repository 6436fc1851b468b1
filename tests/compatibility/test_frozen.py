"""What a released version wrote, or was built against, still works."""

import re
import shutil
import subprocess

import pytest
from support import frozen
from support.command import BUILD, FILES, IS_SANITIZED, ROOT, ferrule


@pytest.mark.parametrize("file", frozen.PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_program_runs_as_it_was_stored_and_can_be_placed_anew(file, tmp_path):
    frozen.assert_runs(file, tmp_path, "--strict")
    frozen.assert_runs(file, tmp_path, "--backends", "reference", backend="reference")


def test_a_program_with_free_dims_is_migrated_to_the_generic_graph(tmp_path):
    old = ROOT / "tests/compatibility/1/cpu_free.frl"
    for suffix in (".npz", ".inputs.npz"):
        shutil.copy(old.with_suffix(suffix), tmp_path)
    ferrule("compile", old, "-o", new := tmp_path / old.name)
    assert b"graph_module" in old.read_bytes()
    assert b"graph_module" not in new.read_bytes()
    frozen.assert_runs(new, tmp_path / "outputs")


def test_every_released_backend_has_one():
    shipped = {path.stem.removeprefix("libferrule_") for path in BUILD.glob("lib/ferrule/plugins/*.so")}
    newest = frozen.PROGRAMS[-1].parent
    assert shipped <= {file.stem for file in newest.glob("*.frl")}


@pytest.mark.skipif(IS_SANITIZED, reason="what links a sanitized library needs the sanitizers' flags too")
@pytest.mark.parametrize("headers", frozen.HEADERS, ids=lambda path: path.name)
def test_an_application_built_against_a_frozen_c_header_runs(headers, tmp_path):
    library = BUILD / "lib"
    flags = [f"-I{headers}", f"-L{library}", f"-Wl,-rpath,{library}", "-lferrule", "-o", tmp_path / "embed"]
    subprocess.run(["gcc", "-std=c99", ROOT / "docs/examples/embed.c", *flags], check=True)
    assert "output of 4 float32" in subprocess.check_output([tmp_path / "embed", FILES / "network.pt2"], text=True)


@pytest.mark.parametrize("headers", frozen.HEADERS, ids=lambda path: path.name)
def test_every_frozen_c_function_is_still_declared_alike_and_exported(headers):
    def functions_of(header):
        return {
            " ".join(found.split()) for found in re.findall(r"^\w[\w *]+ ferrule_\w+\([^;]*;", header.read_text(), re.M)
        }

    released = functions_of(headers / "ferrule/ferrule.h")
    assert len(released) > 40
    assert released <= functions_of(ROOT / "host/include/ferrule/ferrule.h")
    exported = subprocess.check_output(["nm", "-D", "--defined-only", "-j", BUILD / "lib/libferrule.so"], text=True)
    assert {re.search(r"ferrule_\w+", function)[0] for function in released} <= set(exported.split())
