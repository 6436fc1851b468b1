"""The `python` and `sh` blocks of each page, in order and as written, after the README's example."""

import os
import pkgutil
import shutil
import subprocess
import sys
import tomllib

import pytest
import torch
from support import manual
from support.command import BUILD, ROOT, TEST_PLUGINS

TESTED_IN_SDK = ("embedding.md", "tutorial.md", "graph-backend.md", "device-backend.md")
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.name not in TESTED_IN_SDK]


def register_the_compile_backend():
    """As installing the package does."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name, target in project["entry-points"]["torch_dynamo_backends"].items():
        torch._dynamo.register_backend(pkgutil.resolve_name(target), name)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if manual.blocks(page, "sh|python")], ids=lambda page: page.name
)
def test_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(BUILD / "python")
    monkeypatch.setenv("PATH", f"{BUILD}/bin:{sys.prefix}/bin:{os.environ['PATH']}")
    if page.name == "conformance.md":
        monkeypatch.setenv("FERRULE_PLUGIN_PATH", str(shutil.copytree(TEST_PLUGINS / "acme", tmp_path / "build")))
    if page.name == "pytorch.md":
        register_the_compile_backend()
    names = {}
    exec(*manual.blocks("README.md", "python"), names)
    for block in manual.blocks(page, "sh|python"):
        if block in manual.blocks(page, "python"):
            exec(block, names)
        else:
            subprocess.run(["bash", "-ec", block], check=True)
