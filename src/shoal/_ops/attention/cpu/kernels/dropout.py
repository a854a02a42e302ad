"""The kernel that draws a dropout mask with the generator that `DropoutMask` defines."""

import numpy as np

from shoal._core.dtypes import UINT8, DType
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel
from shoal._runtime.cpu.lib.integers import GOLDEN_RATIO, maximum, minimum
from shoal._runtime.cpu.lib.pointers import Pointer

_FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def _split_mix(state: np.uint64) -> np.uint64:
    state += GOLDEN_RATIO
    state = (state ^ state >> np.uint64(30)) * _FACTORS[0]
    state = (state ^ state >> np.uint64(27)) * _FACTORS[1]
    return state ^ state >> np.uint64(31)


def draw_mask(seed: DType) -> Source:
    @kernel(seeds=seed, keep=UINT8)
    def draw(
        first: int,
        last: int,
        seeds: Pointer,
        num_seeds: int,
        length: int,
        threshold: int,
        keep: Pointer,
    ) -> None:
        for mask in range(first // length, (last + length - 1) // length):
            key, start = np.uint64(0), mask * length
            for at in range(num_seeds):
                key = _split_mix(key + np.uint64(seeds[mask * num_seeds + at]))
            for at in range(maximum(first - start, 0), minimum(last - start, length)):
                bits = _split_mix(key + np.uint64(at) * GOLDEN_RATIO)
                keep[start + at] = np.int64(bits >> np.uint64(11)) >= threshold

    return draw
