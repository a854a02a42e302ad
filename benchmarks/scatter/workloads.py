"""The gather and scatter workloads and their targets."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.inputs import K, M
from benchmarks.race import Race
from benchmarks.scatter.contenders import PEERS, SHOAL, TORCH
from benchmarks.scatter.problem import Scattering
from benchmarks.startup import first_calls
from benchmarks.workload import NO_CLIFF, SMALL_CALL, Target, Workload

# The shape of the index, and the target along each of its axes.
_MAIN = {
    "cpu": ((4 * K, K), {0: Target(lead=5), 1: Target(lead=1.3)}),
    "cuda": ((8 * K, 8 * K), {1: Target(0.42, 2.1), 0: Target(0.55, 3.1)}),
}
_BROADCAST_WIDTHS = (1, 2, 3, 8, 33, 256, 1024)


def _main(device: str) -> list[Workload]:
    shape, targets = _MAIN[device]
    small = Scattering("add", (1000,), 0, 100, prefix="small")
    setup = (
        "x, index = xp.ones((256, 256), dtype=xp.float32), xp.arange(65536).reshape(256, 256) % 7"
    )
    return [
        *(Race(Scattering("add", shape, axis, K), SHOAL, PEERS, targets[axis]) for axis in targets),
        Race(small, SHOAL, [TORCH], SMALL_CALL, has_floor=False),
        *first_calls("scatter_add", setup, "shoal.scatter_add(x, 1, index, x)", device),
    ]


def _rows(elements: int, width: int) -> Scattering:
    """A broadcast index has few bytes, so there are twice the updates."""
    rows = 2 * elements // max(width, 2) // K * K
    return Scattering("add", (rows, width), 0, rows // 16, broadcast=True)


def _shapes(elements: int) -> Iterator[Scattering]:
    square = (elements // (4 * K), 4 * K)
    # Lines of 1,024 cells fit a GPU's shared memory, and those of 128K do not.
    flat, long_flat = (Scattering("add", (elements,), 0, size) for size in (K, elements // 4))
    last, first = (Scattering("add", square, axis, K) for axis in (1, 0))
    long_last = Scattering("add", (elements // (256 * K), 256 * K), 1, 128 * K)
    middle = Scattering("add", (elements // (64 * K), K, 64), 1, 256)
    short = Scattering("add", (elements // 8, 8), 1, 16)
    rows = _rows(elements, 64)
    columns = replace(last, broadcast=True)
    for problem in (flat, long_flat, last, first, long_last, middle, short, rows, columns):
        yield from (replace(problem, op=op) for op in ("add", "gather"))
    yield Scattering("add", (4, elements // 4), 0, 4)
    yield Scattering("add", (elements // 16, 16), 0, elements // 256)
    yield replace(middle, broadcast=True)
    yield from (_rows(elements, width) for width in _BROADCAST_WIDTHS)
    yield from (replace(_rows(elements, width), op="gather") for width in (3, 1024))
    for problem in (long_flat, last, first, rows):
        yield from (replace(problem, op=op) for op in ("max", "mean"))
        yield from (replace(problem, spread=spread) for spread in ("zipf", "all-in-one"))
        yield from (replace(problem, dtype=dtype) for dtype in ("bfloat16", "float64"))
        yield replace(problem, deterministic=True)
    yield replace(flat, deterministic=True)
    yield replace(rows, spread="zipf", deterministic=True)
    yield replace(first, in_place=True)
    # Few updates of a large input, which must cost nothing for the cells that they miss.
    for sparse in (
        Scattering("add", (elements // 256,), 0, 4 * elements, in_place=True),
        Scattering(
            "add", (elements // (16 * K), 64), 0, elements // 16, broadcast=True, in_place=True
        ),
    ):
        yield from (sparse, replace(sparse, deterministic=True), replace(sparse, op="max"))


def _sweep(elements: int) -> list[Workload]:
    return [Race(problem, SHOAL, PEERS, NO_CLIFF) for problem in _shapes(elements)]


SUITES = {
    "main": {device: _main(device) for device in _MAIN},
    "sweep": {"cpu": _sweep(2 * M), "cuda": _sweep(16 * M)},
}
