"""The stream that a plan launches on and the work it waits for, on a mock driver and a GPU."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from cuda.bindings import driver as bindings

from shoal._runtime.cuda import driver
from shoal._runtime.devices import DEVICES
from shoal.plans import ArgsortArgs, ArgsortDescriptor, ArgsortPlan
from tests.support.emulator import EmulatedGpu, address_of, c_function, stream_in
from tests.support.processes import python
from tests.support.streams import SideStream

DESCRIPTOR = ArgsortDescriptor(batch=1, row_len=3, descending=False)
LEGACY, CAPTURING = 1, 99


def offering(array, **changes):
    """An array of a library that, like Numba, offers the CUDA array interface."""
    name = "__array_interface__" if isinstance(array, np.ndarray) else "__cuda_array_interface__"
    return SimpleNamespace(__cuda_array_interface__=getattr(array, name) | changes, array=array)


@pytest.mark.backends("cpu")
class TestOnAMock:
    @pytest.fixture
    def run(self, monkeypatch):
        """Run a plan, and return the records, waits and launches that reached the driver."""
        log, fake = [], Mock(CUdevice_attribute=bindings.CUdevice_attribute)
        calls = "CtxGetCurrent CtxPushCurrent DeviceGet DevicePrimaryCtxRetain EventCreate"
        calls += " FuncGetAttribute FuncSetAttribute ModuleGetFunction ModuleLoadData"
        for name in (*calls.split(), "PointerGetAttribute"):
            getattr(fake, f"cu{name}").return_value = 0, 0
        props = {"MAJOR": 8, "MINOR": 0}
        fake.cuDeviceGetAttribute = lambda key, _: (0, props.get(key.name[-5:], 99 << 10))
        fake.cuDeviceGetName.return_value = 0, b"mock"
        fake.cuStreamIsCapturing = lambda stream: (0, stream == CAPTURING)
        fake.cuEventRecord = lambda event, stream: (log.append(("record", stream)),)
        fake.cuStreamWaitEvent = lambda stream, event, flags: (log.append(("wait", stream)),)
        functions = EmulatedGpu().driver
        functions["cuLaunchKernelEx"] = c_function(
            1, lambda at: log.append(("launch", stream_in(at)))
        )
        monkeypatch.setattr(driver.Gpu, "_entry_point", lambda _, name: address_of(functions[name]))
        monkeypatch.setattr(driver, "driver", fake)
        monkeypatch.setattr(driver, "gpu_count", lambda: 1)
        monkeypatch.setattr(driver, "cubin", lambda *_: b"")
        monkeypatch.setitem(DEVICES, "cuda:0", driver.Gpu(0))

        def run(x, stream, output_stream):
            log.clear()
            indices = offering(np.zeros(3, "int32"), stream=output_stream)
            plan = ArgsortPlan.select(DESCRIPTOR, device="cuda:0")
            plan.run(ArgsortArgs(input=x, indices=indices), stream=stream)
            return log

        return run

    def test_zero_reaches_the_driver_which_takes_it_for_the_legacy_stream(self, run):
        assert run(offering(np.zeros(3, "float32")), 0, None) == [("launch", 0)]

    @pytest.mark.every_case
    @pytest.mark.parametrize("producer", [7, None])
    def test_the_stream_of_the_cuda_array_interface(self, run, producer):
        x, other = offering(np.zeros(3, "float32"), stream=producer), producer or LEGACY
        before, after = [("record", other), ("wait", 5)], [("record", 5), ("wait", other)]
        assert run(x, None, 5) == [*before, ("launch", 5), *after]
        assert run(x, CAPTURING, 5) == [("launch", CAPTURING)]

    @pytest.mark.every_case
    @pytest.mark.parametrize(("stream", "told"), [(0, LEGACY), (5, 5), (CAPTURING, -1)])
    def test_dlpack_is_told_the_stream(self, run, stream, told):
        export = Mock(return_value=np.zeros(3, "float32").__dlpack__())
        run(SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (2, 0)), stream, stream)
        assert export.call_args.kwargs["stream"] == told


@pytest.mark.backends("cuda")
class TestOnAGpu:
    @pytest.fixture
    def argsort(self):
        plan = ArgsortPlan.select(DESCRIPTOR, device="cuda:0")
        indices = torch.zeros(3, dtype=torch.int32, device="cuda")
        workspace = indices.new_empty(plan.workspace_size(), dtype=torch.uint8)
        torch.cuda.synchronize()

        def argsort(x, stream=None):
            plan.run(ArgsortArgs(input=x, indices=indices), workspace, stream)
            return indices

        return argsort

    @pytest.mark.frameworks("torch")
    @pytest.mark.parametrize("protocol", ["interface", "dlpack"])
    def test_a_plan_waits_for_the_producer(self, backend, argsort, protocol):
        x, values = backend.array([0, 0, 0], "float32"), backend.array([4, 1, 2], "float32")
        producer, consumer = SideStream(backend), SideStream(backend)
        given = offering(x, stream=producer.handle)
        if protocol == "dlpack":
            given = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
        argsort(given)  # a first launch may synchronize
        torch.cuda.synchronize()
        with producer.current():
            for _ in range(8):
                producer.occupy()
            x.copy_(values)
            indices = argsort(given, consumer.handle)
        assert not producer.stream.query()
        torch.cuda.synchronize()
        assert indices.tolist() == [1, 2, 0]

    @pytest.mark.frameworks("cupy")
    def test_a_plan_waits_for_another_librarys_current_stream(self, backend, argsort):
        x, values = backend.array([0, 0, 0], "float32"), backend.array([4, 1, 2], "float32")
        argsort(x)
        torch.cuda.synchronize()
        with (producer := SideStream(backend)).current():
            producer.occupy()
            x[...] = values
            assert argsort(x).tolist() == [1, 2, 0]

    @pytest.mark.frameworks("jax")
    def test_a_plan_waits_for_jax(self, backend, argsort):
        @backend.library.jit
        def slowly(ones, values):
            for _ in range(20):
                ones = ones @ ones / len(ones)
            return values * ones[0, :3]

        ones = backend.array(np.ones((4096, 4096), "float32"))
        for values in ([1, 2, 4], [4, 1, 2], [2, 4, 1]):
            x = slowly(ones, backend.array(values, "float32"))
            assert argsort(x).tolist() == np.argsort(values).tolist()

    @pytest.mark.frameworks("jax")
    def test_a_graph_may_read_a_jax_array(self, backend, argsort):
        x = backend.array([4, 1, 2], "float32").block_until_ready()
        side = SideStream(SimpleNamespace(framework="torch"))
        indices, replay = side.capture(lambda: argsort(x))
        replay()
        assert indices.tolist() == [1, 2, 0]

    def test_per_thread_default_streams(self):
        """PyTorch stays on the legacy stream, whose handle is 0, and CuPy moves to 2."""
        script = """
            import ctypes, torch, cupy, shoal
            from shoal._runtime.cuda.queue import Queue

            note = ctypes.CFUNCTYPE(None, ctypes.c_int64)(lambda handle: streams.add(handle))

            def launch(self, *arguments, real=Queue.launch):
                self.program.call(ctypes.cast(note, ctypes.c_void_p).value, self._stream)
                real(self, *arguments)

            Queue.launch = launch
            with cupy.cuda.Stream.null:
                for x in (torch.tensor([4.0, 1, 2], device="cuda"), cupy.array([4.0, 1, 2])):
                    streams = set()
                    print(shoal.argsort(x).tolist(), *streams)
        """
        output = python(
            script,
            CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1,
            CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=1,
        )
        assert output.splitlines() == ["[1, 2, 0] 0", "[1, 2, 0] 2"]
