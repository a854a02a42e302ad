"""Runs each test that takes `backend` on the back ends named by `--backends`.

A back end that was asked for and is missing fails its tests. The others' tests are deselected.
"""

import functools
import os
import sys
from importlib.metadata import version

import pytest
from packaging.version import Version

from shoal._core.primitive import PrimitiveCall
from shoal._interop.tracing.function import clear_programs
from shoal._runtime.cpu import jit
from shoal._runtime.devices import DEVICES
from tests.support.backends import FRAMEWORKS, ON_REQUEST, Backend
from tests.support.points import Point
from tests.support.sampling import commit_seed, params_of, share_of

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with others
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

# PyTorch 2.16 removed TorchScript, without which PyTorch Geometric 2.8 cannot be imported.
HAS_TORCHSCRIPT = Version(version("torch")) < Version("2.16")
_IMPORT_PYG = "pyg*", "compat_indices", "stored", "benchmarks", "manual"
collect_ignore_glob = [] if HAS_TORCHSCRIPT else [f"*/test_{name}.py" for name in _IMPORT_PYG]

MARKERS = (
    "torchscript: needs TorchScript or PyTorch Geometric",
    "backends(*names): run only on these back ends",
    "frameworks(*names): run through these frameworks, or through all if none is named; "
    "an unmarked test uses NumPy, or PyTorch on cuda",
    "large: takes a lot of memory, or is too slow under compute-sanitizer",
    "exhaustive: runs only on cuda, or with --exhaustive",
    "every_case: runs whole, whatever --share is",
    "pooled: --share chooses among the cases of all such tests, so it may choose none of this one",
)


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        default="cpu,emulator",
        type=lambda text: text.split(","),
        help=f"a comma-separated list of {', '.join(FRAMEWORKS)} (default: %(default)s)",
    )
    parser.addoption(
        "--exhaustive",
        action="store_true",
        help="run the whole table under torch.compile and JAX on the CPU too",
    )
    parser.addoption(
        "--share", default=1, type=float, help="run this share of each test's cases (default: all)"
    )
    parser.addoption(
        "--seed",
        default=commit_seed(),
        type=int,
        help="chooses the cases of --share (default: from the commit, now %(default)s)",
    )


def pytest_configure(config):
    if unknown := set(config.getoption("backends")) - set(FRAMEWORKS):
        raise pytest.UsageError(f"--backends has {unknown}; choose from {', '.join(FRAMEWORKS)}")
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_report_header(config):
    share, seed = config.getoption("share"), config.getoption("seed")
    return [f"Repeat this sample with: make test SHARE={share} SEED={seed}"] if share < 1 else []


def pytest_terminal_summary(terminalreporter, config):
    for line in pytest_report_header(config):
        terminalreporter.write_line(line)


def pytest_generate_tests(metafunc):
    if "backend" not in metafunc.fixturenames:
        return
    names = metafunc.definition.get_closest_marker("backends")
    wanted = metafunc.definition.get_closest_marker("frameworks")

    def frameworks(name):
        if wanted and wanted.args:
            return [each for each in (*FRAMEWORKS[name], *ON_REQUEST[name]) if each in wanted.args]
        return FRAMEWORKS[name] if wanted else FRAMEWORKS[name][:1]

    backends = [
        Backend(name, framework)
        for name in (names.args if names else FRAMEWORKS)
        for framework in frameworks(name)
    ]
    metafunc.parametrize("backend", backends, ids=str, indirect=True)


def pytest_collection_modifyitems(config, items):
    asked = set(config.getoption("backends"))
    applicable = [item for item in items if _applies(item, asked)]
    kept = share_of(applicable, config.getoption("share"), config.getoption("seed"))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def _applies(item, asked):
    """Return whether the test's back end was asked for, and its framework supports the test."""
    if item.get_closest_marker("torchscript") and not HAS_TORCHSCRIPT:
        return False
    params = params_of(item)
    if backend := params.get("backend"):
        wants_all = backend.name == "cuda" or item.config.getoption("exhaustive")
        if item.get_closest_marker("exhaustive") and not wants_all:
            return False
        dtypes = [getattr(param, "dtype", None) for param in params.values()]
        dtypes = [dtype for dtype in (params.get("dtype"), *dtypes) if isinstance(dtype, str)]
        return backend.name in asked and all(map(backend.has, dtypes))
    names = item.get_closest_marker("backends")
    return names is None or not asked.isdisjoint(names.args)


def _in_a_large_frame(run):
    """CPython maps frames in 16 KB chunks, and unmaps a chunk at each return across its edge.

    Under pytest, compilers recurse right at such an edge. A large frame gets a chunk of twice its
    size, which holds all the frames below it.
    """
    return run()


_in_a_large_frame.__code__ = _in_a_large_frame.__code__.replace(co_stacksize=2**16)


def pytest_runtest_setup(item):
    item.runtest = functools.partial(_in_a_large_frame, item.runtest)
    # A large test starts without the device memory that earlier ones left in torch's cache.
    if item.get_closest_marker("large") and (torch := sys.modules.get("torch")):
        torch.cuda.empty_cache()


@pytest.fixture(autouse=True)
def _afresh():
    """A test may have changed a device or a tuning constant."""
    clear_programs()


@pytest.fixture
def backend(request, monkeypatch):
    """A `Backend`. On the emulator, host arrays and plans for "cpu" run the CUDA algorithms."""
    if request.param.name == "emulator":
        from tests.support.emulator import EmulatedGpu

        monkeypatch.setitem(DEVICES, "cpu", EmulatedGpu())
    assert (DEVICES[request.param.device].props.backend == "cuda") == request.param.is_gpu
    return request.param


@pytest.fixture
def fresh_kernels():
    """Make every CPU kernel load again, before and after a test that changes how they compile."""

    def unload():
        jit._load.cache_clear()
        for slot in jit._slots.values():
            slot.value = 0

    unload()
    yield
    unload()


@pytest.fixture
def no_vmap_loops(monkeypatch):
    """Fail if a `vmap` would call a primitive once for each item."""
    batched = PrimitiveCall.vmap

    def checked(self, *arguments):
        result = batched(self, *arguments)
        assert result is not None, f"{self.primitive.name} runs as a loop"
        return result

    monkeypatch.setattr(PrimitiveCall, "vmap", checked)


@pytest.fixture
def point(backend, sample, by):
    return Point(backend, sample.operation, sample.arguments(), by)


@pytest.fixture
def retune(monkeypatch):
    """Changes a module's constants, for algorithms that are chosen from now on."""

    def change(module, **values):
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)
        clear_programs()

    return change
