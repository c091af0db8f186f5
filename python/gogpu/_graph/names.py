"""The names of a graph's vertices."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

import numpy as np


class Names:
    """A range, an array of integers in rising order, or an array of objects."""

    def __init__(self, given: range | np.ndarray[Any, Any]) -> None:
        self.given = given

    @functools.cached_property
    def array(self) -> np.ndarray[Any, Any]:
        given = self.given
        array = np.arange(given.start, given.stop) if isinstance(given, range) else given
        array.flags.writeable = False
        return array

    @functools.cached_property
    def _places(self) -> dict[Any, int]:
        return {name: place for place, name in enumerate(self.given)}

    def find(self, name: Any) -> int:
        given = self.given
        with contextlib.suppress(LookupError, TypeError, ValueError):
            if isinstance(given, range):
                return given.index(operator.index(name))
            if given.dtype == object:
                return self._places[name]
            # Any other type than the array's own would make NumPy compare them as floats.
            if int(given[0]) <= (number := operator.index(name)) <= int(given[-1]):
                place = int(given.searchsorted(given.dtype.type(number)))
                if int(given[place]) == number:
                    return place
        first = list(given[:3]) if isinstance(given, range) else given[:3].tolist()
        raise ValueError(f"index: no vertex is named {name!r}; the first names are {first}")
