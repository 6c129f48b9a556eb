"""One of two processes that share an MLP's columns. Takes a folder to meet in, and its rank."""

import sys

import torch
from torch import distributed
from torch.distributed._functional_collectives import all_reduce

folder, rank = sys.argv[1], int(sys.argv[2])
distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
torch.manual_seed(0)
x, up, down = torch.randn(4, 16), torch.randn(16, 32), torch.randn(32, 16)


@torch.compile(backend="lanewise", options={"target": "sm90", "fallback": False}, fullgraph=True)
def layer(x, up, down):
    return x + all_reduce((x @ up).relu() @ down, "sum", distributed.group.WORLD)


result = layer(x, up.chunk(2, 1)[rank], down.chunk(2)[rank])
torch.testing.assert_close(result, x + (x @ up).relu() @ down, rtol=1e-4, atol=1e-4)
distributed.destroy_process_group()
