"""Past a stated limit, the refusal is clear, and comes within a cap on memory and on processor time."""

import io
import json
import resource
import zipfile

import numpy as np
import pytest
from support.archives import edited, regraphed
from support.command import FILES, IS_SANITIZED, ferrule, refusal

CHAIN = FILES / "chain.pt2"
NETWORK = FILES / "network.pt2"


def capped():
    # AddressSanitizer reserves terabytes, and is slower.
    resource.setrlimit(resource.RLIMIT_CPU, (200, 200) if IS_SANITIZED else (20, 20))
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


def capped_refusal(model, *arguments):
    return refusal("run", model, "--threads", 1, *arguments, preexec_fn=capped)


def graph_of(root):
    return root["graph_module"]["graph"]


def one_call(target, input_shape, result_shape=(1,), **arguments):
    """Makes the model a call on its first input."""

    def change(root):
        graph = graph_of(root)
        first, last = graph["nodes"][0], graph["nodes"][-1]
        last["target"] = f"torch.ops.{target}"
        last["inputs"] = [first["inputs"][0], *({"name": name, "arg": value} for name, value in arguments.items())]
        graph["nodes"] = [last]
        for tensor, shape in ((first["inputs"][0]["arg"], input_shape), (last["outputs"][0], result_shape)):
            sizes = [{"as_int": size} for size in shape]
            graph["tensor_values"][tensor["as_tensor"]["name"]] |= {"sizes": sizes, "strides": sizes}

    return change


def first_size(expression):
    def change(root):
        name = graph_of(root)["inputs"][0]["as_tensor"]["name"]
        graph_of(root)["tensor_values"][name]["sizes"][0] = {"as_expr": {"expr_str": expression, "hint": {"as_int": 2}}}

    return change


def deep_result(root):
    tree = {"type": None, "context": None, "children_spec": []}
    for _ in range(65):
        tree = {"type": "builtins.list", "context": "null", "children_spec": [tree]}
    root["graph_module"]["module_call_graph"][0]["signature"]["out_spec"] = json.dumps([1, tree])


def deep_blocks(root):
    graph = graph_of(root)
    for _ in range(65):
        block = {"as_graph": {"name": "b", "graph": graph | {"inputs": []}}}
        arguments = [{"name": "", "arg": {"as_bool": False}}, {"name": "", "arg": block}]
        target = "torch.ops.higher_order.wrap_with_set_grad_enabled"
        graph = graph | {"nodes": [{"target": target, "inputs": arguments, "outputs": [], "metadata": {}}]}
    root["graph_module"]["graph"] = graph


def many_inputs(root):
    root["graph_module"]["signature"]["input_specs"] *= 5001


def long_name(root):
    graph_of(root)["nodes"][0]["name"] = "x" * 4097


HUGE = (2**20, 2**19)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (one_call("aten.neg.default", [1] * 9), "9 dims; the limit is 8"),
        (one_call("aten.view.default", [1], size={"as_ints": [1] * 9}), "9 dims; the limit is 8"),
        (one_call("aten.neg.default", [2**32, 2**32]), "limit of 2^40 elements"),
        (one_call("aten.repeat.default", [2**30], repeats={"as_ints": [2**34 + 1]}), "limit of 2^40 elements"),
        (one_call("aten.constant_pad_nd.default", [1], pad={"as_ints": [2**63 - 1] * 2}), "cannot pad"),
        (one_call("aten.expand.default", [1, 1], HUGE, size={"as_ints": HUGE}), "memory limit"),
        (one_call("aten.new_zeros.default", [1], HUGE, size={"as_ints": HUGE}), "memory limit"),
        (one_call("aten.tril.default", [1, 2**39]), "memory limit"),
        (one_call("aten.diff.default", [2**20], n={"as_int": 2**20 - 1}), "limit of 500000 nodes"),
        (one_call("aten.unbind.int", [2**39]), "limit of 500000 nodes"),
        (one_call("aten.split.Tensor", [2**39], split_size={"as_int": 1}), "limit of 500000 nodes"),
        (first_size("(" * 201 + "2" + ")" * 201), "expression is past the limit of 200 levels"),
        (first_size("2" + "+0" * 9000), "expression is past the limit of 16384 bytes"),
        (deep_result, "results are past the limit of 64 levels"),
        (deep_blocks, "blocks are past the limit of 64 levels"),
        (many_inputs, "limit of 10000 inputs"),
        (long_name, "limit of 4096 bytes"),
    ],
)
def test_a_graph(change, words, tmp_path):
    assert words in capped_refusal(regraphed(CHAIN, tmp_path / "model.pt2", change))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"[" * 1_000_000, "limit of 512 levels"),
        (lambda: b"[" + b"0," * 16_000_000 + b"0]", "limit of 16000000 items"),
    ],
)
def test_json(make, words, tmp_path):
    assert words in capped_refusal(edited(CHAIN, tmp_path / "model.pt2", "models/model.json", lambda _: make()))


def bomb(source, target, suffix, mebibytes):
    """A copy in which one entry unpacks to so many zeros."""
    with zipfile.ZipFile(source) as archive:
        name = next(name for name in archive.namelist() if name.endswith(suffix))
    edited(source, target, suffix, lambda _: None)
    with (
        zipfile.ZipFile(target, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as entry,
    ):
        for _ in range(mebibytes):
            entry.write(bytes(1 << 20))
    return target


def test_what_an_archive_unpacks_to(tmp_path):
    assert "limit of 256 MiB" in capped_refusal(bomb(NETWORK, tmp_path / "model.pt2", "models/model.json", 257))
    assert "unpacks past the limit of 1024 MiB" in capped_refusal(
        bomb(NETWORK, tmp_path / "model.pt2", "weight_0", 1025)
    )

    def large_pickle(samples):
        return bomb(io.BytesIO(samples), tmp_path / "samples.pt", "data.pkl", 17).read_bytes()

    assert "limit of 16 MiB" in capped_refusal(edited(NETWORK, tmp_path / "model.pt2", "model.pt", large_pickle))


@pytest.mark.parametrize(("shape", "words"), [((2**39,), "truncated"), ((2**62, 4), "2^40"), ((1,) * 9, "9 dims")])
def test_an_input_that_claims_too_much(shape, words, tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    assert words in capped_refusal(NETWORK, "-i", tmp_path / "x.npy")


def test_the_memory_limit_is_the_users_to_set(tmp_path):
    shape = (1024, 4096)
    model = regraphed(
        CHAIN, tmp_path / "model.pt2", one_call("aten.new_ones.default", [2, 3], shape, size={"as_ints": shape})
    )
    assert "memory limit of 20971520" in capped_refusal(model, "--max-memory", "20M")
    assert "mean 1," in ferrule("run", model, "--max-memory", "64M").stdout


@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer cannot start under a cap on memory")
def test_memory_that_the_system_refuses_is_an_error_too(tmp_path):
    shape = (2**15, 2**15)
    model = regraphed(
        CHAIN, tmp_path / "model.pt2", one_call("aten.new_ones.default", [2, 3], shape, size={"as_ints": shape})
    )
    assert "out of memory" in capped_refusal(model, "--max-memory", "1T")
