"""Against an S3 server on loopback, through a relay that can drop connections."""

import contextlib
import socket
import socketserver
import threading
import uuid

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

import streamgda as sg
from streamgda.storage import parts
from streamgda.storage import scores as writing
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location
from tests.helpers import assert_close, assert_same_stats, blobs, proba_of, table_of


class Relay(socketserver.ThreadingTCPServer):
    """While `budget` is set, a connection is cut once it has carried that many bytes.

    Like MinIO, it lists times in milliseconds, though a file's own headers have whole seconds.
    """

    daemon_threads, budget, upstream = True, None, None


class _Connection(socketserver.BaseRequestHandler):
    def pump(self, source, sink):
        carried = 0
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 14):
                carried += len(data)
                if self.server.budget is not None and carried > self.server.budget:
                    break
                sink.sendall(data.replace(b".000Z</LastModified>", b".437Z</LastModified>"))
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream:
            back = threading.Thread(target=self.pump, args=(upstream, self.request), daemon=True)
            back.start()
            self.pump(self.request, upstream)
            back.join()


@pytest.fixture(scope="module")
def relay():
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    with Relay(("127.0.0.1", 0), _Connection) as relay:
        relay.upstream = server.get_host_and_port()
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()
    server.stop()


class Bucket:
    def __init__(self, port):
        self.name, self.endpoint = uuid.uuid4().hex, f"127.0.0.1:{port}"
        self.store = fs.S3FileSystem(
            access_key="key", secret_key="hunter2", region="us-east-1", scheme="http",
            endpoint_override=self.endpoint, allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )  # fmt: skip
        self.store.create_dir(self.name)

    def uri(self, path):
        options = f"region=us-east-1&scheme=http&endpoint_override={self.endpoint}"
        return f"s3://key:hunter2@{self.name}/{path}?{options}"

    def at(self, path):
        return fs.SubTreeFileSystem(f"{self.name}/{path}", self.store)

    def write(self, path, table):
        pq.write_table(table, f"{self.name}/{path}", filesystem=self.store)

    def read(self, path):
        return self.store.open_input_file(f"{self.name}/{path}").read()

    def files(self):
        found = self.store.get_file_info(fs.FileSelector(self.name, recursive=True))
        return sorted(info.base_name for info in found if info.is_file)


@pytest.fixture
def bucket(relay):
    relay.budget = None
    return Bucket(relay.server_address[1])


def test_sources_destinations_and_models(bucket, rows, tmp_path):
    X, y = rows
    for i in range(2):
        bucket.write(f"data/part={i}/0.parquet", table_of(X, y)[300 * i : 300 * (i + 1)])
    for source in (bucket.uri("data"), bucket.uri("data/*/*.parquet"), bucket.at("data")):
        assert_same_stats(sg.scan(source, "label"), sg.Stats().update(X, y))
    for _ in range(2):
        stats = sg.scan(
            bucket.uri("data"), "label", filters=[("x0", "<", 99)], state=tmp_path / "s"
        )
    sg.Model(stats).save(bucket.uri("model.gda"))
    assert (
        sg.score(sg.Model.load(bucket.uri("model.gda")), bucket.uri("data"), bucket.uri("out"))
        == 600
    )
    written = pq.read_table(f"{bucket.name}/out", filesystem=bucket.store)
    assert_close(proba_of(written), sg.fit(X, y).predict_proba(X))
    assert bucket.files() == ["0.parquet", "0.parquet", "model.gda", "out"]
    assert b"hunter2" not in bucket.read("model.gda")


def test_a_listed_time_is_finer_than_a_files_own(bucket, rows, tmp_path):
    bucket.write("data/part1.parquet", table_of(*rows))
    [listed] = bucket.store.get_file_info(fs.FileSelector(f"{bucket.name}/data"))
    assert listed.mtime_ns != bucket.store.get_file_info(listed.path).mtime_ns
    for path in ("data", "data/part1.parquet", "data/part?.parquet"):
        assert sg.scan(bucket.uri(path), "label", state=tmp_path / "state.gda").rows == 600


def test_a_folder_of_scores_replaces_an_earlier_one(bucket):
    for count in (3, 2):
        table = pa.table({"count": [count]})
        with parts.replacing_folder(
            Output(Location.of(bucket.at("out")), writing.SCORES)
        ) as folder:
            for number in range(count):
                writing.write_file(parts.part_of(folder, number), table.schema, table.to_batches())
    assert bucket.files() == ["_SUCCESS", "scores-000000.parquet", "scores-000001.parquet"]


def test_errors_keep_the_secret(bucket):
    with pytest.raises(sg.InputError, match=f"s3://{bucket.name}/nothing doesn't exist"):
        sg.scan(bucket.uri("nothing"), "label")


def test_a_dropped_connection_leaves_the_old_output(relay, bucket, tmp_path):
    X, y = blobs(30_000, 150)
    bucket.write("rows.parquet", table_of(X[:2000], y[:2000]))
    small, large = sg.fit(X[:9, :1], y[:9]), sg.fit(X, y, "qda")
    sg.score(small, X[:9, :1], bucket.at("out"))
    small.save(bucket.at("model.gda"))
    before, relay.budget = (bucket.read("out"), bucket.read("model.gda")), 150_000

    with pytest.raises(sg.InputError, match="rows.parquet can't be read"):
        sg.fit(bucket.at("rows.parquet"), "label")
    for job in (
        lambda: sg.score(large, X, bucket.at("out")),
        lambda: large.save(bucket.at("model.gda")),
    ):
        with pytest.raises(OSError, match="AWS Error"):
            job()
    relay.budget = None
    assert (bucket.read("out"), bucket.read("model.gda")) == before
    assert bucket.files() == ["model.gda", "out", "rows.parquet"]


def test_csv_is_read_through_the_same_store(relay):
    bucket, table = Bucket(relay.server_address[1]), table_of(*blobs())
    for name, rows in {"a.csv": table[:300], "b.csv.gz": table[300:]}.items():
        with bucket.store.open_output_stream(f"{bucket.name}/rows/{name}") as stream:
            pyarrow.csv.write_csv(rows, stream)
    assert_same_stats(sg.scan(bucket.uri("rows"), "label"), sg.scan(table, "label"))
