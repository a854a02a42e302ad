"""Reads the examples' input files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def load(path: Path, program: str) -> NDArray[Any]:
    """The array in a .npy file. Exits with one line, in the program's name, if there is none."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise SystemExit(f"{program}: cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise SystemExit(f"{program}: {path} is not a whole .npy file of numbers") from None
    return array
