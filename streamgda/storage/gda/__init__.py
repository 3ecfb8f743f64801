"""The .gda file: its container, its header, and the migration of older versions."""
