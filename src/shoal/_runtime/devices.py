"""Devices by name, and the back end that serves each."""

import platform
import re
from typing import Any, Protocol

from shoal._core.algorithm import DeviceProps
from shoal._core.errors import InvalidProblemError
from shoal._core.interrupts import defer_interrupts
from shoal._core.primitive import named
from shoal._runtime.native import Word
from shoal._runtime.program import Program


class Device(Protocol):
    props: DeviceProps

    def queue(self, program: Program, stream: Word) -> Any:
        """What adds an algorithm's work to a program. A GPU's loads kernels as they are added."""


class _Cpu:
    props = DeviceProps("cpu", platform.machine())

    def queue(self, program: Program, stream: Word) -> Any:
        return named("shoal._runtime.cpu.queue.Queue")(program)


class _Devices(dict[str, Device]):
    @defer_interrupts()
    def __missing__(self, name: str) -> Device:
        from shoal._runtime.cuda.driver import Gpu

        return self.setdefault(name, Gpu(int(name.removeprefix("cuda:"))))


# By canonical name. A GPU is opened when it is first looked up.
DEVICES = _Devices(cpu=_Cpu())


def device_name(device: object) -> str:
    """The canonical name, "cpu" or "cuda:N", of what a user passed as a device."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if match is None:
        raise InvalidProblemError(f"device is {device!r}; it must be 'cpu' or like 'cuda:0'")
    return "cpu" if match[0] == "cpu" else f"cuda:{int(match[1] or 0)}"
