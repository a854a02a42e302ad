"""Tests of containers, masks, complex numbers and dates."""
