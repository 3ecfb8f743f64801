"""Running a pass over a source: on threads or Dask, with progress and checkpoints."""
