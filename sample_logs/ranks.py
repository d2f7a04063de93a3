"""For torchrun. The data does not divide evenly, so one rank gets a short batch and recompiles alone."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")


@torch.compile(backend="aot_eager")
def energy(batch):
    return batch.square().sum()


shard = torch.ones(45, 4).tensor_split([16, 32])[dist.get_rank()]
for batch in shard.split(8):
    total = energy(batch)
    dist.all_reduce(total)
dist.destroy_process_group()
