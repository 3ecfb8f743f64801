"""Opening files as a source: every one is inspected, but in partitions that a filter rules out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.filters import Filter
from streamgda.data.roles import Roles
from streamgda.data.types import Filters
from streamgda.sources.files.discover import Listing, Root
from streamgda.sources.files.format import File, FileFormat, FileInfo
from streamgda.sources.files.hive import Partitioning
from streamgda.sources.files.schemas import JointSchema
from streamgda.sources.files.source import Entry, FileSource
from streamgda.sources.files.tables import refuse_table_formats
from streamgda.sources.source import Abilities, Guard
from streamgda.storage.identity import keys_in
from streamgda.threads import ordered_map

_REMOTE_THREADS = 16
_ABILITIES = Abilities(decode_on_threads=True, go_to_workers=True, resume=True)


@dataclass(frozen=True)
class FileOpener:
    format: FileFormat
    roles: Roles
    filters: Filters | None
    find_gaps: bool  # in labelled rows, as far as a file tells without reading them

    def open_paths(self, roots: Sequence[Root], listing: Listing, guard: Guard) -> FileSource:
        """Files, folders and globs, with the keys in their folders' names."""
        files, passed_over = listing
        refuse_table_formats(file.location for file in files)
        by_path = {file.location.path: file for file in files}
        folders = Partitioning.of_paths(
            list(by_path), lambda path: self.format.writes_null_as_text(by_path[path])
        )
        source = self.open_files(files, folders, guard)

        rowless = [
            info.file.location.name for info, _ in source.entries if not any(info.group_rows)
        ]
        # A folder above the whole source is no reason to leave out a file's own column.
        above = {key for root in roots for key in keys_in(root.location.path)}
        incidental = {
            k for k in above if k in source.schema.stored and len(folders.distinct(k)) == 1
        }
        return replace(
            source,
            passed_over={**passed_over, **dict.fromkeys(rowless, "no rows")},
            reserved={name: why for name, why in source.reserved.items() if name not in incidental},
        )

    def open_files(
        self,
        files: Sequence[File],
        folders: Partitioning,
        guard: Guard,
        declared: pa.Schema | None = None,
    ) -> FileSource:
        """`declared` is the schema of a dataset, which then decides the columns and their types."""
        schema = self._schema_of_passing(files, folders, declared)
        test = self._filter(schema)
        return FileSource(
            entries=tuple(Entry(info, self._groups(info, test, schema)) for info in schema.files),
            schema=schema,
            types=schema.types,
            reserved=schema.reserved,
            roles=self.roles,
            filter=test,
            guard=guard,
            can=_ABILITIES,
        )

    def _schema_of_passing(
        self, files: Sequence[File], folders: Partitioning, declared: pa.Schema | None
    ) -> JointSchema:
        label = self.roles.label if self.find_gaps else None

        def inspect(file: File) -> FileInfo:
            return self.format.inspect(file, folders.values[file.location.path], label)

        def schema_of(files: Sequence[File]) -> JointSchema:
            threads = 1 if all(file.location.is_local for file in files) else _REMOTE_THREADS
            infos = self.format.settle(list(ordered_map(inspect, files, threads)))
            return JointSchema(self.format, infos, folders, declared)

        by_folder = Filter.on_part(self.filters, folders.types, folders.spelt)
        if by_folder is None:
            return schema_of(files)
        passing = folders.passing(by_folder)
        schema = schema_of([file for file in files if file.location.path in passing] or files[:1])
        # The files may hold a tested key too, as another type than its folders spell.
        is_misjudged = any(
            arrow.value_type(schema.types[field.name]) != field.type
            for field in by_folder.schema
            if field.name in schema.stored
        )
        return schema_of(files) if is_misjudged else schema

    def _filter(self, schema: JointSchema) -> Filter | None:
        only_in_folders = schema.types.keys() - schema.stored
        spelt = {key: kind for key, kind in schema.folders.spelt.items() if key in only_in_folders}
        test = self.format.filter(self.filters, schema.types, spelt)
        exact = {name: schema.type_of(name) for name in (test.schema.names if test else ())}
        unsure = exact.keys() & schema.provisional
        if any(exact[name] != arrow.value_type(schema.types[name]) for name in unsure):
            return Filter.of(self.filters, {**schema.types, **exact}, spelt)
        return test

    def _groups(self, info: FileInfo, test: Filter | None, schema: JointSchema) -> list[int]:
        groups: Sequence[int] = range(len(info.group_rows))
        if test is not None and any(info.group_rows):
            groups = self.format.groups_that_may_pass(info, test, schema.folders.types)
        return [group for group in groups if info.group_rows[group]]
