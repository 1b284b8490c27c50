"""Import torch-geometric under a torch that has no `torch.jit.script`.

torch 2.16 removed that function, and torch-geometric 2.8 applies it to two pooling dataclasses on
import (pytorch_geometric#10697). An identity function replaces it for the duration of the import.
Delete this module when `test_torch_geometric_import_still_needs_the_workaround` fails.
"""

import torch

__all__ = ["DenseGINConv"]

_jit_attributes = vars(torch.jit)
_needs_stub = "script" not in _jit_attributes
_jit_attributes.setdefault("script", lambda target: target)
try:
    from torch_geometric.nn import DenseGINConv
finally:
    if _needs_stub:
        del _jit_attributes["script"]
