"""These tests import the package from the build tree."""

import sys

from support.command import BUILD

sys.path.insert(0, str(BUILD / "python"))
