"""The code blocks of the tutorial."""

import re

from support.command import ROOT


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE)
