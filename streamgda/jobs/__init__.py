"""Whole jobs on a source: map over its splits, on threads or Dask, and merge in order."""
