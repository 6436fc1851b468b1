"""Debian 12 has oneDNN 2. Homebrew and later Debians have oneDNN 3, whose API differs."""

import os
import subprocess
from pathlib import Path

from support.command import BUILD, ROOT, assert_conforms

PREFIX = Path(os.environ["FERRULE_CACHE"]) / "portable"


def test_the_plugin_builds_and_conforms(tmp_path):
    plugin = tmp_path / "libferrule_onednn.so"
    (tmp_path / "all.cpp").write_text("".join(f'#include "{path}"\n' for path in ROOT.glob("plugins/onednn/*.cpp")))
    flags = ["-std=c++20", "-O1", "-fPIC", "-shared", "-fopenmp", "-fvisibility=hidden", '-DFERRULE_VERSION="test"']
    folders = [f"-I{ROOT}", f"-I{ROOT}/plugin_api/include", f"-isystem{PREFIX}/include"]
    libraries = [BUILD / "kernels/libferrule_simd_kernels.a", BUILD / "kernels/libferrule_kernels.a", "-lhwy", "-lfmt"]
    linking = [
        PREFIX / "lib/libdnnl.so.3",
        f"-Wl,-rpath,{PREFIX}/lib,--version-script={ROOT}/plugin_api/cmake/plugin.map",
    ]
    subprocess.run(["c++", *flags, *folders, tmp_path / "all.cpp", *libraries, *linking, "-o", plugin], check=True)
    assert "libdnnl.so.3" in subprocess.check_output(["objdump", "-p", plugin], text=True)
    assert_conforms(plugin, cases=1000, share=0.3)
