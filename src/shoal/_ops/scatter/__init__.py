"""Gathering and scattering elements along an axis."""
