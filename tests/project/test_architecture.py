"""The example on the architecture page works when its listings are added to a checkout."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.processes import python

ROOT = Path(__file__).parents[2]
LISTING = re.compile(r"```\w+\n(?:#|//) (\S+/\S+)\n(.*?)```", re.S)


@pytest.mark.backends("cpu")
def test_the_example_operation_passes_its_cases(tmp_path, monkeypatch):
    for folder in "src", "tests":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    for name, text in LISTING.findall((ROOT / "docs/architecture.md").read_text("utf-8")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with (tmp_path / "src/shoal/__init__.py").open("a") as exports:
        exports.write("from shoal._ops.roll.api import roll\n")
    arguments = ["tests/ops/test_functions.py", "-k", "roll and numpy"]
    run = f"import pytest; assert pytest.main({arguments}) == 0"
    assert " passed" in python(run, PYTHONPATH=tmp_path / "src")
