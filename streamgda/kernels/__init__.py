"""Compiled loops: serial, free of the GIL, and allocating nothing."""
