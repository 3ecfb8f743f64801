"""A file on any `pyarrow.fs` filesystem, as DuckDB can read it without an extension."""

import pyarrow as pa
from fsspec import AbstractFileSystem

from streamgda.storage.paths import Location


class OneFile(AbstractFileSystem):
    """Every path leads to the file, so neither its name nor any credentials reach the SQL."""

    protocol = "streamgda"
    cachable = False

    def __init__(self, location: Location) -> None:
        super().__init__()
        self._location = location
        self._found = location.info()

    def info(self, path: str, **options: object) -> dict[str, object]:
        return {"name": path, "size": self._found.size, "type": "file"}

    def modified(self, path: str) -> object:
        return self._found.mtime

    def _open(self, path: str, *arguments: object, **options: object) -> pa.NativeFile:
        return self._location.filesystem.open_input_file(self._location.path)
