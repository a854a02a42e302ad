"""The C library, for calls that are too short to repay releasing the GIL."""

import ctypes
import os

LIBC = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None)
