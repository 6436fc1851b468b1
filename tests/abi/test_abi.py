"""The ABI is pinned."""

import subprocess

import pytest
from support import frozen
from support.command import ROOT, TEST_PLUGINS, ferrule_json

HEADERS = ROOT / "plugin_api/include"
EXAMPLE = ROOT / "plugin_api/example/example.c"
TEMPLATES = ROOT / "plugin_api/template"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
VERSIONS = TEST_PLUGINS / "other_versions"


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11"), ("c++", "c++20")])
def test_the_header_compiles_cleanly_with_its_pinned_layout(compiler, language, standard):
    subprocess.run(
        [
            compiler,
            "-x",
            language,
            f"-std={standard}",
            *STRICT,
            "-fsyntax-only",
            "-I",
            HEADERS,
            ROOT / "tests/abi/layout.c",
        ],
        check=True,
    )


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("kind", ["graph", "device"])
def test_the_cpp_layer_compiles_cleanly(compiler, kind):
    source = TEMPLATES / kind / "plugin.cpp"
    subprocess.run([compiler, "-std=c++20", *STRICT, "-fsyntax-only", "-I", HEADERS, source], check=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("headers", frozen.HEADERS, ids=lambda path: path.name)
def test_a_plugin_built_against_a_frozen_header_conforms(compiler, headers, tmp_path):
    library = tmp_path / "libferrule_example.so"
    subprocess.run(
        [
            compiler,
            "-std=c99",
            *STRICT,
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-I",
            headers,
            EXAMPLE,
            "-o",
            library,
        ],
        check=True,
    )
    assert ferrule_json("conformance", library, "--cases", 100)["passed"] > 50


def test_the_example_stays_short():
    assert len(EXAMPLE.read_text().splitlines()) <= 150


@pytest.mark.parametrize(("kind", "lines"), [("graph", 100), ("device", 200)])
def test_the_templates_stay_short(kind, lines):
    assert sum(len(path.read_text().splitlines()) for path in (TEMPLATES / kind).iterdir()) <= lines


@pytest.mark.parametrize("name", ["shorter", "longer"])
def test_a_plugin_with_structs_of_another_size_works(name):
    assert ferrule_json("conformance", name, "--plugin-dir", VERSIONS, "--cases", 50)["passed"] >= 40


def test_a_plugin_for_another_major_version_is_refused_in_words():
    assert [failure["reason"] for failure in ferrule_json("plugins", "--plugin-dir", VERSIONS)["failed"]] == [
        "the plugin refuses this host's ABI version, 1.1",
        "the plugin was built for ABI version 2, and this Ferrule has version 1; rebuild it",
    ]
