"""The `ferrule` command, with the backends that other packages ship."""

import os
import signal
import sys
from typing import NoReturn

from ._native import installation_prefix
from ._plugins import shipped_paths


def main() -> NoReturn:
    paths = [*map(str, shipped_paths()), os.environ.get("FERRULE_PLUGIN_PATH", "")]
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if [word.lower() for word in sys.argv[1:2]] == ["chat"]:
        from . import _chat

        sys.exit(_chat.main(sys.argv[2:]))
    command = str(installation_prefix() / "bin/ferrule")
    os.execve(command, [command, *sys.argv[1:]], os.environ | {"FERRULE_PLUGIN_PATH": ":".join(paths)})


if __name__ == "__main__":
    main()
