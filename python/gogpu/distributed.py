"""Several processes, on torch.distributed: a group for those that torchrun starts, and embedding across it."""

from gogpu.torch._distributed import encode, process_group

__all__ = ["encode", "process_group"]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
