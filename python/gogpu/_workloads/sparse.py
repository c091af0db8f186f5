"""A graph as torch's sparse matrices, which on a GPU are multiplied by cuSPARSE."""

from __future__ import annotations

import warnings
from typing import Any


def matrices(torch: Any, rows: Any, columns: Any, values: Any, size: int) -> dict[str, Any]:
    """A square CSR matrix with each type of index, since either may be the faster."""
    order = (rows.long() * size + columns).argsort()
    offsets = torch.searchsorted(rows[order].long(), torch.arange(size + 1, device=rows.device))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)")
        return {
            name: torch.sparse_csr_tensor(
                offsets.to(kind), columns[order].to(kind), values[order], (size, size), check_invariants=False
            )
            for name, kind in (("int32", torch.int32), ("int64", torch.int64))
        }
