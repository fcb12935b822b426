"""`export`, `--initial-centers` and `prune`."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from kmeans_parallel import load_quantizer
from kmeans_parallel.store.local import LocalFiles
from kmeans_parallel.store.versions import VersionStore

ROWS = np.random.default_rng(0).lognormal(size=(200, 2))


@pytest.mark.parametrize("suffix", ["npy", "parquet", "csv"])
@pytest.mark.parametrize("features", ["=a,cluster", "vector"])
def test_exported_centers_are_read_back(shell, suffix, features):
    shell.put(**{"=a": ROWS[:, 0], "cluster": ROWS[:, 1], "vector": list(ROWS)})
    path, fit = shell.folder / f"centers.{suffix}", "fit --standardize --no-stable-ids --k 3"
    for seed in 1, 2:
        shell.run(fit, "--features", features, "--seed", seed, "--max-iter", 0, "--init", "random")
        assert "own units" in shell.run("export --output", path)["notes"][0]
    centers = load_quantizer(shell.model).centers
    if suffix == "npy":
        np.testing.assert_array_equal(np.load(path), centers)
    elif features != "vector":  # a table's columns go by name
        features, centers = "cluster,=a", centers[:, ::-1]
    shell.run(fit, "--features", features, "--initial-centers", path, "--max-iter", 0)
    np.testing.assert_allclose(load_quantizer(shell.model).centers, centers, rtol=1e-12)


def test_centers_that_pandas_wrote_and_a_file_that_holds_none(shell):
    shell.put(a=ROWS[:, 0], b=ROWS[:, 1])
    pd.DataFrame({"b": [1, 2], "a": [3, 4]}).to_csv(path := shell.folder / "c.csv")
    shell.run("fit --features a,b --k 2 --max-iter 0 --initial-centers", path)
    assert load_quantizer(shell.model).centers.tolist() == [[3, 1], [4, 2]]
    for bad in shell.plant("notes.npy"), shell.plant("notes.csv"), shell.folder / "none.npy":
        assert bad.name in shell.refusal("fit --features a,b --k 2 --initial-centers", bad)


def test_prune_keeps_the_newest_the_current_and_what_a_fit_is_writing(shell):
    shell.put(x=[0, 1])
    names = [shell.run("fit --features x --k 1")["version"] for _ in range(5)]
    shell.run("rollback --to", names[1])
    store = VersionStore(LocalFiles(), str(shell.model))
    being_written = shell.plant(f"model/versions/{store.new_name()}/data/part-00000.parquet")
    abandoned = shell.plant("model/versions/20200101T000000.000Z-00/data/part-00000.parquet")
    theirs = shell.plant(f"model/versions/{names[0]}/notes.txt")
    result = shell.run("prune --keep-last 2")
    assert (result["removed"], result["kept"]) == ([names[0], names[2]], [names[1], *names[3:]])
    assert being_written.exists() and theirs.exists() and not abandoned.parents[1].exists()
    assert shell.run("rollback")["current"] == names[4]


def test_prune_is_safe_beside_fits_and_readers(shell):
    shell.put(x=[0, 1])
    shell.run("fit --features x --k 1")
    store, running = VersionStore(LocalFiles(), str(shell.model)), [True]

    def repeat(action):
        while running:
            action()

    with ThreadPoolExecutor(2) as pool:
        actions = lambda: store.prune(1), lambda: load_quantizer(shell.model)
        others = [pool.submit(repeat, each) for each in actions]
        try:
            last = [shell.run("fit --features x --k 1")["version"] for _ in range(3)][-1]
        finally:
            running.clear()
    assert [each.result() for each in others] == [None, None]
    store.prune(1)
    assert [(each.name, each.current) for each in store.history()] == [(last, True)]


def test_the_jobs_on_a_local_model_need_no_jvm(shell):
    shell.put(x=[0, 1])
    first, _ = (shell.run("fit --features x --k 1")["version"] for _ in range(2))
    script = "from kmeans_parallel.cli.main import *; main(); assert 'pyspark' not in sys.modules"
    for line in "rollback", "prune --keep-last 1", "export --output c.npy", "versions":
        command = [sys.executable, "-c", script, *shell.argv(line), "--json"]
        result = json.loads(subprocess.check_output(command, cwd=shell.folder))
        assert result["exit_status"] == 0
    assert result["current"] == first and np.load(shell.folder / "c.npy") == [[0.5]]
