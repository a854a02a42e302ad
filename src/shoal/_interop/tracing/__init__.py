"""Traces a Python call once into a program, which native code then runs for later calls."""
