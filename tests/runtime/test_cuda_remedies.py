"""If the driver or NVRTC is missing or mismatched, the error names the command that fixes it."""

import sys
from unittest.mock import Mock

import pytest
from cuda.bindings import driver as bindings, nvrtc

import shoal
from shoal._runtime.cuda import compiler, driver
from shoal._runtime.devices import DEVICES
from shoal.plans import PlanPreference, SortDescriptor, SortPlan
from tests.support.checks import refused

pytestmark = pytest.mark.backends("cpu")

STATUS, INSTALL = bindings.CUresult, 'pip install ".[cu12]"'
NOT_FOUND = RuntimeError("no such library")  # the bindings raise this for a missing library
H100 = {"COMPUTE_CAPABILITY_MAJOR": 9, "COMPUTE_CAPABILITY_MINOR": 0, "MULTIPROCESSOR_COUNT": 132}


@pytest.fixture
def cuda(monkeypatch):
    """Mock a working driver with one H100, and forget any earlier use of the driver or NVRTC."""

    def attribute(key, device):
        return 0, H100.get(key.name.removeprefix("CU_DEVICE_ATTRIBUTE_"), 227 << 10)

    def forget():
        driver.gpu_count.cache_clear()
        compiler.nvrtc_version.cache_clear()

    fake = Mock(CUdevice_attribute=bindings.CUdevice_attribute, cuDeviceGetAttribute=attribute)
    for name in ("Init", "DeviceGet", "DeviceGetCount", "DevicePrimaryCtxRetain", "CtxPushCurrent"):
        getattr(fake, f"cu{name}").return_value = 0, 1
    fake.cuGetProcAddress.return_value = 0, 1, 0
    fake.CUdriverProcAddress_flags = bindings.CUdriverProcAddress_flags
    fake.cuDeviceGetName.return_value = fake.cuGetErrorString.return_value = 0, b"text"
    monkeypatch.setattr(driver, "driver", fake)
    monkeypatch.setitem(DEVICES, "cuda:0", None)  # so that the fake is forgotten afterwards
    del DEVICES["cuda:0"]
    forget()
    yield fake
    forget()


def check_refusal(*words):
    descriptor = SortDescriptor(batch=9, row_len=37, descending=False, element="float32")
    with refused(shoal.KernelError, "SortPlan.select", *words):
        SortPlan.select(descriptor, PlanPreference(), device="cuda:0")
    assert shoal.unsorted_segment_sum([1.0, 2.0, 4.0], [1, 0, 1]).tolist() == [2, 5]


def test_no_bindings(cuda, monkeypatch):
    monkeypatch.delitem(sys.modules, driver.__name__)
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    check_refusal("cuda-bindings", INSTALL)


def test_no_driver(cuda):
    cuda.cuInit.side_effect = NOT_FOUND
    check_refusal("driver could not be loaded", "ubuntu-drivers install")


def test_no_nvrtc(cuda, monkeypatch):
    monkeypatch.setattr(nvrtc, "nvrtcVersion", Mock(side_effect=NOT_FOUND))
    check_refusal("NVRTC could not be loaded", INSTALL)


@pytest.mark.parametrize(
    ("arch", "words"),
    [
        ("sm_120", 'needs NVRTC 12.8 or later.*"nvidia-cuda-nvrtc-cu12>=12.8"'),
        ("sm_110", r"needs NVRTC 13.0 or later.*cu13"),
    ],
)
def test_an_nvrtc_that_is_older_than_the_gpu(cuda, monkeypatch, arch, words):
    monkeypatch.setattr(nvrtc, "nvrtcVersion", lambda: (0, 12, 4))
    monkeypatch.setattr(nvrtc, "nvrtcGetSupportedArchs", lambda: (0, [75, 80, 86, 89, 90]))
    major, minor = divmod(int(arch[3:]), 10)
    monkeypatch.setitem(H100, "COMPUTE_CAPABILITY_MAJOR", major)
    monkeypatch.setitem(H100, "COMPUTE_CAPABILITY_MINOR", minor)
    with pytest.raises(shoal.KernelError, match=f"NVRTC 12.4 .*{arch}.*{words}"):
        SortPlan.select(SortDescriptor(batch=9, row_len=37, descending=False), device="cuda:0")


@pytest.mark.parametrize(
    ("call", "status", "remedy"),
    [
        ("cuInit", STATUS.CUDA_ERROR_NO_DEVICE, "--gpus all"),
        ("cuInit", STATUS.CUDA_ERROR_STUB_LIBRARY, "LD_LIBRARY_PATH"),
        ("cuInit", STATUS.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "reboot"),
        ("cuInit", STATUS.CUDA_ERROR_UNKNOWN, "python -m shoal"),
        ("cuCtxPushCurrent", STATUS.CUDA_ERROR_NOT_INITIALIZED, "'spawn'"),
        ("cuModuleLoadData", STATUS.CUDA_ERROR_INVALID_IMAGE, INSTALL),
        ("cuModuleLoadData", STATUS.CUDA_ERROR_NO_BINARY_FOR_GPU, INSTALL),
    ],
)
def test_a_driver_that_fails(cuda, call, status, remedy):
    getattr(cuda, call).return_value = status, None
    check_refusal(status.name, remedy)
