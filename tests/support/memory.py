"""Arrays in a chosen layout, with poison on both sides and between their elements."""

import contextlib
from math import prod

import numpy as np
import torch

from tests.support.backends import stored

GUARD_BYTES = 1024
POISON = 0x7B  # repeated, it is a huge finite number in every type


def poison(shape, dtype):
    size = prod(shape) * np.dtype(dtype).itemsize
    return np.full(size, POISON, np.uint8).view(dtype).reshape(shape)


def _strides(shape, layout):
    """In elements."""
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if "transposed" in layout:
        return [prod(shape[:axis]) for axis in range(len(shape))]
    if "broadcast" in layout:
        return [*strides[:-1], 0]
    step = 2 if "strided" in layout else -1 if "reversed" in layout else 1
    return [step * stride for stride in strides]


class Guarded:
    """`array` holds `values` on the back end. `layout` is words, such as "unaligned strided".

    It is broadcast along the axes that `values` is.
    """

    def __init__(self, backend, values, layout=""):
        dtype = values.dtype.newbyteorder() if "byte-swapped" in layout else values.dtype
        size = dtype.itemsize
        shape = values[stored(values)].shape
        axes = zip(_strides(shape, layout), shape, values.shape, strict=True)
        strides = tuple(size * stride * (kept == length) for stride, kept, length in axes)
        shift = 1 if "unaligned" in layout else size if "offset" in layout else 0
        start = GUARD_BYTES + shift + (values.nbytes if "reversed" in layout else 0)
        self._backend, self._place = backend, (start, dtype, values.shape, strides)
        self._image = poison([2 * (GUARD_BYTES + values.nbytes) + shift], np.uint8)
        self._within(self._image)[...] = values
        self.raw = backend.array(self._image)
        self.array = backend.view(self.raw, *self._place)
        if "read-only" in layout:
            self.array.flags.writeable = False

    def _within(self, image):
        start, dtype, shape, strides = self._place
        return np.ndarray(shape, dtype, image, start, strides)

    def read(self):
        """The array's values now. Nothing around them may have been written."""
        image = self._backend.numpy(self.raw)
        inside = self._within(image)
        values = inside.astype(inside.dtype.newbyteorder("="))
        inside[...] = self._within(self._image)
        assert np.array_equal(image, self._image), "bytes outside the array were written"
        return values

    def restore(self):
        self.raw[...] = self._backend.array(self._image)

    def is_unchanged(self):
        return np.array_equal(self._backend.numpy(self.raw), self._image)


@contextlib.contextmanager
def allocating_under(limit):
    """At no time in the block does torch hold `limit` bytes more on the GPU than before it."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    yield
    assert torch.cuda.max_memory_allocated() - before < limit
