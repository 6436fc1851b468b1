"""The code blocks of the README and the manual."""

import re

from support.command import ROOT


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def patched(text, diff):
    """Applies a `diff` block, whose hunks have no line numbers and must each fit in one place."""
    for hunk in diff.split("@@\n")[1:]:
        old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != other) for other in "+-")
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text
