"""Average the features of each node's neighbours: one step of a graph neural network."""

import argparse
import importlib
import importlib.util
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from edges import load_edges, skewed_edges

import shoal

FEATURES = 64
TOLERANCE = 1e-4  # of the largest value


def has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "-L"], capture_output=True).returncode == 0


class Arrays:
    """The little that differs between NumPy, CuPy and torch."""

    def __init__(self, device: str, framework: str | None) -> None:
        usable = ["torch", "cupy"] if device == "cuda" else ["numpy", "torch"]
        if framework not in (None, *usable):
            raise SystemExit(f"demo: {framework} has no arrays on {device}; see --device")
        self.device = device
        for self.name in [framework] if framework else usable:
            if importlib.util.find_spec(self.name):
                self.xp = importlib.import_module(self.name)
                if device == "cpu" or self.xp.cuda.is_available():
                    return
        raise SystemExit(
            f"demo: no {framework or 'torch or cupy'} that works on {device} is installed; "
            "`python -m shoal` says what is missing, and `--device cpu` needs only NumPy"
        )

    def put(self, array: Any) -> Any:
        options = {"device": self.device} if self.name == "torch" else {}
        return self.xp.asarray(array, **options)

    def get(self, array: Any) -> Any:
        if self.name == "torch":
            return array.numpy(force=True)
        return array.get() if self.name == "cupy" else array

    def wait(self) -> None:
        if self.device == "cuda":
            (self.xp.cuda if self.name == "torch" else self.xp.cuda.Device()).synchronize()

    def milliseconds(self, call: Callable[[], Any]) -> float:
        """The median time of a call, once the first has compiled what it needs."""
        call()
        calls = 20 if self.device == "cuda" else 1
        times: list[float] = []
        while len(times) < 15 and sum(times) < 1:
            self.wait()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            self.wait()
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times) / calls


def peer_mean(
    arrays: Arrays, messages: Any, nodes: Any, degrees: Any, is_sorted: bool
) -> tuple[str, Callable[[], Any]]:
    """The framework's own way to the same result. It is given the degrees ready-made."""
    xp, shape = arrays.xp, (len(degrees), FEATURES)
    divisors = arrays.put(np.maximum(degrees, 1).astype(np.float32)[:, None])
    if arrays.name == "torch":
        index = nodes[:, None].expand_as(messages)
        add = xp.Tensor.scatter_add_
        return (
            "torch.scatter_add",
            lambda: add(messages.new_zeros(shape), 0, index, messages) / divisors,
        )
    use_runs = is_sorted and xp is np
    filled, starts = degrees > 0, (degrees.cumsum() - degrees)[degrees > 0]

    def mean() -> Any:
        sums = xp.zeros(shape, xp.float32)
        if use_runs:
            sums[filled] = xp.add.reduceat(messages, starts)
        else:
            xp.add.at(sums, nodes, messages)
        return sums / divisors

    return f"{arrays.name}.add.{'reduceat' if use_runs else 'at'}", mean


def reference_sum(values: Any, sources: Any, targets: Any) -> Any:
    """For each node, the float64 sum of `values[sources]` over the edges that target it."""
    return np.stack([np.bincount(targets, v[sources], len(values)) for v in values.T], axis=1)


def verify(what: str, got: Any, want: Any) -> None:
    error = np.abs(got - want).max() / np.abs(want).max()
    if not error <= TOLERANCE:
        raise SystemExit(f"demo: the {what} DISAGREES with NumPy: relative error {error:.1e}")
    print(f"The {what} agrees with a float64 NumPy reference (relative error {error:.1e}).")


def demonstrate(edges: Any, arrays: Arrays) -> None:
    labels, compact = np.unique(edges, return_inverse=True)  # ids may be sparse, or huge
    nodes, neighbours = np.ascontiguousarray(compact.reshape(-1, 2).T)
    count, is_sorted = len(labels), bool(np.all(nodes[:-1] <= nodes[1:]))
    degrees = np.bincount(nodes, minlength=count)
    features = np.random.default_rng(0).standard_normal((count, FEATURES), np.float32)
    print(
        f"Graph: {count:,} nodes, {len(nodes):,} {'sorted' if is_sorted else 'unsorted'} edges, "
        f"largest degree {degrees.max():,}; {FEATURES} random features a node.\n"
        f"Running on {arrays.device} with {arrays.name} arrays. A first run compiles kernels.\n",
        flush=True,
    )

    segment_mean = shoal.segment_mean if is_sorted else shoal.unsorted_segment_mean
    ids, messages = arrays.put(nodes), arrays.put(features)[arrays.put(neighbours)]
    means = arrays.get(segment_mean(messages, ids, count))

    print(f"Mean of the neighbours' features, {list(means.shape)}; the best-connected nodes:")
    for node in np.argsort(-degrees, kind="stable")[:3]:
        values = " ".join(f"{value:+.4f}" for value in means[node, :4])
        print(f"  node {labels[node]:<8} {degrees[node]:>7,} neighbours   {values} ...")
    divisors = np.maximum(degrees, 1)[:, None]
    reference = reference_sum(features, neighbours, nodes) / divisors
    verify("result", means, reference)

    if arrays.name == "torch":
        leaf = arrays.put(features).requires_grad_()
        segment_mean(leaf[arrays.put(neighbours)], ids, count).square().sum().backward()
        gradient = reference_sum(2 * reference / divisors, nodes, neighbours)
        verify("gradient of its sum of squares", arrays.get(leaf.grad), gradient)

    peer, peer_call = peer_mean(arrays, messages, ids, degrees, is_sorted)
    ours = arrays.milliseconds(lambda: segment_mean(messages, ids, count))
    theirs = arrays.milliseconds(peer_call)
    print(f"\n  {'shoal.' + segment_mean.__name__:<28}{ours:10.3f} ms")
    print(f"  {peer:<28}{theirs:10.3f} ms   ({theirs / ours:.1f} times shoal's)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "edges",
        nargs="?",
        type=Path,
        help="a .npy file of integer (node, neighbour) pairs, [E, 2] or [2, E], in any order; "
        "by default a generated graph",
    )
    add("--device", choices=["cpu", "cuda"], help="by default the GPU, if there is one")
    add("--framework", choices=["numpy", "torch", "cupy"], help="the kind of array to use")
    args = parser.parse_args()
    edges = load_edges(args.edges) if args.edges else skewed_edges()
    arrays = Arrays(args.device or ("cuda" if has_gpu() else "cpu"), args.framework)
    try:
        demonstrate(edges, arrays)
    except (shoal.ShoalError, MemoryError) as error:
        raise SystemExit(f"demo: {error}") from None


if __name__ == "__main__":
    main()
