"""A plugin that crashes on loading, as Python meets it."""

import shutil

import numpy as np
import pytest
from support.command import FILES, TEST_PLUGINS, assert_model_matches

import ferrule


def test_it_is_named_and_skipped_unless_it_was_asked_for(tmp_path, caplog):
    shutil.copy(TEST_PLUGINS / "faulty/libferrule_crashes_on_load.so", tmp_path)
    model = ferrule.load(FILES / "network.pt2", plugin_dirs=tmp_path, backends="Onednn, CPU")
    assert "libferrule_crashes_on_load.so: it crashes when it is loaded" in caplog.text
    assert_model_matches(model(np.load(FILES / "network_input.npy")), np.load(FILES / "network_output.npy"))
    with pytest.raises(ferrule.Error, match="the backend crashes_on_load cannot be used"):
        ferrule.load(FILES / "network.pt2", plugin_dirs=tmp_path, backends="crashes_on_load")
