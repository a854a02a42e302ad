"""Format results as text for the terminal and as Markdown."""

from collections import defaultdict
from collections.abc import Sequence

from benchmarks.harness.workload import Result

COLUMNS = (
    "Workload",
    "shoal",
    "Target",
    "Of floor",
    "Speedup",
    "Target speedup",
    "Fastest baseline",
)
LEGEND = """\
Times are medians of back-to-back calls through the public function, output allocation included.
The floor is the time to read the inputs once and write the outputs once at the copy bandwidth.
The speedup is the fastest baseline's time over shoal's. Target times of GPU kernels are for an
H100 80GB; on other hardware the target is the speedup. With a backward pass, shoal runs in torch
and under `jax.jit`. Each is compared with that framework's baselines, and the row shows the worse.

Each result was first checked against a reference: in float64 for reductions, and exactly
otherwise. An inexact baseline rounds more than shoal may, or splits ties, and still counts. So
does an unstable one, whose values are right and whose positions point at them. Baselines are
given offsets and int64 indices ready-made, and JAX the number of distinct values. A sparse
matrix is ready-made too, with an entry for each edge. In the grouped rows so are shoal's
`Groups`, and the transposed matrix.

Sorts and selections give values and positions. shoal's positions are int32 in the pos32 rows and
int64 in the pos64 rows. JAX writes int32 in both; torch, CuPy and NumPy can only write int64.

Searches give int32 positions, except in the small call, and in CuPy and NumPy. shoal's counts
must be exact; an inexact baseline counts in floats, or moves values that are near an edge.
torch.bucketize is NumPy's histogram algorithm written in torch's operations.

In the ragged rows, "32M in 1M" counts the rows and the segments, top-k has k = 10, and positions
are int64 unless the name says pos32. shoal is given offsets unless the name says ids. Baselines
are given ids, offsets, lengths and the greatest length, except when they count. numpy_groupies
sorts and selects only values, with no positions."""

_MEMORY = "The most that a call holds beyond its inputs, its results and gradients included."


def line(cells: Sequence[str]) -> str:
    name, *figures, peer = cells
    return f"{name:<52}{''.join(f'{figure:>15}' for figure in figures)}  {peer}".rstrip()


def text(result: Result) -> str:
    """Return a row of the table, followed by any failure, the peers' times and peak memory."""
    lines = [line(_cells(result))]
    lines += [f"    shoal {note}" for note in result.failures]
    if result.peers:
        lines.append(f"    {_peers(result)}")
    if result.shoal.peak_bytes is not None:
        lines.append(f"    peak memory: {_memory(result)}")
    return "\n".join(lines)


def markdown(
    title: str, facts: dict[str, str], results: Sequence[Result], legend: str = LEGEND
) -> str:
    rows = [COLUMNS, ("---", *["--:"] * 5, "---"), *map(_cells, results)]
    sections = [
        f"# {title}",
        "\n".join(f"- **{name}:** {value}" for name, value in facts.items()),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        legend,
    ]
    if with_memory := [r for r in results if r.shoal.peak_bytes is not None]:
        peaks = "\n".join(f"- **{r.name}:** {_memory(r)}" for r in with_memory)
        sections += ["## Peak memory", _MEMORY, peaks]
    if peers := [f"- **{r.name}:** {_peers(r)}" for r in results if r.peers]:
        sections += ["## Every baseline", "\n".join(peers)]
    if failures := [f"- **{r.name}:** {note}" for r in results for note in r.failures]:
        sections += ["## Failures", "\n".join(failures)]
    return "\n\n".join(sections) + "\n"


def _cells(result: Result) -> tuple[str, ...]:
    ours, target, floor = result.shoal.seconds, result.target, result.floor_seconds
    peer = min(result.speedups, key=result.speedups.__getitem__, default="")
    fastest = result.peers[peer].seconds if peer else None
    if peer == "jax" and result.shoal_in_jax:
        ours = result.shoal_in_jax.seconds
    return (
        result.name,
        _duration(ours) if ours else "FAILED",
        _duration(target.ms / 1e3) if target.ms else "",
        f"{floor / ours:.0%}" if ours and floor else "",
        f"{result.speedup:.2f}x" if result.speedup else "",
        f"{target.speedup:.2f}x" if target.speedup else "",
        f"{peer} {_duration(fastest)}" if fastest else "",
    )


def _peers(result: Result) -> str:
    """List the timed peers, fastest first, then the others, grouped by why they have no time."""
    timed = sorted((p.seconds, name, p.note) for name, p in result.peers.items() if p.seconds)
    untimed = defaultdict(list)
    for name, peer in result.peers.items():
        if not peer.seconds:
            untimed[peer.note].append(name)
    parts = [f"{name} {_duration(time)}" + f" ({note})" * bool(note) for time, name, note in timed]
    parts += [f"{', '.join(names)} ({note})" for note, names in untimed.items()]
    if result.shoal_in_jax and not result.failures:
        both = (_duration(each.seconds or 0) for each in (result.shoal, result.shoal_in_jax))
        parts.append("shoal takes {} in torch and {} in JAX".format(*both))
    return "; ".join(parts)


def _memory(result: Result) -> str:
    measurements = {"shoal": result.shoal, **result.peers}.items()
    return "; ".join(
        f"{name} {measurement.peak_bytes / 2**20:,.0f} MiB"
        for name, measurement in measurements
        if measurement.peak_bytes is not None
    )


def _duration(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:,.{3 if seconds < 0.01 else 1}f} ms"
