"""Calls whose values have no right answer: an error on the CPU, a device assertion on a GPU."""

import functools
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest

_CHILD = """
import pickle, sys
from cuda.bindings import driver
result = pickle.load(sys.stdin.buffer)()
getattr(result, "block_until_ready", bool)()
sys.exit(int(driver.cuCtxSynchronize()[0]) != 0)
"""


def assert_rejected(backend, call, words, error=ValueError):
    """`call(backend)` fails with `words` in its message. It must make its own arrays.

    A failed device assertion ends all use of the GPU in its process, so there the call gets a
    process of its own.
    """
    if backend.name == "cuda":
        job = cloudpickle.dumps(functools.partial(call, backend), pickle.HIGHEST_PROTOCOL)
        root, command = Path(__file__).parents[2], [sys.executable, "-c", _CHILD]
        done = subprocess.run(command, input=job, capture_output=True, cwd=root, timeout=300)
        lines = (done.stdout + done.stderr).decode().splitlines()
        assert done.returncode != 0
        assert any("Assertion" in line and words in line for line in lines), lines[-20:]
        return
    if backend.name == "emulator":
        from tests.support.emulator import DeviceAssertionError as error
    with pytest.raises(error) as caught:
        call(backend)
    assert words in str(caught.value)
