"""The wheel and the .deb, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile

import numpy as np
import pytest
from support import manual
from support.command import BUILD, FILES, ROOT, TEST_PLUGINS, assert_model_matches, ferrule_json, outputs_of

pytestmark = pytest.mark.skipif(BUILD.name != "release", reason="packages are made from the release build")

NETWORK = FILES / "network.pt2"
SCORES = np.load(FILES / "network_output.npy")
SHIPPED = ["cpu", "mps", "onednn", "reference", "tosa", "vulkan", "xnnpack"]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def assert_command_works(program, folder):
    report = ferrule_json("plugins", program=program)
    assert ([plugin["name"] for plugin in report["plugins"]], report["failed"]) == (SHIPPED, [])
    assert all(plugin["path"].startswith(str(folder)) for plugin in report["plugins"])
    assert_model_matches(outputs_of(NETWORK, folder, program=program)[0], SCORES)
    assert ferrule_json("conformance", "onednn", "--cases", 20, program=program)["passed"] > 0


def test_the_wheel_runs_a_model_from_python_and_from_the_command_line(tmp_path):
    # With the flags of the build under test, ccache has nearly all of it.
    flags = {"CMAKE_ARGS": f"-DCMAKE_COMPILE_WARNING_AS_ERROR={os.environ.get('CI', '')}"}
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT, env=os.environ | flags)
    tools = {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    output_of(
        sys.executable, "-m", "auditwheel", "repair", "-w", tmp_path, *tmp_path.glob("*.whl"), env=os.environ | tools
    )
    (wheel,) = tmp_path.glob("*manylinux*.whl")
    assert {"ferrule/py.typed", "ferrule/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    venv.create(folder := tmp_path / "fresh environment", with_pip=True)
    output_of(folder / "bin/python", "-m", "pip", "install", wheel)

    assert_command_works(folder / "bin/ferrule", folder)
    (entry_points,) = folder.rglob("ferrule-*.dist-info/entry_points.txt")
    assert "[torch_dynamo_backends]\nferrule = ferrule._torch_compile:backend" in entry_points.read_text()
    script = (
        "import sys, ferrule, numpy;"
        "numpy.save('scores', ferrule.load(sys.argv[1], backends=['onednn', 'xnnpack'])(numpy.load(sys.argv[2])));"
        "print(open('/proc/self/maps').read())"
    )
    maps = output_of(folder / "bin/python", "-I", "-c", script, NETWORK, FILES / "network_input.npy", cwd=tmp_path)
    assert_model_matches(np.load(tmp_path / "scores.npy"), SCORES)
    of_the_system = set(re.findall(r" /(?:usr/)?lib/[^ ]*-linux-gnu/lib([^.]+)\.so", maps))
    assert not of_the_system & {"dnnl", "XNNPACK", "pthreadpool", "cpuinfo", "hwy", "fmt", "deflate", "gomp"}


def test_the_manuals_recipe_ships_a_backend_in_a_wheel(tmp_path):
    (package := tmp_path / "project/acme_backend").mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(TEST_PLUGINS / "acme/libferrule_acme.so", package)
    (package.parent / "pyproject.toml").write_text(*manual.blocks("docs/python.md", "toml"))
    output_of(sys.executable, "-m", "pip", "wheel", ".", cwd=package.parent)
    (wheel,) = package.parent.glob("*-py3-none-linux_x86_64.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    script = "import ferrule; print(ferrule.plugins()[0].path)"
    found = output_of(sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": f"{site}:{BUILD}/python"})
    assert found == f"{site}/acme_backend/libferrule_acme.so\n"


def test_the_deb_runs_a_model_and_depends_on_every_library_that_it_links(tmp_path):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("*.deb")
    output_of("dpkg-deb", "--extract", package, root := tmp_path / "root")
    assert_command_works(root / "usr/bin/ferrule", root)

    depends = {entry.split()[0] for entry in output_of("dpkg-deb", "--field", package, "Depends").split(",")}
    binaries = [root / "usr/bin/ferrule", *root.rglob("*.so*"), *root.rglob("*-worker")]
    needed = set(re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", *binaries))) - {"libferrule.so.1"}
    assert len(needed) > 8
    for library in needed:
        owners = {line.split(":")[0] for line in output_of("dpkg-query", "--search", f"*/{library}").splitlines()}
        assert owners & depends, library
