"""Paths on any filesystem, and outputs that are written whole or not at all."""
