"""The kit passes sound plugins, and catches and names each deliberate fault."""

import json
import os
import pty
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
from support.command import BUILD, PATIENT, PLUGINS, TEST_PLUGINS, assert_conforms, ferrule, ferrule_json, refusal

RELU = ("--filter", "aten.relu", "--cases", 300)
# For each faulty plugin: the kind of fault to be reported, and words of its message.
FAULTS = {
    "wrong_at_one_size": ("wrong result", "but should be"),
    "skips_last": ("wrong result", "was never written"),
    "imprecise": ("wrong result", "but should be"),
    "blurs_small_numbers": ("wrong result", "but should be"),
    "loses_infinity": ("wrong result", "should be inf"),
    "loses_nan": ("wrong result", "should be nan"),
    "ignores_layout": ("wrong result", "but should be"),
    "reuses_badly": ("wrong result", "with outputs in the inputs' buffers"),
    "overruns_output": ("overrun", "past the end of an output"),
    "overruns_scratch": ("overrun", "past the end of its scratch memory"),
    "overreads_plain_input": ("overrun", "on plain buffers"),
    "writes_input": ("writes to an input", "read-only"),
    "keeps_node": ("kept a pointer", "a node, value or partition"),
    "keeps_buffer": ("kept a pointer", "a buffer of an earlier run"),
    "races": ("race", "another runner"),
    "drifts": ("results do not repeat", "other bits"),
    "crashes": ("crash", "Aborted while running"),
    "crashes_in_visitor": ("crash", "while lowering"),
    "crashes_on_load": ("crash", "while loading the plugin"),
    "exits_on_load": ("crash", "exit with status 0 while loading the plugin"),
    "hangs_on_load": ("hang", "still loading the plugin after 1 s"),
    "exits": ("crash", "exit with status 0"),
    "hangs": ("hang", "still running after 1 s"),
    "fails_to_run": ("accepts what it cannot run", "too large"),
    "changes_its_mind": ("accepts what it cannot lower", "not rank 2"),
    "declines_silently": ("decline without a reason", "empty"),
    "claims_int32": ("claims too much", "only float32 after all"),
    "misspells_operator": ("claims too much", "never offers"),
    "declares_nothing": ("no cases", "nothing"),
    "extra_symbol": ("exports more than one symbol", "helper_that_leaked"),
    "missing_symbol": ("does not load", "undefined symbol: function_that_nobody_defines"),
    "answers_any_extension": ("answers an unknown extension", "NULL"),
    "payload_needs_its_process": ("payload fails in a fresh process", "unknown handle"),
    "payload_unchecked": ("accepts a truncated payload", "0 of 16 bytes"),
    "payload_trusts_sizes": ("trusts its payload", "outside a buffer"),
    "payload_trusts_ids": ("trusts its payload", "with one word changed"),
}
# The same for the faults that one plugin on the simulated device has by option.
DEVICE_FAULTS = {
    "returns_early": ("missing wait", "had not landed"),
    "keeps_source": ("missing wait", "after it had returned"),
    "skips_queue": ("missing wait", "its queue's order"),
    "copies_badly": ("wrong transfer", "within the device"),
    "leaks": ("leaks device memory", "still allocated"),
    "overruns": ("overrun", "past the end of an output on the device"),
    "writes_input": ("writes to an input", "read-only"),
    "false_view": ("false view", "gives other bytes"),
    "never_updates_state": ("wrong state", "in the second call"),
    "ignores_reset": ("wrong state", "after a reset"),
    "skips_stray_index": ("accepts a stray index", "for a size of"),
    "blames_another": ("wrong debug handle", "an error names"),
}
# For each convolution with a local error: the numbers of the cases in a group whose themes show it.
LAYER_FAULTS = {"layer_spreads_outliers": [1], "layer_fills_zeros": [2, 3], "layer_counts_inexactly": [3]}


def plugin_path(name, folder=None):
    return TEST_PLUGINS / (folder or name) / f"libferrule_{name}.so"


def faulty(name):
    return plugin_path(name, "faulty")


# vulkan's own tests add the validation layers.
@pytest.mark.parametrize(
    "name", sorted({path.stem.removeprefix("libferrule_") for path in PLUGINS.iterdir()} - {"vulkan"})
)
def test_each_shipped_plugin_conforms(name):
    assert_conforms(name, cases=600 if name != "onednn" else 150)


@pytest.mark.parametrize(
    "arguments",
    [
        [plugin_path("example"), "--cases", 500],
        [plugin_path("tape"), "--option", "tape.order=reversed", "--cases", 500],
        [faulty("none"), *RELU],
        [faulty("payload_none"), *RELU],
        [plugin_path("faulty_device"), "--cases", 800],
        [plugin_path("simulated"), "--filter", "index", "--cases", 300, "--option", "simulated.indices=host"],
        [plugin_path("simulated_graph", "simulated"), "--cases", 600],
    ],
    ids=["example", "tape", "none", "payload_none", "device", "simulated", "simulated_graph"],
)
def test_sound_test_plugins_conform(arguments):
    assert ferrule_json("conformance", *arguments)["passed"] >= 300


def test_an_error_that_fails_in_float32_passes_if_float16_is_declared():
    assert ferrule_json("conformance", faulty("declares_half"), *RELU)["passed"] == 300


def test_every_faulty_plugin_is_listed_here():
    built = {path.stem.removeprefix("libferrule_") for path in (TEST_PLUGINS / "faulty").iterdir()}
    assert built == {*FAULTS, *LAYER_FAULTS, "none", "layer_none", "declares_half", "payload_none"}


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught_and_named(name):
    fault, words = FAULTS[name]
    # A race shows in only a few cases of a hundred if the threads share a core.
    arguments = (*RELU[:2], "--cases", 1000) if name == "races" else RELU
    if fault == "hang":
        arguments += ("--timeout", 1)
    report = ferrule_json("conformance", faulty(name), *arguments, status=1)
    assert {failure["fault"] for failure in report["failures"]} == {fault}
    assert any(words in failure["message"] for failure in report["failures"])
    assert report["crashed" if fault in ("crash", "hang") else "failed"] == len(report["failures"])


@pytest.mark.parametrize("name", DEVICE_FAULTS)
def test_the_fault_of_a_device_is_caught_and_named(name):
    fault, words = DEVICE_FAULTS[name]
    group, cases = ("aten.index", 200) if name in ("skips_stray_index", "blames_another") else ("aten.neg", 16)
    arguments = ("--option", f"faulty_device.fault={name}", "--filter", group, "--cases", cases)
    failures = ferrule_json("conformance", plugin_path("faulty_device"), *arguments, status=1)["failures"]
    assert {failure["fault"] for failure in failures} == {fault}
    assert any(words in failure["message"] for failure in failures)


@pytest.mark.parametrize("name", LAYER_FAULTS)
def test_an_error_that_is_small_beside_the_largest_result_is_caught(name):
    arguments = ("--filter", "WIDE_3x3", "--cases", 2 * (max(LAYER_FAULTS[name]) + 1), *PATIENT)
    failures = ferrule_json("conformance", faulty(name), *arguments, status=1)["failures"]
    assert {(failure["case"], failure["fault"]) for failure in failures} == {
        (f"aten.convolution.default+wide_3x3_{size}_image/float32/{number}", "wrong result")
        for number in LAYER_FAULTS[name]
        for size in ("small", "large")
    }


def test_a_convolution_that_adds_up_in_its_own_order_conforms():
    assert_conforms(faulty("layer_none"), "--filter", "wide_3x3", cases=8)


def test_the_run_goes_on_after_a_crash_and_declines_are_counted_apart():
    report = ferrule_json("conformance", faulty("crashes"), *RELU, status=1)
    assert report["crashed"] > 1
    assert report["passed"] + report["crashed"] == 300
    report = ferrule_json("conformance", plugin_path("example"), "--filter", "aten.add", "--cases", 100)
    assert report["declined"] > 0
    assert (
        "\ndeclined "
        in "\n" + ferrule("conformance", plugin_path("example"), "--filter", "aten.add", "--cases", 30).stdout
    )
    assert report["passed"] + report["declined"] == 100


def test_a_failure_is_shrunk_and_its_printed_command_replays_it():
    text = ferrule("conformance", faulty("skips_last"), *RELU, status=1).stdout
    assert "input_0 = float32[2] " in text
    assert "reorder" not in text
    command = shlex.split(next(line for line in text.splitlines() if "replay: " in line).split("replay: ")[1])
    assert "element [1] of output 0 was never written" in ferrule(*command[1:], status=1).stdout
    assert ferrule(command[1], faulty("none"), *command[3:]).stdout.endswith("passed\n")


def test_a_replay_runs_in_the_commands_own_process():
    case = ferrule_json("conformance", faulty("crashes"), *RELU, status=1)["failures"][0]
    ferrule(*shlex.split(case["replay"])[1:], status=-6)


def test_the_seed_alone_decides_the_cases():
    def failures(seed):
        return [
            failure["case"]
            for failure in ferrule_json("conformance", faulty("loses_nan"), *RELU, "--seed", seed, status=1)["failures"]
        ]

    assert failures(2) == failures(2) != failures(3)


def test_a_run_with_no_cases_fails():
    for arguments in (["--cases", 0], ["--filter", "no such operator"]):
        assert ferrule_json("conformance", "cpu", *arguments, status=1)["failures"][0]["fault"] == "no cases"


def test_junit_has_every_case(tmp_path):
    report = ferrule_json("conformance", faulty("crashes"), *RELU, "--junit", tmp_path / "report.xml", status=1)
    suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
    assert len(suite.findall("testcase")) == int(suite.get("tests")) == 300
    assert len(suite.findall("testcase/error")) == report["crashed"]
    assert "aten.relu.default(self=input_0) -> " in suite.find("testcase/error").text


def test_progress_goes_only_to_a_terminal():
    arguments = ["conformance", str(plugin_path("example")), "--cases", "5", "--json"]
    assert ferrule(*arguments).stderr == ""
    screen, terminal = pty.openpty()
    assert json.loads(subprocess.check_output([BUILD / "bin/ferrule", *arguments], stderr=terminal))["passed"] > 0
    assert b"case 1 of 5: aten.add.Tensor/float32" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_bad_arguments_get_one_message(tmp_path):
    assert "unknown backend 'acme'" in refusal("conformance", "acme")
    assert "no such file" in refusal("conformance", tmp_path / "nothing.so")
    assert "unknown option cpu.x" in refusal("conformance", "cpu", "--option", "cpu.x=1")
    assert "--replay takes" in refusal("conformance", "cpu", "--replay", "junk")
    assert "no case" in refusal("conformance", "cpu", "--replay", "junk:1")
