"""Synchronize the device under test, time calls on it, and describe it."""

import contextlib
import functools
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import shoal

_BATCHES = 7
_MAX_STALL_SECONDS = 1  # A garbage collection or an allocation can delay one call this long.
# A GPU alternates between busy processes every few milliseconds. So it is idle if this many tiny
# kernels in a row each end within this time.
_IDLE_PROBES, _MAX_PROBE_SECONDS = 300, 1e-3
_PACKAGES = (
    "numpy",
    "numba",
    "torch",
    "jax",
    "cupy",
    "scipy",
    "torch_scatter",
    "torch_geometric",
    "numpy_groupies",
    "pandas",
    "flox",
    "awkward",
    "fast_histogram",
    "boost_histogram",
    "polars",
    "flashinfer",
    "cuda.cccl",
)


@dataclass(frozen=True)
class Machine:
    device: str
    budget_seconds: float  # Timing one implementation on one workload takes about this long.
    copy_bytes: int  # The copy that measures bandwidth is far larger than the caches.
    # Calls are timed inside this context, which keeps any other worker off the machine.
    alone: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

    @classmethod
    def of(cls, device: str) -> "Machine":
        return cls(device, 0.1, 2**30) if device == "cuda" else cls(device, 0.5, 2**28)

    def wait(self, result: Any = None) -> None:
        if jax := sys.modules.get("jax"):
            jax.block_until_ready(result)
        if self.device == "cuda":
            torch.cuda.synchronize()

    def wait_until_idle(self) -> None:
        """Wait until no other process has a kernel running on the device."""
        probe = torch.empty(1, device=self.device).zero_
        while any(self._batch(probe, 1) > _MAX_PROBE_SECONDS for _ in range(_IDLE_PROBES)):
            pass

    def time(self, call: Callable[[], Any]) -> float:
        return self.time_in_turns([call])[0]

    def time_in_turns(self, calls: Sequence[Callable[[], Any]]) -> list[float]:
        """Return the seconds of each warm call, as the median over batches of back-to-back calls.

        The calls take turns, since the host's speed drifts. The first batch only sizes the others,
        unless it is too long to be a stall of the host.
        """
        with self.alone():
            batches = [[self._batch(call, 1)] for call in calls]
            for turn in range(_BATCHES):
                for call, times in zip(calls, batches, strict=True):
                    affordable = int(self.budget_seconds / min(times))
                    if turn < max(affordable, times[0] < _MAX_STALL_SECONDS):
                        times.append(self._batch(call, max(affordable // _BATCHES, 1)))
        return [statistics.median(times[1:] or times) for times in batches]

    def _batch(self, call: Callable[[], Any], calls: int) -> float:
        self.wait()
        start = time.perf_counter()
        for _ in range(calls - 1):
            call()
        self.wait(call())
        return (time.perf_counter() - start) / calls

    @functools.cached_property
    def bandwidth(self) -> float:
        """The bytes that a large copy reads and writes per second."""
        source = torch.rand(self.copy_bytes // 4, device=self.device)
        copy = functools.partial(source.clone().copy_, source)
        return 2 * self.copy_bytes / min(self.time(copy) for _ in range(3))

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        """Return the peak GPU memory that torch allocates during a call, above the level before."""
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self.wait(call())
        return torch.cuda.max_memory_allocated() - before

    def release_memory(self) -> None:
        if self.device == "cuda":
            torch.cuda.empty_cache()
            if cupy := sys.modules.get("cupy"):
                cupy.get_default_memory_pool().free_all_blocks()

    def hardware(self) -> str:
        parts = [_gpu()] if self.device == "cuda" else []
        parts += [_cpu(), f"copy bandwidth {self.bandwidth / 1e9:,.0f} GB/s"]
        return "; ".join(parts)


def versions() -> list[str]:
    """Return the versions of Python, shoal and the libraries that this run has imported."""
    found = {"Python": platform.python_version(), "shoal": shoal.__version__}
    found |= {name: sys.modules[name].__version__ for name in _PACKAGES if name in sys.modules}
    return [f"{name} {version}" for name, version in found.items()]


def _cpu() -> str:
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{name}, {cores} cores"


def _gpu() -> str:
    name = torch.cuda.get_device_name()
    with contextlib.suppress(OSError, IndexError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        name += f", driver {subprocess.check_output(query, text=True).split()[0]}"
    return name
