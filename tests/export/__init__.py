"""Tests of exported programs that run without shoal."""
