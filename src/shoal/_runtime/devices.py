"""The registry of devices, by name."""

import re
from typing import Any, Protocol

from shoal._core.algorithm import DeviceProps
from shoal._core.errors import InvalidProblemError
from shoal._core.interrupts import defer_interrupts
from shoal._runtime.native import Word
from shoal._runtime.program import Program


class Device(Protocol):
    props: DeviceProps

    def queue(self, program: Program, stream: Word) -> Any:
        """Return a queue that appends an algorithm's kernels to `program`."""


class _Devices(dict[str, Device]):
    @defer_interrupts()
    def __missing__(self, name: str) -> Device:
        if name == "cpu":
            from shoal._runtime.cpu.queue import Cpu

            return self.setdefault(name, Cpu())
        from shoal._runtime.cuda.driver import Gpu

        return self.setdefault(name, Gpu(int(name.removeprefix("cuda:"))))


# Keyed by canonical name. The first lookup of a device imports its back end and opens it.
DEVICES = _Devices()


def is_cpu_backend(device: str) -> bool:
    """Return whether the CPU's kernels serve a device. Tests give "cpu" an emulated GPU instead."""
    return DEVICES[device].props.backend == "cpu"


def device_name(device: object) -> str:
    """Return the canonical name, "cpu" or "cuda:N", of a user's `device` argument."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if match is None:
        raise InvalidProblemError(f"device is {device!r}; it must be 'cpu' or like 'cuda:0'")
    return "cpu" if match[0] == "cpu" else f"cuda:{int(match[1] or 0)}"
