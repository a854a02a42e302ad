"""NVRTC compiles every kernel file for each generation of GPU."""

from pathlib import Path

import pytest

import shoal
from shoal._ops.segment.op import (
    REDUCE,
    Reduce,
)
from shoal._runtime.cuda import compiler
from tests.cases import PROBLEMS
from tests.support.launches import h100, launches, spec


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_compiles(problem, arch):
    kernels = launches(h100(arch), *PROBLEMS[problem])
    assert kernels
    for kernel in kernels:
        binary = compiler.cubin(kernel.module, kernel.settings, arch)
        assert binary.startswith(b"\x7fELF")
        assert kernel.name.encode() in binary


def test_every_kernel_file_is_compiled():
    paths = Path(shoal.__file__).parent.rglob("*.cuh")
    files = {path for path in paths if "__global__" in path.read_text()}
    assert files == {k.module.path for p in PROBLEMS.values() for k in launches(h100(), *p)}


def test_a_new_size_needs_no_new_variant():
    def variants(rows, width):
        params = Reduce("sum", "sorted", rows // 7, 0)
        kernels = launches(
            h100(), REDUCE, params, spec("float32", rows, width), spec("int32", rows), None, None
        )
        return {kernel.settings for kernel in kernels}

    assert variants(100, 64) == variants(9000, 200) > variants(10**7 + 1, 1000)


def test_the_disk_cache_serves_the_second_time(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    (kernel,) = launches(h100(), *PROBLEMS["pick"])
    first = compiler.cubin(kernel.module, kernel.settings, "sm_80")
    monkeypatch.delattr(compiler, "_compile")
    assert compiler.cubin(kernel.module, kernel.settings, "sm_80") == first


def test_an_unknown_architecture_gives_the_remedy():
    (kernel,) = launches(h100(), *PROBLEMS["pick"])
    with pytest.raises(shoal.KernelError, match=r"sm_999.*pip install"):
        compiler.cubin(kernel.module, kernel.settings, "sm_999")
