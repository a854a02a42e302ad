"""Tests of shoal under each framework's autodiff, compiler and array layouts."""
