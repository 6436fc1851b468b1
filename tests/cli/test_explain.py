"""The summary of `ferrule explain`, and its page in headless Chromium."""

import html
import json
import re
import subprocess

import pytest
from support.archives import renamed
from support.command import FILES, TEST_PLUGINS, ferrule, ferrule_json

NETWORK = FILES / "network.pt2"
LONG = (FILES / "long.pt2", "--plugin-dir", TEST_PLUGINS / "tape", "--backends", "tape")


def test_the_summary_counts_nodes_arithmetic_borders_and_reasons():
    summary = ferrule_json("explain", *LONG)["summary"]
    shares = [(share["name"], share["nodes"], share["partitions"]) for share in summary["backends"]]
    assert shares == [("tape", 1800, 200), ("cpu", 200, 200)]
    assert summary["borders"] == {"tensors": 399, "bytes": 399 * 32}
    assert summary["declined"] == [
        {"backend": "tape", "reason": "it has no visitor for aten.sin.default", "count": 200, "varies": False}
    ]
    head = [line.split() for line in ferrule("explain", *LONG).stdout.splitlines()[:5]]
    assert head[0][:5] == ["2000", "nodes", "in", "400", "partitions:"]
    assert head[3][:3] == ["tape", "1800", "90.0%"]


def test_a_convolution_has_most_of_the_arithmetic_and_needs_conversions():
    report = ferrule_json("explain", NETWORK, "--backends", "onednn")
    convolution = next(node for node in report["nodes"] if node["name"] == "conv2d")
    assert convolution["operations"] == 2 * (8 * 6 * 6) * (3 * 3 * 3)
    assert sum(share["operations"] for share in report["summary"]["backends"]) == sum(
        node["operations"] for node in report["nodes"]
    )
    assert report["summary"]["conversions"] == {"layout": 2, "dtype": 0, "quantization": 0}


def test_a_program_keeps_source_lines_but_no_paths(tmp_path):
    ferrule("compile", FILES / "located.pt2", "-o", tmp_path / "located.frl")
    assert ferrule_json("explain", tmp_path / "located.frl")["nodes"][0]["source"]["file"] == "located_model.py"
    assert b"/project" not in (tmp_path / "located.frl").read_bytes()


def in_browser(page, script):
    """Runs the body of a function in the loaded page, and returns its result."""
    driver = f"<script>document.body.dataset.result = JSON.stringify((() => {{ {script} }})());</script>"
    (driven := page.with_name("driven.html")).write_text(page.read_text().replace("</body>", f"{driver}</body>"))
    offline = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    window = ["--headless", "--no-sandbox", "--window-size=1400,900", f"--user-data-dir={page.parent}/profile"]
    command = ["chromium", *offline, *window, "--dump-dom", driven.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r'<body data-result="([^"]*)"', dom)[1]))


def test_the_page_draws_and_searches_two_thousand_nodes(tmp_path):
    assert "2000 nodes" in ferrule("explain", *LONG, "--html", tmp_path / "long.html").stdout
    assert not re.search(r"src=|href=|url\(|@import", (tmp_path / "long.html").read_text())
    seen = in_browser(
        tmp_path / "long.html",
        """
        const all = selector => [...document.querySelectorAll(selector)];
        const shown = () => all(".node").filter(row => row.offsetHeight > 0);
        const search = text => {
          Object.assign(document.getElementById("search"), {value: text}).dispatchEvent(new Event("input"));
          return shown().length;
        };
        const colours = new Set(all("#strip div").map(block => getComputedStyle(block).backgroundColor));
        const counts = [shown().length, all(".partition").length, all("#flow circle").length, colours.size];
        const found = [search("no such thing"), search("SIGMOID"), search("no visitor"), search("sin_199")];
        shown()[0].click();
        const facts = document.getElementById("facts").innerText;
        search("");
        const {top} = document.querySelector(".chosen").getBoundingClientRect();
        return {counts, found, facts, isInView: top > 0 && top < innerHeight};
        """,
    )
    assert seen["counts"] == [2000, 400, 2000, 2]
    assert seen["found"] == [0, 200, 200, 1]
    assert "it has no visitor for aten.sin.default" in seen["facts"]
    assert seen["isInView"]


def test_the_page_shows_long_texts_whole_and_the_measured_times(tmp_path):
    model = renamed(NETWORK, tmp_path / "model.pt2", "conv2d", "a_long_name" * 12)
    ferrule("explain", model, "--profile", "--html", tmp_path / "page.html")
    seen = in_browser(
        tmp_path / "page.html",
        """
        const all = selector => [...document.querySelectorAll(selector)];
        const edge = document.getElementById("list").getBoundingClientRect().right;
        const isCut = cell => cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > edge;
        const top = shape => shape.getBoundingClientRect().top;
        const offsets = all(".node").map((row, index) => Math.round(top(all("#flow circle")[index]) - top(row)));
        const times = all(".time").map(cell => cell.textContent);
        return [all(".node span").filter(isCut).length, new Set(offsets).size, times];
        """,
    )
    assert seen[:2] == [0, 1]
    steps = {node["step"] for node in ferrule_json("explain", model)["nodes"]}
    assert sum(text.endswith(" ms") for text in seen[2]) == len(steps)


@pytest.mark.parametrize("name", ["</script><img src=x onerror=\"document.title='ran'\"><!--<script>", "{{data}}&amp;"])
def test_names_stay_text_on_the_page(name, tmp_path):
    model = renamed(NETWORK, tmp_path / "<img>.pt2", "conv2d", name)
    ferrule("explain", model, "--html", tmp_path / "page.html")
    seen = in_browser(
        tmp_path / "page.html",
        """
        const rows = [...document.querySelectorAll(".node")];
        rows.forEach(row => row.click());
        return [rows.map(row => row.firstChild.textContent), document.images.length, document.title];
        """,
    )
    assert name in seen[0]
    assert seen[1:] == [0, "<img>.pt2 - ferrule explain"]
