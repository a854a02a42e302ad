"""Tests of `shoal.plans`."""
