"""Workloads that time a statement in a fresh process."""

import compileall
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import shoal
from benchmarks.harness.machine import Machine
from benchmarks.harness.workload import Measurement, Result, Target

_PROGRAM = """\
{setup}
import time
start = time.perf_counter()
{statement}
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Startup:
    """A statement that is timed in several processes in turn. They share a new, empty cache."""

    name: str
    setup: str
    statement: str
    target: Target
    processes: int = 2
    counted: slice | None = None  # The result is the median of these processes (default: all).

    def measure(self, machine: Machine, peers: Sequence[str]) -> Result:
        program = _PROGRAM.format(setup=self.setup, statement=self.statement)
        try:
            times = _run(program, self.processes)
            measurement = Measurement(statistics.median(times[self.counted or slice(None)]))
        except subprocess.CalledProcessError as error:
            last_line = error.stderr.strip().rpartition("\n")[2]
            measurement = Measurement(note=f"failed: {last_line or error.returncode}")
        return Result(self.name, self.target, measurement)


IMPORT = Startup("import shoal beyond NumPy", "import numpy", "import shoal", Target(50), 5)


def first_calls(name: str, setup: str, statement: str, device: str) -> list[Startup]:
    """Return workloads for a first call with a cold cache, and with kernels cached on disk.

    `setup` creates the inputs with `xp`, which is torch on the GPU and NumPy on the CPU.
    """
    if device == "cuda":
        setup = f"import torch as xp, shoal\nwith xp.device('cuda'): {setup}\nxp.cuda.synchronize()"
        statement += "\nxp.cuda.synchronize()"
    else:
        setup = f"import numpy as xp, shoal\n{setup}"
    return [
        Startup(f"first call {name} cold", setup, statement, Target(1500), counted=slice(1)),
        Startup(f"first call {name} disk", setup, statement, Target(300), counted=slice(1, 2)),
    ]


@functools.cache
def _run(program: str, processes: int) -> list[float]:
    compileall.compile_dir(shoal.__path__[0], quiet=1)  # pip also compiles bytecode on install.
    command = [sys.executable, "-c", program]
    with tempfile.TemporaryDirectory() as folder:
        # NVRTC has a disk cache of its own, which would warm a cold start.
        env = os.environ | {"SHOAL_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1"}
        return [
            float(subprocess.check_output(command, env=env, text=True, stderr=subprocess.PIPE))
            for _ in range(processes)
        ]
