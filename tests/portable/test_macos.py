"""Every source of the product compiles for arm64 macOS. Zig has that system's C and C++ headers, but no framework."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.command import BUILD, ROOT

CACHE = Path(os.environ["FERRULE_CACHE"])
ZIG = (CACHE / "portable/bin/python", "-m", "ziglang", "c++", "-target", "aarch64-macos.14.0", "-O0", "-g0", "-c")
LIBRARIES = (
    *("boost", "CLI", "concepts", "flatbuffers", "fmt", "hwy", "libdeflate.h", "meta", "nlohmann", "oneapi"),
    *("pthreadpool.h", "range", "std", "vk_video", "vulkan", "xnnpack.h", "xxhash.h"),
)
# Some of the libraries draw these from a compiler that is so much newer.
WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations", "-Wno-nullability-completeness")
# Debian 12's Boost does not know that libc++ has dropped std::unary_function. Apple's <math.h> expects modules to be
# off, as they are in Apple's compiler.
WORKAROUNDS = ("-DBOOST_NO_CXX98_FUNCTION_BASE", "-Xclang", "-fno-cxx-modules")
COMMANDS = {
    shlex.split(entry["command"])[-3]: entry
    for entry in json.loads((BUILD / "compile_commands.json").read_text())
    if not any(part in entry["command"] for part in ("-o tests/", "nanobind-static"))
    and entry["file"].endswith(("cxx", "cpp"))
}


@pytest.fixture(scope="session")
def headers(tmp_path_factory):
    """Only the libraries' own, so that none of Linux's can stand in for one that macOS lacks."""
    folder = tmp_path_factory.mktemp("headers")
    for name in LIBRARIES:
        (folder / name).symlink_to(Path("/usr/include") / name)
    shutil.copy(next(Path("/usr/lib/llvm-22").rglob("omp.h")), folder)
    python = Path(sysconfig.get_path("include"))
    shutil.copytree(python, folder, dirs_exist_ok=True)
    # Debian's only picks the real one by the architecture.
    for settings in Path("/usr/include").glob(f"*-linux-gnu/{python.name}/pyconfig.h"):
        shutil.copy(settings, folder)
    return folder


def compile_for_macos(source, flags, headers, folder):
    command = [
        *ZIG,
        "-std=c++20",
        *WARNINGS,
        *WORKAROUNDS,
        *flags,
        "-isystem",
        headers,
        source,
        "-o",
        folder / "object.o",
    ]
    variables = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(CACHE / "zig"), "ZIG_LOCAL_CACHE_DIR": str(CACHE / "zig")}
    result = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert result.returncode == 0, result.stderr
    assert (folder / "object.o").read_bytes()[:8] == bytes.fromhex("cffaedfe0c000001")  # Mach-O for arm64


@pytest.mark.parametrize("name", COMMANDS)
def test_a_batch_of_sources_compiles(name, headers, tmp_path):
    words = shlex.split(COMMANDS[name]["command"])
    flags = [word for word in words if word.startswith(("-D", "-I")) and "include/python" not in word]
    for flag, folder in itertools.pairwise(words):
        if flag == "-isystem" and "include/python" not in folder:
            flags += [flag, folder]
    # As kernels/CMakeLists.txt has it on Arm.
    compile_for_macos(COMMANDS[name]["file"], [*flags, "-DTOOLCHAIN_MISS_SYS_AUXV_H"], headers, tmp_path)


def test_the_native_executor_compiles_against_our_own_declarations(headers, tmp_path):
    folders = (ROOT / "tests/portable/frameworks", ROOT, ROOT / "plugin_api/include", BUILD / "plugins/generated")
    flags = ["-fobjc-arc", "-fobjc-arc-exceptions", *(f"-I{folder}" for folder in folders)]
    compile_for_macos(ROOT / "plugins/mps/native.mm", flags, headers, tmp_path)
