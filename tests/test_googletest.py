"""Runs the C++ tests, a suite at a time, so that they share the cores with the others."""

import re
import subprocess

import pytest
from support.command import BUILD


def suites_of(program):
    listing = subprocess.check_output([BUILD / "bin" / program, "--gtest_list_tests"], text=True)
    return [(program, suite) for suite in re.findall(r"^(\S+)\.$", listing, re.MULTILINE)]


@pytest.mark.parametrize(("program", "suite"), suites_of("ferrule_tests") + suites_of("ferrule_thread_tests"))
def test_a_suite(program, suite):
    result = subprocess.run([BUILD / "bin" / program, f"--gtest_filter={suite}.*"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    if "[  PASSED  ] 0 tests" in result.stdout:
        pytest.skip(re.search(r"Skipped\n(.*)", result.stdout)[1])
