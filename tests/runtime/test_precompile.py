"""Filling the kernel cache ahead of time, from the recipes that another process recorded."""

import json
import os
import platform
import stat
import subprocess
import sys

import pytest

from shoal import InvalidProblemError, KernelError
from shoal._runtime import precompile, recipes
from shoal._runtime.cuda import compiler
from shoal._runtime.native import targets
from tests.cases import PROBLEMS
from tests.support.launches import h100, launches
from tests.support.processes import SMALL_CALL, python

pytestmark = [
    pytest.mark.backends("cpu"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are those of x86-64"),
]

# This processor under another name, and without some of its features.
ANOTHER_PROCESSOR = """
    import os
    from shoal._runtime.native import targets

    lacks, here = os.environ.get("LACKS", "").split(), targets.host()
    features = ",".join(f"-{x[1:]}" if x[1:] in lacks else x for x in here.features.split(","))
    targets.host = lambda: here._replace(name="x86-64", features=features)
"""


def command(*args, cache, umask=0o022):
    environment = os.environ | {"SHOAL_CACHE_DIR": str(cache), "SHOAL_THREADS": "1"}
    line = [sys.executable, "-m", "shoal", "compile", *map(str, args)]
    return subprocess.run(line, env=environment, umask=umask, capture_output=True, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    file = tmp_path_factory.mktemp("recipes") / "kernels.jsonl"
    python(SMALL_CALL, SHOAL_RECORD_KERNELS=file)
    first = file.read_text()
    python(SMALL_CALL, SHOAL_RECORD_KERNELS=file)  # cache hits are recorded too, but only once
    assert file.read_text() == first
    return file


def test_a_filled_cache_serves_each_processor_that_can_run_it(recorded, tmp_path):
    cache = tmp_path / "cache"
    done = command(recorded, "--cpu", "x86-64-v2", cache=cache, umask=0)
    assert done.returncode == 0, done.stderr
    assert "x86-64-v2: " in done.stdout
    assert stat.S_IMODE(cache.stat().st_mode) == 0o755
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir()} == {0o644}

    filled = contents(cache)
    for path in [*cache.iterdir(), cache]:
        path.chmod(0o555)
    assert python(SMALL_CALL, SHOAL_CACHE_DIR=cache) == "False"
    assert python(ANOTHER_PROCESSOR, SMALL_CALL, SHOAL_CACHE_DIR=cache) == "False"
    cache.chmod(0o755)
    assert python(ANOTHER_PROCESSOR, SMALL_CALL, SHOAL_CACHE_DIR=cache) == "False"
    assert contents(cache) == filled
    assert python(ANOTHER_PROCESSOR, SMALL_CALL, SHOAL_CACHE_DIR=cache, LACKS="popcnt") == "True"


def test_a_level_needs_every_one_of_its_features(monkeypatch):
    best, supported = targets.level("x86-64-v4"), targets.supported_levels.__wrapped__
    for lacks, count in [("sse4a", 3), ("avx512vl", 2), ("fma", 1), ("ssse3", 0)]:
        here = best._replace(features=best.features.replace(f"+{lacks}", f"-{lacks}"))
        monkeypatch.setattr(targets, "host", lambda here=here: here)
        assert [level.name for level in supported()] == list(targets.LEVELS)[3 - count :]


def test_gpu_kernels_are_compiled_without_a_gpu(tmp_path, monkeypatch):
    (kernel,), file = launches(h100(), *PROBLEMS["pick"]), tmp_path / "kernels.jsonl"
    monkeypatch.setenv(recipes.VARIABLE, str(file))
    recipes.record("cpu", *targets.host())
    expected = {"sm_90": compiler.cubin(kernel.module, kernel.settings, "sm_90")}
    monkeypatch.delenv(recipes.VARIABLE)
    expected["sm_80"] = compiler.cubin(kernel.module, kernel.settings, "sm_80")

    done = command(file, "--gpu", "sm_80", cache=tmp_path / "cache")
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delattr(compiler, "_compile")
    for arch, binary in expected.items():
        assert compiler.cubin(kernel.module, kernel.settings, arch) == binary


KERNELS = "shoal._ops.statistics.cpu.kernels.passes"
GPU_FILE = "_ops/statistics/cuda/normalize.cuh"


@pytest.mark.parametrize(
    "recipe",
    [
        "text",
        ["unknown"],
        ["native", "this"],
        ["kernel", "os", "getcwd"],
        ["kernel", "shoal._runtime.cache", "cache_folder"],
        ["kernel", KERNELS, "decoder", {"dtype": "float32"}],
        ["kernel", KERNELS, "renamed"],
        ["kernel", KERNELS, "find_overflow", 1],
        ["kernel", KERNELS, "finish_softmax", {"dtype": "float8"}, True],
        ["kernel", KERNELS, "finish_softmax", {"class": "os:getcwd", "items": []}, True],
        ["kernel", KERNELS, "finish_softmax", {"class": f"{KERNELS}:decoder", "items": [1]}, True],
        ["cubin", f"../shoal/{GPU_FILE}", [], []],
        ["cubin", GPU_FILE, ["/usr/include"], []],
        ["cubin", "_ops/statistics/cuda/renamed.cuh", [], []],
        ["cubin", GPU_FILE, ["_ops/segment/cuda", "_ops/grouping/cuda"], [["op", "sum; int x"]]],
        ["gpu", "sm_90 -G"],
        ["cpu", "aarch64-apple-darwin", "apple-m1", ""],
    ],
    ids=str,
)
def test_a_bad_line_is_named_before_anything_is_written(recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    file = tmp_path / "kernels.jsonl"
    file.write_text(f"{json.dumps(['cpu', *targets.host()])}\n{json.dumps(recipe)}\n")
    with pytest.raises(InvalidProblemError, match=r"line 2 of .*kernels.jsonl"):
        list(precompile.precompile(file, [], []))
    assert not (tmp_path / "cache").exists()


def test_a_file_that_an_editor_has_saved_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    file = tmp_path / "kernels.jsonl"
    file.write_text(f"{json.dumps(['cpu', *targets.host()])}\n \n\n", "utf-8-sig", newline="\r\n")
    assert [*precompile.precompile(file, [], [])] == [f"{targets.host().name}: 0 entries, 0.0 MB"]


def test_a_gpu_target_needs_a_recording_from_a_gpu(recorded):
    with pytest.raises(InvalidProblemError, match="no GPU kernel to compile for sm_90"):
        list(precompile.precompile(recorded, [], ["sm_90"]))


def test_an_entry_that_cannot_be_stored_fails_the_command(tmp_path):
    file, cache = tmp_path / "kernels.jsonl", tmp_path / "cache"
    lines = ["cpu", *targets.host()], ["native", "shoal._runtime.cpu.threads"]
    file.write_text("\n".join(map(json.dumps, lines)))
    assert command(file, cache=cache).returncode == 0
    (entry,) = cache.iterdir()
    entry.unlink()
    entry.mkdir()
    done = command(file, cache=cache)
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert entry.name in done.stderr


def test_a_recipe_file_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(recipes.VARIABLE, str(tmp_path / "missing" / "kernels.jsonl"))
    with pytest.raises(KernelError, match=recipes.VARIABLE):
        recipes.record("gpu", "sm_90")
