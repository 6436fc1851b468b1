"""The programs that released versions wrote, and their C headers."""

import numpy as np
from support.command import ROOT, STATE_CALLS, assert_model_matches, assert_operator_matches, backends_of, outputs_of

PROGRAMS = sorted(ROOT.glob("tests/compatibility/*/*.frl"))
HEADERS = sorted(ROOT.glob("tests/abi/[0-9]*"))


def options_for(backend):
    return ("--option", "vulkan.device=llvmpipe") if backend == "vulkan" else ()


def assert_runs(file, folder, *arguments, backend=None, **options):
    """On the backend that the file is named after, unless another is given."""
    backend = backend or file.stem.split("_")[0]
    arguments += options_for(backend)
    assert backend in set.union(*backends_of(file, *arguments, **options).values())
    inputs = file.with_suffix(".inputs.npz")
    given = ("-i", inputs) if inputs.exists() else ()
    outputs = outputs_of(file, folder, "--repeat", STATE_CALLS, *given, *arguments, **options)
    answers = np.load(file.with_suffix(".npz"))
    assert len(outputs) == sum(name.startswith("arr_") for name in answers)
    for index, output in enumerate(outputs):
        if "steps" in answers:
            assert np.abs(np.rint((output - answers[f"arr_{index}"]) / answers["steps"][index])).max() <= 3
        elif "dtypes" in answers:
            assert_operator_matches(output, answers[f"arr_{index}"], answers["dtypes"][index], f"output {index}")
        else:
            assert_model_matches(output, answers[f"arr_{index}"])
