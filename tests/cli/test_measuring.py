"""`bench --profile`, `--trace` and `--tune`. Nothing here depends on how fast anything is."""

import itertools
import json

import pytest
from support.command import FILES, OPERATORS, assert_matches_fixture, ferrule, ferrule_json, refusal

BLOCK = OPERATORS / "fuse_residual_block.pt2"


def test_a_profile_accounts_for_every_node_by_step_backend_and_module():
    nodes = ferrule_json("explain", BLOCK, "--backends", "onednn")["nodes"]
    profile = ferrule_json("bench", BLOCK, "--backends", "onednn", "--profile", "--repeat", 3)["profile"]
    steps = profile["steps"]
    assert [name for step in steps for name in step["nodes"]] == [node["name"] for node in nodes]
    assert {row["name"] for row in profile["backends"]} == {"onednn", "cpu"}
    for table in ("backends", "operators"):
        assert sum(row["ms"] for row in profile[table]) == pytest.approx(sum(step["ms"] for step in steps))
    assert {step["module"] for step in steps if step["backend"] == "onednn"} <= {
        row["name"] for row in profile["modules"]
    }
    assert sum(step["gflops"] * step["ms"] * 1e6 for step in steps) == pytest.approx(
        sum(node["operations"] for node in nodes)
    )


def test_the_operations_of_attention_are_those_of_its_two_products():
    nodes = ferrule_json("explain", OPERATORS / "attention_row_fully_masked.pt2")["nodes"]
    assert sum(node["operations"] for node in nodes) == 2 * (2 * 4 * 4 * 2)


def test_a_partition_of_a_graph_backend_is_one_step():
    steps = ferrule_json("bench", BLOCK, "--backends", "tosa", "--profile", "--repeat", 1)["profile"]["steps"]
    assert [len(step["nodes"]) > 2 for step in steps if step["backend"] == "tosa"] == [True]


def test_the_text_has_a_table_for_each_view():
    text = ferrule("bench", BLOCK, "--profile", "--repeat", 1).stdout
    assert [line.split()[3] for line in text.splitlines() if "GFLOP/S" in line] == [
        "BACKEND",
        "OPERATOR",
        "MODULE",
        "NODE",
    ]


def test_a_trace_has_the_steps_of_each_call_one_after_another(tmp_path):
    steps = ferrule_json("bench", BLOCK, "--profile", "--repeat", 2, "--trace", tmp_path / "trace.json")["profile"][
        "steps"
    ]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == 2 * [step["name"] for step in steps]
    assert all(
        event["ph"] == "X" and event["ts"] + event["dur"] <= after["ts"] + 1e-6
        for event, after in itertools.pairwise(events)
    )
    assert "cannot write" in refusal("bench", BLOCK, "--repeat", 1, "--trace", tmp_path / "missing/trace.json")


def test_tuning_shows_its_progress_and_its_choice_is_stored(tmp_path):
    program = tmp_path / "model.frl"
    result = ferrule("compile", BLOCK, "--backends", "reference,onednn", "--tune", "-o", program)
    assert "tune: timing" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("tune: chose ")
    stored = ferrule("explain", program)
    assert stored.stderr == ""
    assert result.stdout.strip().endswith(stored.stdout.splitlines()[0])
    assert_matches_fixture(BLOCK.name, program, tmp_path, "--strict")


@pytest.mark.parametrize("name", sorted(path.name for path in OPERATORS.glob("state_*.pt2"))[:2])
def test_tuning_leaves_the_state_and_the_samples_as_they_were(name, tmp_path):
    assert_matches_fixture(name, OPERATORS / name, tmp_path, "--tune")


def test_the_profile_shows_the_nodes_inside_a_partition():
    profile = ferrule_json("bench", FILES / "network.pt2", "--backends", "tosa", "--profile", "--repeat", 5)["profile"]
    (whole,) = (step for step in profile["steps"] if step["backend"] == "tosa")
    assert len(whole["parts"]) > 2
    assert {name for part in whole["parts"] for name in part["nodes"]} <= set(whole["nodes"])
    assert {row["name"] for row in profile["operators"]} >= {part["target"] for part in whole["parts"]}
