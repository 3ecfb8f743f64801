import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.helpers import NAMES, blobs, table_of, write

# No test may ask a cloud's metadata address for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# The tests run side by side, where BLAS threads only spin against each other. Workers inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

OUTSIDE_DATA = Path(os.environ.get("STREAMGDA_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def outside():
    if not OUTSIDE_DATA.is_dir():
        pytest.skip("the outside data sets aren't here")
    return OUTSIDE_DATA


@pytest.fixture
def rows():
    X, y = blobs()
    return X, NAMES[y]


@pytest.fixture
def file(tmp_path, rows):
    return write(tmp_path / "rows.parquet", table_of(*rows), row_group_size=100)


@pytest.fixture(scope="session")
def large_folder(tmp_path_factory):
    """Enough rows for many splits."""
    X, y = blobs(150_000, 32, 4)
    folder = tmp_path_factory.mktemp("large")
    for i in range(12):
        table = table_of(X + i / 100, NAMES[y])
        write(folder / f"{i:02d}.parquet", table, row_group_size=75_000, use_dictionary=["label"])
    return folder
