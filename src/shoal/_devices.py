"""Devices by name, and the back end that serves each."""

import platform
import re
from typing import Protocol

from shoal._core.algorithm import Algorithm, DeviceFacts, Runner
from shoal._core.errors import InvalidProblemError
from shoal._core.interrupts import uninterrupted


class Device(Protocol):
    facts: DeviceFacts

    def runner(self, algorithm: Algorithm, operands: int) -> Runner:
        """For this many inputs and outputs. A GPU loads the kernels, which may synchronise."""


class _Cpu:
    facts = DeviceFacts("cpu", platform.machine())

    def runner(self, algorithm: Algorithm, operands: int) -> Runner:
        return algorithm.run


class _Devices(dict[str, Device]):
    @uninterrupted()
    def __missing__(self, name: str) -> Device:
        from shoal._cuda.driver import Gpu

        return self.setdefault(name, Gpu(int(name.removeprefix("cuda:"))))


# By canonical name. A GPU is opened when it is first looked up.
DEVICES = _Devices(cpu=_Cpu())


def device_name(device: object) -> str:
    """The canonical name, "cpu" or "cuda:N", of what a user passed as a device."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if match is None:
        raise InvalidProblemError(f"device is {device!r}; it must be 'cpu' or like 'cuda:0'")
    return "cpu" if match[0] == "cpu" else f"cuda:{int(match[1] or 0)}"
