import subprocess
import sys

import pytest
import torch

import slr_pose.models.geometric


def test_workaround_leaves_torch_jit_unchanged():
    assert slr_pose.models.geometric.DenseGINConv.__module__.startswith("torch_geometric")
    assert not hasattr(torch.jit, "script")


@pytest.mark.slow
def test_torch_geometric_import_still_needs_the_workaround():
    result = subprocess.run(
        [sys.executable, "-c", "import torch_geometric.nn"], capture_output=True
    )
    assert b"has no attribute 'script'" in result.stderr, "Delete slr_pose/models/geometric.py."
