"""The derivatives of the segment primitives, written in those primitives."""
