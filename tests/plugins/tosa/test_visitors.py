"""Every visitor in every dtype that it declares, judged by Arm's reference model and Arm's profile validator."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import arm
from support.command import BUILD, PLUGINS, assert_operator_matches, ferrule, ferrule_json

# Each target, and the dtypes that no earlier one has.
TARGETS = {
    "TOSA-1.0+FP": "",
    "TOSA-1.0+FP+bf16": "/bfloat16",
    "TOSA-1.0+INT": "",
    "TOSA-1.0+INT+int16": "int16",
}
CASES_PER_GROUP = 2


def arrays(folder, stem):
    return [np.load(path) for path in sorted(folder.glob(f"{stem}_*.npy"))]


def judge(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (theirs,), (ours,), (expected,) = (
        arm.run_extracted(folder, arrays(folder, "input")),
        arrays(folder, "output"),
        arrays(folder, "expected"),
    )
    (result,) = manifest["outputs"]
    if result["scale"] is None:
        # TOSA rounds a layer's sums before it adds the bias.
        has_bias = any(name in str(folder) for name in ("aten.linear", "aten.addmm", "aten.convolution"))
        assert_operator_matches(theirs, expected, result["dtype"], rounds_midway=has_bias)
    else:
        assert np.abs(theirs.astype(int) - expected).max() <= 1
    if ours.dtype.kind != "f":
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("spec", TARGETS)
def test_arms_tools_accept_what_each_visitor_writes(spec, tmp_path):
    wanted = TARGETS[spec]
    writer = BUILD / "bin/ferrule_write_cases"
    ferrule(PLUGINS, "tosa", f"spec={spec}", wanted, CASES_PER_GROUP, tmp_path, program=writer)
    declared = ferrule_json("ops", "tosa", "--option", f"tosa.spec={spec}")["backends"]["tosa"]
    groups = [f"{target}/{dtype}" for target, dtypes in declared.items() for dtype in dtypes]
    folders = [tmp_path / group / str(case) for group in groups if wanted in group for case in range(CASES_PER_GROUP)]
    assert len(folders) > 100

    faults = []
    for folder in folders:
        try:
            judge(folder)
        except AssertionError as error:
            faults.append(f"{folder.relative_to(tmp_path)}: {error}")
    files = [file for folder in folders for file in folder.glob("*.tosa")]
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda file: arm.profile_faults(file, spec), files)
    faults += [f"{file.relative_to(tmp_path)}: {fault}" for file, fault in zip(files, found, strict=True) if fault]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("spec", "group", "too_little"),
    [
        ("TOSA-1.0+FP", "aten.relu.default/float32", "TOSA-1.0+INT"),
        ("TOSA-1.0+FP+bf16", "aten.relu.default/bfloat16", "TOSA-1.0+FP"),
        ("TOSA-1.0+INT+int16", "aten.relu.default/qint16", "TOSA-1.0+INT"),
    ],
)
def test_the_validator_notices_a_missing_profile_or_extension(spec, group, too_little, tmp_path):
    ferrule(PLUGINS, "tosa", f"spec={spec}", group, 1, tmp_path, program=BUILD / "bin/ferrule_write_cases")
    assert "requires" in arm.profile_faults(tmp_path / group / "0/0.tosa", too_little)
