"""The code blocks of the README and the manual."""

import re

from support.command import ROOT


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
