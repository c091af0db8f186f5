"""gogpu.graph.Landmarks."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from gogpu._graph.graph import Graph, checked
from gogpu._graph.paths import vertices
from gogpu._graph.results import result
from gogpu._interop import is_array
from gogpu._native import core
from gogpu._ops.arguments import integer
from gogpu._placement import placement
from gogpu._view import device_name


class Landmarks:
    """The distances between a few vertices and all the others, which bound the distance between any two.

    It takes `count` vertices, or all if there are fewer: one in each large component, then hubs, then vertices far
    from those before. The choice depends only on the graph and `seed`.
    """

    def __init__(self, g: Graph, count: int, *, seed: int = 0, device: Any = None, stream: Any = None) -> None:
        op = "Landmarks"
        self._handle = core.build_landmarks(
            checked(op, g)._handle, integer(op, "count", count), integer(op, "seed", seed), placement(device, stream)
        )
        facts = core.describe_landmarks(self._handle)
        self._vertices: list[int] = facts["vertices"]
        self._device: int = facts["device"]
        self._kind = g._kind

    @property
    def vertices(self) -> np.ndarray[Any, Any]:
        """The landmarks, in the order in which they were chosen."""
        return np.array(self._vertices, np.int32)

    @property
    def device(self) -> str:
        return device_name(self._device)

    def bounds(self, u: Any, v: Any, *, stream: Any = None) -> tuple[Any, Any]:
        """float32 `(lower, upper)`, between which lies the distance from each `u` to its `v`. The two broadcast.

        The bounds allow for rounding, and are never NaN. `lower` is inf where there is certainly no path, and `upper`
        is inf where no path through a landmark exists.
        """
        (us, u_shape), (vs, v_shape) = vertices("bounds", "u", u), vertices("bounds", "v", v)
        try:
            shape = np.broadcast_shapes(u_shape, v_shape)
        except ValueError:
            raise ValueError(f"bounds: expected u and v to broadcast, got shapes {u_shape} and {v_shape}") from None
        where = placement(None, stream)
        lower, upper = (result(self, shape, "float32", where, u if is_array(u) else v) for _ in range(2))
        core.landmark_bounds(self._handle, us, vs, lower, upper, where)
        return lower, upper

    def close(self) -> None:
        """Frees the distances now, and not when this is collected."""
        core.release(self._handle)

    def __enter__(self) -> Landmarks:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Landmarks cannot be pickled: pickle the graph, and build them again with the same seed")

    def __repr__(self) -> str:
        return f"<gogpu.graph.Landmarks: {len(self._vertices)} on {self.device}>"
