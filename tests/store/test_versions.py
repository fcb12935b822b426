from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.spark.filesystem import HadoopFiles
from kmeans_parallel.store.files import ArrowFolders
from kmeans_parallel.store.versions import VersionStore, resolve_model


@pytest.fixture(scope="module")
def files(spark):
    return HadoopFiles(spark)


@pytest.fixture(params=["local", "viewfs"])
def store(request, files, tmp_path):
    root = str(tmp_path) if request.param == "local" else f"viewfs://lake/data/{tmp_path.name}"
    return VersionStore(files, f"{root}/models")


def add(files, store, publish=True):
    name = store.new_name()
    files.write(f"{store.folder(name)}/metadata/part-00000", b"{}")
    files.write(f"{store.folder(name)}/run.json", b'{"k": 2}')
    if publish:
        assert store.publish(name, store.current())
    return name


def test_a_store_resolves_to_its_current_or_pinned_version(files, store):
    first, second = add(files, store), add(files, store)
    assert resolve_model(files, store.root) == store.folder(second)
    assert resolve_model(files, store.root, first) == store.folder(first)
    assert resolve_model(files, store.folder(first)) == store.folder(first)
    with pytest.raises(KMeansError, match=f"Did you mean '{first}'"):
        resolve_model(files, store.root, first[:-1])


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(KMeansError, match=f"no model at {tmp_path}"):
        resolve_model(ArrowFolders(), str(tmp_path))


def test_rollbacks_go_further_back_and_pass_over_deleted_versions(files, store):
    a, b, c, _ = (add(files, store) for _ in range(4))
    files.delete(store.folder(b))
    assert [store.rollback(None), store.rollback(None)] == [c, a]
    with pytest.raises(KMeansError, match="no earlier version"):
        store.rollback(None)
    add(files, store)
    assert store.rollback(None) == store.current() == a


def test_a_version_that_was_held_back_becomes_current_only_by_name(files, store):
    good, held = add(files, store), add(files, store, publish=False)
    assert [(v.name, v.current, v.published, v.record) for v in store.history()] == [
        (good, True, True, {"k": 2}),
        (held, False, False, {"k": 2}),
    ]
    assert store.rollback(held) == store.current() == held
    assert store.rollback(None) == good


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("share_written", [0, 0.5])
def test_a_kill_at_any_write_of_a_publish_leaves_the_old_version(
    spark, files, store, step, share_written
):
    class Dying(HadoopFiles):
        steps = iter(range(4))

        def write(self, path, content):
            if next(self.steps) == step:
                files.write(path, content[: int(len(content) * share_written)])
                raise SystemExit
            files.write(path, content)

    old, dying = add(files, store), Dying(spark)
    with pytest.raises(SystemExit):
        add(dying, VersionStore(dying, store.root))
    assert resolve_model(files, store.root) == store.folder(old)
    assert len(store.history()) == (2 if step >= 2 else 1)
    store.check_ours()
    assert add(files, store) == store.current()


def test_of_racing_publishers_only_one_replaces_the_version_that_they_saw(files, store):
    old, together = add(files, store), Barrier(4, timeout=30)
    names = [add(files, store, publish=False) for _ in range(4)]

    def publish(name):
        together.wait()
        return store.publish(name, replaces=old)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(publish, names)) == [name == store.current() for name in names]
    assert store.rollback(None) == old


def test_a_killed_runs_lock_goes_stale(files, store, monkeypatch):
    monkeypatch.setattr("kmeans_parallel.store.lock.STALE_SECONDS", 0.5)
    files.write(f"{store.root}/log/_lock-{'0' * 32}", b"")
    assert add(files, store) == store.current()
    assert len(files.list(f"{store.root}/log")) == 1


def test_only_a_whole_version_is_published(files, store):
    name = store.new_name()
    files.write(f"{store.folder(name)}/run.json", b'{"k":')
    for make_current in (partial(store.publish, replaces=None), store.rollback):
        with pytest.raises(KMeansError, match="no whole version"):
            make_current(name)
    assert store.current() is None


@pytest.mark.parametrize("foreign", ["notes.txt", "log/server.log", "versions/v1"])
def test_somebody_elses_folder_is_refused(files, store, foreign):
    files.write(f"{store.root}/reports/1.html", b"{}")
    store.check_ours()
    files.write(f"{store.root}/{foreign}", b"mine")
    with pytest.raises(KMeansError, match=foreign):
        store.check_ours()
