"""A real network on the simulated device."""

import sys
from dataclasses import astuple

import models
import numpy as np
import torch
from support.command import BUILD, TEST_PLUGINS, assert_model_matches

sys.path.insert(0, str(BUILD / "python"))
import ferrule


def test_resnet_moves_only_its_input_and_output_for_any_shape_and_runner():
    module = models.MODELS["resnet18"]().eval()
    free = {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
    program = torch.export.export(module, (torch.randn(1, 3, 128, 128),), dynamic_shapes=(free,))
    model = ferrule.compile(program, backends=["simulated"], strict=True, plugin_dirs=[TEST_PLUGINS / "simulated"])
    (device,) = model.devices
    model(torch.randn(1, 3, 128, 128))
    for size in (96, 112, 224):
        # A copy of a model has runners of its own.
        for caller in (model, model.__copy__()):
            image = torch.randn(1, 3, size, size)
            before = np.array(astuple(device.counters()))
            scores = caller(image)
            uploads, uploaded, downloads, downloaded, copies, _ = astuple(device.counters()) - before
            assert (downloads, downloaded, copies) == (1, scores.nbytes, 0)
            # A new shape brings the divisor of its last average.
            assert (uploads, uploaded) in ((1, image.nbytes), (2, image.nbytes + 4))[: 2 if caller is model else 1]
            assert_model_matches(scores, module(image).detach().numpy())
