"""Tensors that stay on a device, here the simulated one."""

import gc
from dataclasses import astuple

import numpy as np
import pytest
from support.command import FILES, TEST_PLUGINS, assert_model_matches

import ferrule

IMAGE, SCORES = np.load(FILES / "network_input.npy"), np.load(FILES / "network_output.npy")


def load(name="network.pt2", backend="simulated"):
    return ferrule.load(FILES / name, backends=[backend], plugin_dirs=[TEST_PLUGINS / "simulated"])


class Foreign:
    """Another library's tensor: all that it has is DLPack."""

    def __init__(self, tensor, place=None):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = lambda: place or tensor.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign], ids=["own", "foreign"])
def test_device_tensors_go_in_and_come_out_with_no_copy(wrap):
    model = load()
    (device,) = model.devices
    model(IMAGE)  # The weights go up.
    image = device.upload(IMAGE)
    before = astuple(device.counters())
    scores = model.call_to(device, wrap(image))
    assert astuple(device.counters())[:5] == before[:5]
    assert (scores.shape, scores.dtype, scores.device, scores.__dlpack_device__()) == (
        (1, 4),
        "float32",
        device,
        (12, 0),
    )
    del model
    gc.collect()
    assert_model_matches(scores.numpy(), SCORES)


def test_a_plain_call_takes_a_device_tensor_of_any_float_width_and_returns_numpy():
    image = load().devices[0].upload(IMAGE.astype(np.float64))
    assert_model_matches(load()(image), SCORES)
    assert_model_matches(load(backend="cpu")(image), SCORES)
    assert load().verify((image,))


def test_mistakes_get_words():
    model = load()
    image = model.devices[0].upload(IMAGE)
    with pytest.raises(TypeError, match="copy it with numpy"):
        np.asarray(image)
    with pytest.raises(TypeError, match=r"device \(2, 0\), which the model does not use"):
        model(Foreign(image, (2, 0)))
    with pytest.raises(TypeError, match="on the CPU"):
        load(backend="cpu")(Foreign(image))
    with pytest.raises(TypeError, match=r"one of model\.devices first"):
        model.call_to(IMAGE)


def test_explain_lists_the_transfers():
    explanation = load().explain()
    assert [(entry["direction"], entry["bytes"]) for entry in explanation.summary["transfers"]] == [
        ("upload", IMAGE.nbytes),
        ("download", SCORES.nbytes),
    ]
    assert "transfers: 1 upload" in explanation
    assert "transfers: 1 upload" in explanation.html
