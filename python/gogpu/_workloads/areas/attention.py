"""attention, against torch's fused kernels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gogpu._ops.attention import attention
from gogpu._peers import Unavailable
from gogpu._workloads.areas.matmul import normal
from gogpu._workloads.context import Context
from gogpu._workloads.timing import OURS, against_fastest, time_work
from gogpu._workloads.workload import Goal, Times, Workload, require_right

_PEER, _SDPA, _HEADS = "torch's fastest", "scaled_dot_product_attention", 12


def _attention(count: int, shortest: int, longest: int, dim: int, variant: str | None, context: Context) -> Times:
    torch = context.torch()
    capability = (0, 0) if context.device == "cpu" else torch.cuda.get_device_capability()
    if variant == "wgmma" and capability not in ((0, 0), (9, 0)):
        raise Unavailable("it needs Hopper")
    if context.quick:
        count, shortest, longest = 3, min(shortest, 70), min(longest, 70)
    sizes = np.random.default_rng(0).integers(shortest, longest + 1, count)
    lengths = torch.from_numpy(sizes).to(context.device)
    padded = normal(context, count * longest, 3 * _HEADS * dim, "float16", 1).view(count, longest, 3, _HEADS, dim)
    real = torch.arange(longest, device=context.device) < lengths[:, None]
    q, k, v = padded[real].unbind(1)
    ours = partial(attention, q, k, v, lengths=lengths, variant=variant, out=torch.full_like(q, float("nan")))

    def batched(x: Any) -> Any:
        mask = None if shortest == longest else real[:, None, None]
        return torch.nn.functional.scaled_dot_product_attention(*x.permute(2, 0, 3, 1, 4), attn_mask=mask)

    require_right(ours(), batched(padded.float()).transpose(1, 2)[real], rtol=1e-3, atol=2e-3)
    sides: dict[str, Any] = {OURS: ours, _SDPA: partial(batched, padded)}
    if capability >= (8, 0):
        starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
        packed = torch.ops.aten._flash_attention_forward
        sides["FlashAttention, packed"] = partial(packed, q, k, v, starts, starts, longest, longest, 0.0, False, False)
    times = against_fastest(time_work(context, sides, _SDPA, 4 * q.numel() * q.itemsize), _SDPA)
    return times.with_flops(4 * int(np.square(sizes).sum()) * _HEADS * dim)


def workloads() -> Iterator[Workload]:
    group = "attention, as sequences×tokens, with 12 heads in float16"
    for count, shortest, longest, dim, must in [
        (256, 64, 64, 64, Goal("speed", 1)),
        (512, 3, 24, 32, Goal("speed", 1)),
        (128, 16, 256, 64, Goal("speed", 1)),
        (32, 512, 512, 64, None),
        (4, 4096, 4096, 64, None),
    ]:
        span = longest if shortest == longest else f"{shortest}-{longest}"
        run = partial(_attention, count, shortest, longest, dim, None)
        yield Workload(f"attention.{count}x{span}.d{dim}", group, _PEER, run, must)
    for rung in ("naive", "tiled", "mma", "pipelined", "wgmma"):
        run = partial(_attention, 64, 256, 256, 64, rung)
        yield Workload(f"attention.ladder.{rung}", "The attention ladder, 64×256 tokens, 12 heads of 64", _PEER, run)
