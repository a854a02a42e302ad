"""What tasks of several families do to a chunk, be it NumPy's or CuPy's."""

import sys
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64
from shoal._core.errors import InvalidProblemError
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.reading import first_true


def framework_for(chunk: Array) -> Framework:
    return as_arrays(("a chunk",), chunk)[0]


def library_of(chunk: Array) -> Any:
    """The module `numpy` or `cupy`."""
    return sys.modules[framework_for(chunk).name.lower()]


def as_float64(chunk: Array) -> Array:
    return framework_for(chunk).cast(chunk, FLOAT64)


def check_within(ids: Array, start: int, name: str, limit: int) -> None:
    """Raise at the first id outside [0, `limit`], in a chunk that begins at row `start`."""
    if (at := first_true(framework_for(ids), (ids < 0) | (ids > np.int64(limit)))) is not None:
        raise InvalidProblemError(
            f"{name}[{start + at}] is {ids[at].item()}; it must be from 0 to {limit}"
        )
