"""What any place for a run directory must do. The cluster suite runs these on MinIO too."""

import errno
import fcntl
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from pronk.errors import InputError, OutageError, RunError
from pronk.runs import log_buffer
from pronk.runs.directory import RunDirectory
from pronk.runs.incarnations import claim_incarnation, marked
from pronk.runs.storage import open_storage
from tests.support.pipeline import Pipeline, checkpoint_of, make_config


@pytest.fixture(params=["", "memory:/", "local://"], ids=["disk", "objects", "folders"])
def location(request, tmp_path):
    return f"{request.param}{tmp_path}/my [run] é"


class TestAnyStorage:
    def test_files_are_written_listed_and_deleted(self, location):
        storage = open_storage(location)
        assert (storage.names(), storage.names("a"), storage.read("a/b")) == ([], [], None)
        for name in ("a/b/1", "a/b/2", "a/bc", "a/.hidden"):
            storage.write(name, b"old")
        storage.write("a/bc", b"new")
        assert (storage.names("a"), open_storage(location).read("a/bc")) == (["b", "bc"], b"new")
        storage.delete("a/b")
        storage.delete("absent")
        assert storage.names("a") == ["bc"]

    def test_only_the_first_create_succeeds(self, location):
        assert [open_storage(location).create("a", x) for x in (b"1", b"2")] == [True, False]
        assert open_storage(location).read("a") == b"1"

    def test_a_log_keeps_every_line_of_every_incarnation_in_order(self, location):
        records = [{"line": i, "filler": "x" * 50_000, "abandoned": True} for i in range(12)]
        for incarnation, part in enumerate((records[:7], records[7:]), 1):
            with (directory := RunDirectory(location)).claim(make_config()):
                for record in part:
                    directory.append_lines("metrics", [record], incarnation)
        assert RunDirectory(location).read_lines("metrics") == records

    def test_a_replaced_learner_commits_nothing_more(self, location):
        pipeline = Pipeline(make_config())
        old, new = RunDirectory(location), RunDirectory(location)
        with old.claim(pipeline.config):
            old.checkpoints.save(checkpoint_of(pipeline.trainer, pipeline.config, batches=1), 1)
        with new.claim(pipeline.config) as incarnation:
            assert (incarnation.number, incarnation.resumed.progress.batches) == (2, 1)
            with pytest.raises(RunError, match="incarnation 2, has taken over"):
                old.checkpoints.save(checkpoint_of(pipeline.trainer, pipeline.config), 1)
            with pytest.raises(RunError, match="has taken over"):
                old.write_result({}, 1)
            with pytest.raises(RunError, match="has taken over"):
                old.append_lines("metrics", [{}], 1)
            assert new.checkpoints.names() == ["000001-00000001"]
            name = new.checkpoints.save(incarnation.resumed, 2)
            new.checkpoints.prune(keep=1)
        assert open_storage(location).names("checkpoints") == [name]


def lines_in(location):
    return list(open_storage(location).read_lines("metrics"))


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


class Bucket:
    """A run in memory, which records its writes and can be made to fail them."""

    def __init__(self, url):
        self.url, self.storage = url, open_storage(url)
        self.writes, self.is_down, self.loses_replies, self.now = [], False, False, 0

    def log(self, *lines):
        """Logs the lines, two seconds apart."""
        for line in lines:
            self.storage.append_lines("metrics", line + b"\n", 1)
            self.now += 2

    def monotonic(self):
        return self.now


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    bucket, real = Bucket(f"memory:/{tmp_path}"), MemoryFileSystem.pipe_file

    def pipe_file(files, path, data, **options):
        bucket.writes.append((path, data))
        if not bucket.is_down:
            real(files, path, data, **options)
        if bucket.is_down or bucket.loses_replies:
            raise TimeoutError

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", pipe_file)
    monkeypatch.setattr(log_buffer, "time", bucket)
    return bucket


def test_each_line_is_uploaded_once_and_few_segments_hold_them(bucket):
    lines = [b"%d" % i for i in range(3600)]
    with bucket.storage.exclusive(0):
        bucket.log(*lines)
        assert len(lines_in(bucket.url)) >= len(lines) - 60
    paths, segments = zip(*bucket.writes, strict=True)
    assert len(set(paths)) == len(paths) == 60
    assert b"".join(segments).split() == lines_in(bucket.url) == lines


def test_lines_are_stored_before_a_checkpoint_or_a_result_is(bucket):
    pipeline = Pipeline(make_config())
    with (directory := RunDirectory(bucket.url)).claim(pipeline.config):
        directory.append_lines("metrics", [{"line": 1}], 1)
        directory.checkpoints.save(checkpoint_of(pipeline.trainer, pipeline.config), 1)
        directory.append_lines("metrics", [{"line": 2}], 1)
        directory.write_result({}, 1)
    order = ["000001-00000001.jsonl", "manifest.json", "000001-00000002.jsonl", "result.json"]
    assert [name for path, _ in bucket.writes if (name := Path(path).name) in order] == order


def test_a_replaced_learner_leaves_no_late_lines(bucket):
    with bucket.storage.exclusive(0):
        bucket.log(b"abandoned")
        claim_incarnation(open_storage(bucket.url), 1, {})
    assert lines_in(bucket.url) == []


@pytest.mark.parametrize("fault", ["is_down", "loses_replies"])
def test_an_outage_neither_loses_nor_repeats_lines(bucket, fault):
    lines = [b"%d" % i for i in range(300)]
    with bucket.storage.exclusive(0):
        setattr(bucket, fault, True)
        bucket.log(*lines)
        assert len(bucket.writes) == 4
        setattr(bucket, fault, False)
    assert lines_in(bucket.url) == lines


def test_a_long_outage_keeps_only_the_newest_lines(bucket, caplog):
    lines = [b"%d" % i + b" " * 2**18 for i in range(100)]
    with bucket.storage.exclusive(0):
        bucket.is_down = True
        bucket.log(*lines)
        bucket.is_down = False
    assert [int(line) for line in lines_in(bucket.url)] == list(range(37, 100))
    assert caplog.text.count("being lost") == 1


def test_one_thread_may_log_while_another_commits(bucket):
    lines = [b"%d" % i for i in range(20_000)]
    with bucket.storage.exclusive(0), ThreadPoolExecutor(1) as pool:
        logging = pool.submit(bucket.log, *lines)
        while not logging.done():
            bucket.storage.write("result.json", b"")
        logging.result()
    assert lines_in(bucket.url) == lines


def test_a_deleted_folder_leaves_nothing_behind(tmp_path):
    storage = open_storage(f"local://{tmp_path}/run")
    for name in ("checkpoints/1/a", "checkpoints/1/inner/b", "checkpoints/2/a"):
        storage.write(name, b"")
    storage.delete("checkpoints/1")
    assert [x.name for x in (tmp_path / "run/checkpoints").iterdir()] == ["2"]


@pytest.mark.parametrize(
    ("code", "reading", "writing"),
    [
        *(
            (x, OutageError, OutageError)
            for x in ("ESTALE", "EIO", "ETIMEDOUT", "EMFILE", "ENOMEM")
        ),
        *((x, InputError, RunError) for x in ("EACCES", "EISDIR", "ENOSPC")),
    ],
)
def test_only_a_lasting_error_is_bad_input(tmp_path, monkeypatch, code, reading, writing):
    storage = open_storage(tmp_path)
    storage.append_lines("metrics", b"1\n", 1)
    attempts = [
        (reading, storage.names),
        (reading, lambda: storage.read("metrics.jsonl")),
        (reading, lambda: lines_in(tmp_path)),
        (reading, storage.exclusive(0).__enter__),
        (writing, lambda: storage.write("a", b"")),
        (writing, lambda: storage.create("a", b"")),
        (writing, lambda: storage.edit_last_lines("metrics", bytes)),
    ]
    for kind, attempt in attempts:
        with monkeypatch.context() as patch:
            for owner, name in ((Path, "open"), (Path, "iterdir"), (fcntl, "flock")):
                patch.setattr(owner, name, failing(getattr(errno, code)))
            with pytest.raises(kind, match=os.strerror(getattr(errno, code))) as raised:
                attempt()
        assert type(raised.value) is kind
    assert storage.names() == ["metrics.jsonl"]


def test_lines_that_meet_a_passing_error_are_written_later_and_once(tmp_path, monkeypatch):
    storage, real = open_storage(tmp_path), Path.open

    def open_to_fail(path, mode):
        file = real(path, mode)
        file.write = lambda data: failing(errno.EIO)(os.write(file.fileno(), data[:4]))
        return file

    storage.append_lines("metrics", b"11\n", 1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_to_fail)
        storage.append_lines("metrics", b"22\n33\n", 1)
    storage.append_lines("metrics", b"44\n", 1)
    assert lines_in(tmp_path) == [b"11", b"22", b"33", b"44"]
    monkeypatch.setattr(Path, "open", failing(errno.ENOSPC))
    with pytest.raises(RunError, match="No space left"):
        storage.append_lines("metrics", b"55\n", 1)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_locks_or_folder_syncs_claims_are_still_distinct(
    tmp_path, monkeypatch, caplog, code
):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            failing(errno.EINVAL)()

    def claim(_):
        with (storage := open_storage(tmp_path)).exclusive(0):
            return claim_incarnation(storage, 0, {})[1]

    monkeypatch.setattr(fcntl, "flock", failing(code))
    monkeypatch.setattr(os, "fsync", fsync)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(claim, range(40))) == list(range(1, 41))
    assert "has no file locks" in caplog.text


def test_a_users_own_lock_file_is_left_as_it_was(tmp_path):
    (tmp_path / ".lock").write_text("mine")
    with open_storage(tmp_path).exclusive(0):
        assert (tmp_path / ".lock").read_text() == "mine"


def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "metrics.jsonl")
    with pytest.raises(InputError, match="not a regular file"):
        lines_in(tmp_path)


@pytest.mark.parametrize("record", [{"env_steps": "1"}, {"incarnation": []}, {"updates": None}])
def test_resuming_passes_over_a_line_of_the_wrong_types(record):
    line = json.dumps(record).encode()
    assert marked({0: (5, 5)}, line) == line
