"""Runs the bodies of tests in long-lived processes, which have the devices that this one lacks.

A test is still one case for pytest, but all the cases of a module share the processes.
"""

import functools
import importlib
import inspect
import multiprocessing.connection
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import cloudpickle
import pytest

_TIMEOUT = 240


class Workers:
    """`count` processes. Each first calls `start(rank, count, folder)`, and then runs every job."""

    def __init__(self, count, start=None, **environment):
        self._count, self._start, self._folder = count, start, None
        self._environment, self._processes, self._pipes = os.environ | environment, [], []

    def run(self, function, **arguments):
        if not self._processes:
            self._launch()
        job = functools.partial(_call_body, function.__module__, function.__name__, arguments)
        self._run_each([job] * self._count)

    def _launch(self):
        for _ in range(self._count):
            own, other = multiprocessing.Pipe()
            command = sys.executable, "-m", __name__, str(other.fileno())
            settings = {"env": self._environment, "cwd": Path(__file__).parents[2]}
            self._processes.append(subprocess.Popen(command, pass_fds=[other.fileno()], **settings))
            self._pipes.append(own)
            other.close()
        self._folder = tempfile.TemporaryDirectory()
        if self._start:
            shared = self._count, Path(self._folder.name)
            self._run_each(
                [functools.partial(self._start, at, *shared) for at in range(self._count)]
            )

    def _run_each(self, jobs):
        """A process that fails alone may leave the others waiting, so then all start afresh."""
        for pipe, job in zip(self._pipes, jobs, strict=True):
            pipe.send_bytes(cloudpickle.dumps(job))
        errors, is_stuck = [], False
        for pipe in self._pipes:
            try:
                is_stuck = not pipe.poll(2 if any(errors) else _TIMEOUT)
                errors.append("It did not answer." if is_stuck else pipe.recv())
            except EOFError:
                is_stuck, errors = True, [*errors, "Its process ended."]
        if any(errors):
            if is_stuck or not all(errors):
                self.close()
            pytest.fail("\n".join(dict.fromkeys(filter(None, errors))), pytrace=False)

    def close(self):
        for process, pipe in zip(self._processes, self._pipes, strict=True):
            process.kill()
            process.wait()
            pipe.close()
        self._processes, self._pipes = [], []
        if self._folder:
            self._folder.cleanup()


def in_workers(test):
    """Run a test's body in the processes of its module's fixture `workers`."""

    @functools.wraps(test)
    def send(workers, **arguments):
        workers.run(test, **arguments)

    own = inspect.signature(test).parameters.values()
    workers = inspect.Parameter("workers", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    send.__signature__ = inspect.Signature([workers, *own])
    return send


def _call_body(module, name, arguments):
    getattr(importlib.import_module(module), name).__wrapped__(**arguments)


def _serve(pipe):
    while True:
        try:
            job = pipe.recv_bytes()
        except EOFError:
            return
        try:
            pickle.loads(job)()
            pipe.send(None)
        except (Exception, pytest.fail.Exception):
            pipe.send(traceback.format_exc())


if __name__ == "__main__":
    _serve(multiprocessing.connection.Connection(int(sys.argv[1])))
