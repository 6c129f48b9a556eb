"""Calls a layer on PyTorch's tensors, by itself and within torch.compile.

    python3 examples/python/call_from_torch.py

With no GPU, the tensors stay on the CPU and the simulator runs the layer.
"""

from pathlib import Path

import lanewise
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
module = lanewise.compile(Path(__file__).parents[1] / "linalg.mlir", offload=True)
layer = lanewise.torch_op("example::layer", module.layer)


@torch.compile(fullgraph=True)
def network(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return layer(x.tanh(), w, bias).sum(1)


x, w = (torch.randn(shape, device=device).half() for shape in [(8, 512), (512, 256)])
bias = torch.randn(256, device=device)
expected = (x.tanh().float() @ w.float() + bias).relu()
torch.testing.assert_close(module.layer(x.tanh(), w, bias), expected, atol=1e-3, rtol=1e-3)
torch.testing.assert_close(network(x, w, bias), expected.sum(1), atol=1e-2, rtol=1e-3)
print("the layer matches PyTorch's")
