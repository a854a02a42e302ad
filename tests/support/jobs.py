"""A call of each kind at any size, for the tests that vary sizes or repeat calls."""

import numpy as np

from tests.cases import rows
from tests.support.checks import assert_matches

_OPERATIONS = {operation.name: operation for operation in reversed(rows("OPERATIONS"))}


def _segments(arrays, count, size, ids="ids"):
    return {
        "data": arrays["data"][:count],
        "segment_ids": arrays[ids][:count],
        "num_segments": size,
    }


def _sorted(arrays, count, size):
    return _segments(arrays, count, size, "sorted_ids")


def _indexed(arrays, count, size):
    return {"input": arrays["x"][:size], "axis": 0, "index": arrays["ids"][:count]}


def _values(arrays, count):
    return {"x": arrays["x"][:count]}


# The arguments for `count` items and `size` segments, bins or results. Every output size is given.
JOBS = {
    "segment_sum": _sorted,
    "segment_softmax": _sorted,
    "unsorted_segment_max": _segments,
    "unsorted_segment_sum": lambda a, count, size: (
        _segments(a, count, size) | {"deterministic": True}
    ),
    "gather": _indexed,
    "scatter_add": lambda a, count, size: _indexed(a, count, size) | {"updates": a["x"][:count]},
    "sort": lambda a, count, size: _values(a, count),
    "topk": lambda a, count, size: _values(a, count) | {"k": size},
    "unique": lambda a, count, size: _values(a, count) | {"size": size, "return_inverse": True},
    "searchsorted": lambda a, count, size: {
        "sorted_seq": a["sorted_x"][:size],
        "values": a["x"][:count],
    },
    "histogram": lambda a, count, size: _values(a, count) | {"bins": size, "range": (-4, 4)},
    "bincount": lambda a, count, size: {"x": a["ids"][:count], "length": size},
}


class Jobs:
    """Runs `JOBS` on the first items of one set of arrays, whose sums are exact."""

    def __init__(self, backend, count, size, seed=0):
        rng = np.random.default_rng(seed)
        data, ids = rng.integers(-256, 256, (count, 4)) / 64, rng.integers(-1, size + 1, count)
        data, x = data.astype("float32"), data[:, 0].astype("float32")
        self._backend = backend
        self._values = {
            "data": data,
            "x": x,
            "ids": ids,
            "sorted_x": np.sort(x),
            "sorted_ids": np.sort(ids),
        }
        self._arrays = backend.arrays(self._values)

    def run(self, name, count, size):
        return _OPERATIONS[name](**JOBS[name](self._arrays, count, size))

    def check(self, result, name, count, size):
        arguments = JOBS[name](self._values, count, size)
        assert_matches(self._backend, result, _OPERATIONS[name], arguments)

    def input_bytes(self, name, count, size):
        arguments = JOBS[name](self._values, count, size).values()
        return sum(value.nbytes for value in arguments if isinstance(value, np.ndarray))
