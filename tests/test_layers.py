"""The folders of core and host are layers. The build hides the later ones, and this finds any way around that."""

import re

import pytest
from support.command import ROOT

LAYERS = [
    *(f"core/{name}" for name in ("data", "archives", "graph", "operators", "generic", "passes", "program", "formats")),
    *(f"host/{name}" for name in ("system", "backends", "runtime", "compiler", "executorch")),
    *(f"host/{name}" for name in ("program", "inspect", "conformance")),
]


def sources(folder, pattern="**/*"):
    return [path for path in (ROOT / folder).glob(pattern) if path.suffix in (".cpp", ".hpp")]


def includes_of(path):
    return re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)


@pytest.mark.parametrize("layer", LAYERS)
def test_no_include_points_to_a_later_layer(layer):
    visible = tuple(f"{earlier}/" for earlier in LAYERS[: LAYERS.index(layer) + 1])
    found = {name for path in sources(layer) for name in includes_of(path) if name.startswith(("core/", "host/"))}
    assert found
    assert {name for name in found if not name.startswith(visible)} == set()


@pytest.mark.parametrize("top", ["core", "host"])
def test_every_source_lies_in_a_folder_and_includes_nothing_by_a_relative_path(top):
    assert sources(top, "*") == []
    assert [name for path in sources(top) for name in includes_of(path) if ".." in name] == []
