"""Average the features of each node's neighbors: one step of a graph neural network."""

import argparse
import importlib
import importlib.util
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from input_files import FORMATS, add_options, read_edges
from numpy.typing import NDArray

import shoal

FEATURES = 64
TOLERANCE = 1e-4  # This is relative to the largest reference value.


def skewed_edges(nodes: int = 100_000, edges: int = 1_000_000) -> NDArray[np.integer]:
    """Return a random graph, sorted by node. Its degrees follow Zipf's law, so it has hubs."""
    rng = np.random.default_rng(0)
    popularity = rng.permutation(1 / np.arange(1, nodes + 1))
    owners = np.sort(rng.choice(nodes, edges, p=popularity / popularity.sum()))
    return np.stack([owners, rng.integers(nodes, size=edges)], axis=1)


def has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "-L"], capture_output=True).returncode == 0


class Framework:
    """A thin wrapper over NumPy, CuPy or torch, whichever is installed and runs on the device."""

    def __init__(self, device: str, wanted: str | None) -> None:
        usable = ["torch", "cupy"] if device == "cuda" else ["numpy", "torch"]
        if wanted not in (None, *usable):
            raise SystemExit(f"demo: {wanted} has no arrays on {device}; see --device")
        self.device = device
        for self.name in [wanted] if wanted else usable:
            if importlib.util.find_spec(self.name):
                self.xp = importlib.import_module(self.name)
                if device == "cpu" or self.xp.cuda.is_available():
                    return
        raise SystemExit(
            f"demo: no {wanted or 'torch or cupy'} that works on {device} is installed; "
            "`python -m shoal` says what is missing, and `--device cpu` needs only NumPy"
        )

    def to_device(self, array: Any) -> Any:
        options = {"device": self.device} if self.name == "torch" else {}
        return self.xp.asarray(array, **options)

    def to_numpy(self, array: Any) -> Any:
        if self.name == "torch":
            return array.numpy(force=True)
        return array.get() if self.name == "cupy" else array

    def synchronize(self) -> None:
        if self.device == "cuda":
            (self.xp.cuda if self.name == "torch" else self.xp.cuda.Device()).synchronize()

    def milliseconds(self, call: Callable[[], Any]) -> float:
        """Return the median time of a call, after a warm-up call that compiles the kernels."""
        call()
        calls = 20 if self.device == "cuda" else 1
        times: list[float] = []
        while len(times) < 15 and sum(times) < 1:
            self.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            self.synchronize()
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times) / calls


def baseline_mean(
    framework: Framework, messages: Any, nodes: Any, degrees: Any, is_sorted: bool
) -> tuple[str, Callable[[], Any]]:
    """Return the name and the call of the framework's own mean, with precomputed degrees."""
    xp, shape = framework.xp, (len(degrees), FEATURES)
    divisors = framework.to_device(np.maximum(degrees, 1).astype(np.float32)[:, None])
    if framework.name == "torch":
        index = nodes[:, None].expand_as(messages)
        add = xp.Tensor.scatter_add_
        return (
            "torch.scatter_add",
            lambda: add(messages.new_zeros(shape), 0, index, messages) / divisors,
        )
    use_reduceat = is_sorted and xp is np
    filled, starts = degrees > 0, (degrees.cumsum() - degrees)[degrees > 0]

    def mean() -> Any:
        sums = xp.zeros(shape, xp.float32)
        if use_reduceat:
            sums[filled] = xp.add.reduceat(messages, starts)
        else:
            xp.add.at(sums, nodes, messages)
        return sums / divisors

    return f"{framework.name}.add.{'reduceat' if use_reduceat else 'at'}", mean


def reference_sum(values: Any, sources: Any, targets: Any) -> Any:
    """Return, for each node, the float64 sum of `values[sources]` over its incoming edges."""
    return np.stack([np.bincount(targets, v[sources], len(values)) for v in values.T], axis=1)


def verify(what: str, got: Any, want: Any) -> None:
    error = np.abs(got - want).max() / np.abs(want).max()
    if not error <= TOLERANCE:
        raise SystemExit(f"demo: the {what} DISAGREES with NumPy: relative error {error:.1e}")
    print(f"The {what} agrees with a float64 NumPy reference (relative error {error:.1e}).")


def demonstrate(edges: Any, framework: Framework) -> None:
    # Renumber the nodes from 0, since the ids in a file may be sparse or huge.
    labels, compact = np.unique(edges, return_inverse=True)
    nodes, neighbors = np.ascontiguousarray(compact.reshape(-1, 2).T)
    count, is_sorted = len(labels), bool(np.all(nodes[:-1] <= nodes[1:]))
    degrees = np.bincount(nodes, minlength=count)
    features = np.random.default_rng(0).standard_normal((count, FEATURES), np.float32)
    print(
        f"Graph: {count:,} nodes, {len(nodes):,} {'sorted' if is_sorted else 'unsorted'} edges, "
        f"largest degree {degrees.max():,}; {FEATURES} random features a node.\n"
        f"Running on {framework.device} with {framework.name} arrays. "
        "A first run compiles kernels.\n",
        flush=True,
    )

    segment_mean = shoal.segment_mean if is_sorted else shoal.unsorted_segment_mean
    ids, sources = framework.to_device(nodes), framework.to_device(neighbors)
    messages = framework.to_device(features)[sources]
    means = framework.to_numpy(segment_mean(messages, ids, count))

    print(f"Mean of the neighbors' features, {list(means.shape)}; the best-connected nodes:")
    for node in np.argsort(-degrees, kind="stable")[:3]:
        values = " ".join(f"{value:+.4f}" for value in means[node, :4])
        print(f"  node {labels[node]:<8} {degrees[node]:>7,} neighbors   {values} ...")
    divisors = np.maximum(degrees, 1)[:, None]
    reference = reference_sum(features, neighbors, nodes) / divisors
    verify("result", means, reference)

    if framework.name == "torch":
        leaf = framework.to_device(features).requires_grad_()
        segment_mean(leaf[sources], ids, count).square().sum().backward()
        gradient = reference_sum(2 * reference / divisors, nodes, neighbors)
        verify("gradient of its sum of squares", framework.to_numpy(leaf.grad), gradient)

    baseline, baseline_call = baseline_mean(framework, messages, ids, degrees, is_sorted)
    ours = framework.milliseconds(lambda: segment_mean(messages, ids, count))
    theirs = framework.milliseconds(baseline_call)
    print(f"\n  {'shoal.' + segment_mean.__name__:<28}{ours:10.3f} ms")
    print(f"  {baseline:<28}{theirs:10.3f} ms   ({theirs / ours:.1f} times shoal's)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "edges",
        nargs="?",
        help=f"(node, neighbor) pairs in any order, [E, 2] or [2, E], in {FORMATS} "
        "(default: a generated graph)",
    )
    add_options(parser, "the columns of the node and of its neighbor")
    add("--device", choices=["cpu", "cuda"], help="by default the GPU, if there is one")
    add("--framework", choices=["numpy", "torch", "cupy"], help="the kind of array to use")
    args = parser.parse_args()
    edges = read_edges(args.edges, args.columns, args.layout) if args.edges else skewed_edges()
    framework = Framework(args.device or ("cuda" if has_gpu() else "cpu"), args.framework)
    try:
        demonstrate(edges, framework)
    except (shoal.ShoalError, MemoryError) as error:
        raise SystemExit(f"demo: {error}") from None


if __name__ == "__main__":
    main()
