"""Sufficient statistics: counts, means and scatter, their algebra, and the record of files."""
