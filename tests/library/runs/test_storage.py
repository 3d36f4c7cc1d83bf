"""What any place for a run directory must do. The cluster suite runs these on MinIO too."""

import pytest

from pronk.errors import RunError
from pronk.runs.directory import RunDirectory
from pronk.runs.storage import open_storage
from tests.support.pipeline import Pipeline, checkpoint_of, make_config


@pytest.fixture(params=["disk", "objects"])
def location(request, tmp_path):
    return f"{'memory:/' * (request.param == 'objects')}{tmp_path}/my [run] é"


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

    def test_a_log_keeps_every_line_of_every_life_in_order(self, location):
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
        with new.claim(pipeline.config) as life:
            assert (life.number, life.resumed.progress.batches) == (2, 1)
            with pytest.raises(RunError, match="incarnation 2, has taken over"):
                old.checkpoints.save(checkpoint_of(pipeline.trainer, pipeline.config), 1)
            with pytest.raises(RunError, match="has taken over"):
                old.write_result({}, 1)
            with pytest.raises(RunError, match="has taken over"):
                old.append_lines("metrics", [{}], 1)
            assert new.checkpoints.names() == ["000001-00000001"]
            name = new.checkpoints.save(life.resumed, 2)
            new.checkpoints.prune(keep=1)
        assert open_storage(location).names("checkpoints") == [name]
