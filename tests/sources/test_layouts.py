"""A table gives the same rows and values from every layout, under any filter."""

import datetime as dt
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamgda as sg
from tests.helpers import assert_same_stats, write

ROWS, DAY, NOON = 48, dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 12)
TIMES = [NOON + dt.timedelta(seconds=s) for s in (-43200, 0, 0.5, 86400)]
# Each type, with a few values in rising order.
COLUMNS = {
    "integer": (pa.int32(), [-1, 3, 9, 10]),
    "unsigned": (pa.uint64(), [0, 3, 2**62, 2**63 - 1]),
    "double": (pa.float64(), [-0.0, 3.0, 9.5, 10.5]),
    "single": (pa.float32(), [0.0, 0.25, 3.0, 10.5]),
    "decimal": (pa.decimal128(6, 2), [Decimal(text) for text in ("-1.50", "3", "9.25", "10")]),
    "boolean": (pa.bool_(), [False, True]),
    "text": (pa.string(), ["NULL", "a", "b/=%", "é"]),
    "date": (pa.date32(), [DAY + dt.timedelta(days) for days in (-400, 0, 1, 30)]),
    "timestamp": (pa.timestamp("us"), TIMES),
    "zoned": (pa.timestamp("us", "UTC"), [time.replace(tzinfo=dt.UTC) for time in TIMES]),
    "time": (pa.time64("us"), [dt.time(hour) for hour in (0, 9, 10, 23)]),
    "uuid": (pa.uuid(), [uuid.UUID(int=n << 120) for n in (0, 9, 127, 200)]),
}
OPERATORS = ["=", "!=", "<", "<=", ">", ">=", "in", "not in"]
MODEL = sg.fit(pa.table({"x": [0.0, 1, 2, 4], "label": [0, 0, 1, 1]}), "label")


def table_with(name):
    """Runs of one value give row groups with tight statistics, and some have a null or a NaN."""
    kind, values = COLUMNS[name]
    random = np.random.default_rng(0)
    column = [values[row // 6 % len(values)] for row in range(ROWS)]
    column[1] = column[14] = None
    column[42:] = [None] * 6
    if pa.types.is_floating(kind):
        column[7] = column[15] = np.nan
        column[36:42] = [np.nan] * 6
    if name == "uuid":
        column, kind = [value and value.bytes for value in column], pa.binary(16)
    tested = pa.array(column, kind).cast(COLUMNS[name][0])
    rest = {"x": random.normal(size=ROWS), "label": np.arange(ROWS) % 2}
    return pa.table({"row": np.arange(ROWS), "q": tested, **rest})


@pytest.fixture(scope="module", params=COLUMNS)
def layouts(request, tmp_path_factory):
    table, folder = table_with(request.param), tmp_path_factory.mktemp("layouts")
    many = write(folder / "many.parquet", table, row_group_size=6)
    sources = {
        "memory": table,
        "stream": ds.dataset(table),
        "one group": write(folder / "one.parquet", table),
        "many groups": many,
        "dataset": ds.dataset(many),
    }
    if request.param not in ("uuid", "decimal"):  # pyarrow can't partition by them.
        hive = ds.partitioning(table.select(["q"]).schema, flavor="hive")
        ds.write_dataset(table, folder / "hive", format="parquet", partitioning=hive)
        sources["typed folders"] = ds.dataset(folder / "hive", partitioning=hive)
        sources["folders"] = folder / "hive"
    if request.param != "text":  # DuckDB and a null would both name a folder NULL.
        with duckdb.connect() as database:
            database.from_arrow(table).write_parquet(str(folder / "duck"), partition_by=["q"])
        sources["DuckDB's folders"] = folder / "duck"
    return request.param, table, sources


def terms(name):
    values = st.sampled_from(COLUMNS[name][1])
    return st.one_of(
        st.tuples(st.just("q"), st.sampled_from(OPERATORS[:6]), values),
        st.tuples(st.just("q"), st.sampled_from(OPERATORS[6:]), st.lists(values, max_size=3)),
        st.tuples(st.just("row"), st.sampled_from(OPERATORS[:6]), st.integers(0, ROWS)),
    )


def by_duckdb(table, filters):
    """Where SQL differs from pyarrow is spelt out: NaN has no order, and `not in` keeps nulls."""
    values = []

    def condition(column, test, value):
        values.extend(value if test.endswith("in") else [value])
        if test.endswith("in"):
            listed = " OR ".join([f"{column} = ?"] * len(value)) or "false"
            return f"({listed}) IS {'NOT ' * (test == 'not in')}TRUE"
        is_ordering = test[0] in "<>" and pa.types.is_floating(table[column].type)
        return f"({column} {test} ? {f'AND NOT isnan({column})' * is_ordering})"

    where = " OR ".join(" AND ".join(condition(*term) for term in terms) for terms in filters)
    with duckdb.connect() as database:
        database.register("arrow", table)
        database.execute("CREATE TABLE t AS FROM arrow")  # so that pyarrow isn't given the filter
        found = database.execute(f'SELECT "row" FROM t WHERE {where} ORDER BY 1', values)
        return [row for [row] in found.fetchall()]


def rows_of(source, filters):
    scores = sg.score_batches(MODEL, source, keep=["row"], filters=filters).read_all()
    return sorted(scores["row"].to_pylist())


def as_text(filters):
    def spelt(value):
        return list(map(str, value)) if isinstance(value, list) else str(value)

    return [[(column, test, spelt(value)) for column, test, value in terms] for terms in filters]


@settings(max_examples=15)
@given(data=st.data())
def test_any_filter_chooses_the_same_rows(layouts, data):
    name, table, sources = layouts
    conjunctions = st.lists(terms(name), min_size=1, max_size=2)
    filters = data.draw(st.lists(conjunctions, min_size=1, max_size=2))
    expected = by_duckdb(table, filters)
    for layout, source in sources.items():
        assert rows_of(source, filters) == rows_of(source, as_text(filters)) == expected, layout


@pytest.mark.parametrize("test", OPERATORS)
def test_every_operator_chooses_the_same_rows(layouts, test):
    name, table, sources = layouts
    value = COLUMNS[name][1][1]
    filters = [[("q", test, [value] if test.endswith("in") else value)]]
    expected = by_duckdb(table, filters)
    for layout, source in sources.items():
        assert rows_of(source, filters) == expected, layout


def test_any_expression_chooses_the_same_rows(layouts):
    name, table, sources = layouts
    value = pa.scalar(COLUMNS[name][1][1], COLUMNS[name][0])
    if name == "uuid":  # An expression sees its bytes, which no folder spells.
        table = table.set_column(1, "q", table["q"].cast(pa.binary(16)))
        value = value.value
        sources = {layout: sources[layout] for layout in sources if "folders" not in layout}
    q = pc.field("q")
    among = q.isin(pa.array([value]))
    tests = [q == value, q < value, among, q.is_null(), q.is_null(nan_is_null=True), q.is_valid()]
    for test in (*tests, *(~test for test in tests), (q > value) | (pc.field("row") < 3)):
        expected = table.filter(test)["row"].to_pylist()
        for layout, source in sources.items():
            assert rows_of(source, test) == expected, (layout, test)


def test_values_are_the_same_as_labels_and_as_kept_columns(layouts):
    name, table, sources = layouts
    expected = sg.scan(table, "q", features=["x"])
    model = sg.Model(expected)
    confusion = sg.evaluate(model, table, "q").confusion
    for layout, source in sources.items():
        found = sg.scan(source, "q", features=["x"])
        assert_same_stats(expected + found, expected + expected)
        evaluation = sg.evaluate(model, source, "q")
        assert (evaluation.confusion == confusion).all(), layout
        accuracy = sg.evaluate(sg.Model(found), table, "q").accuracy
        assert accuracy == evaluation.accuracy, layout
        if layout not in ("folders", "DuckDB's folders"):  # Those hold text or integers.
            kept = sg.score_batches(MODEL, source, keep=["row", "q"])
            column = kept.read_all().sort_by("row")["q"]
            assert (column.type, repr(column.to_pylist())) == (
                COLUMNS[name][0],
                repr(table["q"].to_pylist()),
            ), layout
