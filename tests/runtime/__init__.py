"""Tests of the compilers, the kernel cache, traced programs, threads and streams."""
