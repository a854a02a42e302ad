"""The disk cache, when it is damaged, missing or filled by several processes at once."""

import os
import pwd
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from shoal._runtime import cache
from shoal._runtime.cache import cached_binary
from tests.support.processes import SMALL_CALL, python

pytestmark = pytest.mark.backends("cpu")

BINARY = bytes(range(256))
DAMAGE = {
    "empty": lambda entry: b"",
    "cut_in_the_checksum": lambda entry: entry[:9],
    "checksum_alone": lambda entry: entry[: -len(BINARY)],
    "cut_by_a_byte": lambda entry: entry[:-1],
    "longer": lambda entry: entry + b"\0",
    "flipped_bit": lambda entry: entry[:99] + bytes([entry[99] ^ 1]) + entry[100:],
    "zeros": lambda entry: bytes(len(entry)),
}


def builds_in(calls):
    build = Mock(return_value=BINARY)
    assert [cached_binary("o", "key", build) for _ in range(calls)] == [BINARY] * calls
    return build.call_count


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    assert builds_in(2) == 1
    (path,) = tmp_path.iterdir()
    return path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt_once(entry, damage):
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert builds_in(2) == 1


def test_an_entry_that_can_be_neither_read_nor_written(entry):
    entry.unlink()
    entry.mkdir()
    assert builds_in(2) == 2


def test_the_entries_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 3 * len(BINARY))  # two, with their checksums
    (tmp_path / "own.o").write_bytes(BINARY * 9)
    built = []
    for key in "abacab":
        for path in tmp_path.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 60))
        cached_binary("o", key, lambda key=key: built.append(key) or BINARY)
    assert "".join(built) == "abcb"
    assert len(list(tmp_path.iterdir())) == 3
    assert (tmp_path / "own.o").exists()


def test_a_key_follows_every_file_that_a_kernel_imports(tmp_path, monkeypatch):
    files = {
        "one/kernel.py": "from shoal.two import helper",
        "two/helper.py": "from shoal.sizes import TILE\nfrom shoal.one import kernel",
        "sizes.py": "",
        "unused.py": "",
    }
    for name, text in files.items():
        (path := tmp_path / "shoal" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(cache, "_ROOT", tmp_path)
    monkeypatch.setattr(cache, "_scanned", cache._scanned.__wrapped__)
    for name, text in files.items():
        before = cache.import_digest.__wrapped__("shoal.one")
        (tmp_path / "shoal" / name).write_text(f"{text}\nTILE = 2")
        assert (cache.import_digest.__wrapped__("shoal.one") == before) == (name == "unused.py")


def test_a_process_that_outlives_an_upgrade_keeps_its_entries_apart(tmp_path, monkeypatch):
    (path := tmp_path / "kernel.py").write_text("")
    digests = []
    for imported_at in (-1, 1, 2):
        monkeypatch.setattr(cache, "_IMPORTED_AT", path.stat().st_ctime_ns + imported_at)
        digests.append(cache.source_digest.__wrapped__("*.py", tmp_path))
    assert digests[0] != digests[1] == digests[2]


def test_a_user_without_a_home(tmp_path, monkeypatch):
    for name in ("SHOAL_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", Mock(side_effect=KeyError))
    monkeypatch.chdir(tmp_path)
    assert builds_in(1) == 1


def test_processes_that_write_one_entry_read_only_whole_ones(tmp_path):
    """Each process writes its own bytes, of its own length, and then truncates the entry."""
    script = """
        import os, time
        from shoal._runtime.cache import cache_folder, cached_binary

        own, folder = int(os.environ["WRITER"]), cache_folder()
        (folder / f"{own}.ready").touch()
        while len(list(folder.glob("*.ready"))) < 3:
            time.sleep(0.001)
        whole = [bytes([writer]) * (50_000 << writer) for writer in range(3)]
        for turn in range(300):
            assert cached_binary("o", "key", lambda: whole[own]) in whole
            for entry in folder.glob("*.o"):
                os.truncate(entry, 100 * turn)
        print("whole")
    """
    with ThreadPoolExecutor(3) as pool:
        outputs = pool.map(lambda n: python(script, SHOAL_CACHE_DIR=tmp_path, WRITER=n), range(3))
    assert list(outputs) == ["whole"] * 3


def test_processes_fill_one_cold_cache(tmp_path):
    def imports_numba(_):
        return python(SMALL_CALL, SHOAL_CACHE_DIR=tmp_path / "cache")

    with ThreadPoolExecutor(2) as pool:
        assert "True" in list(pool.map(imports_numba, range(2)))
    assert imports_numba(0) == "False"
