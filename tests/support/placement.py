"""A model gives the right numbers on a backend that declines all of it, too. These check that it did not."""

import re

from support.command import ferrule_json

# The host gives these for what a backend does not declare.
UNDECLARED = ("it has no visitor for ", "it does not take ")


def assert_takes_all_but(limits, model, backend, *arguments):
    """The backend runs every node that it declares, unless its reason is one of `limits`, which are patterns."""
    for node in ferrule_json("explain", model, "--backends", backend, *arguments)["nodes"]:
        # The parts of a composite that no backend took whole have no reasons of their own.
        if node["backend"] != backend and backend in node["declined"]:
            reason = node["declined"][backend].split("in parts, ")[-1]
            assert any(re.search(limit, reason) for limit in (*UNDECLARED, *limits)), f"{node['name']}: {reason}"


def unused_operators(models, backend, *arguments):
    """Those that the backend declares but runs in none of the models, unless it takes them only as integer nodes."""
    declared = ferrule_json("ops", backend, *arguments)["backends"][backend]
    unused = {target for target, dtypes in declared.items() if not all(dtype.startswith("q") for dtype in dtypes)}
    assert "aten.convolution.default" in unused
    for model in models:
        nodes = ferrule_json("explain", model, "--backends", backend, *arguments)["nodes"]
        unused -= {node["target"] for node in nodes if node["backend"] == backend}
    return unused
