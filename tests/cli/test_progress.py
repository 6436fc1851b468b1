"""Long work shows its progress on a terminal, and nowhere else."""

import contextlib
import os
import pty
import signal
import subprocess
import time

import pytest
from support.command import BUILD, FILES, ferrule


def on_a_slow_terminal(*arguments):
    """The command runs for only a millisecond at a time, until it has shown something."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    shown = b""
    with subprocess.Popen([BUILD / "bin/ferrule", *arguments], stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        while process.poll() is None and b" of " not in shown:
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.001)
            with contextlib.suppress(OSError):
                shown += os.read(ours, 4096)
    with contextlib.suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    return shown


@pytest.mark.parametrize("command", ["explain", "verify"])
def test_a_terminal_gets_a_line_that_is_erased_again(command):
    shown = on_a_slow_terminal(command, FILES / "long.pt2")
    assert b" nodes: " in shown
    assert b"\r" + b"\x1b[K" in shown


def test_a_log_gets_none():
    assert "\x1b" not in ferrule("verify", FILES / "long.pt2").stderr
