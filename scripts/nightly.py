"""A small lake, its fit and predict commands, and the checks that a fault has cost nothing."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kmeans_parallel.store.models import load_quantizer

DAYS = 4


class Nightly:
    def __init__(self, folder: Path, rows: int, iterations: int) -> None:
        self.lake, self.model, self.output = (folder / n for n in ("lake", "model", "labelled"))
        # Noise has no clusters to settle into, so any slip in any pass shows in the centers.
        self.rows = np.random.default_rng(0).normal(size=(rows, 4))
        for day, ids in enumerate(np.array_split(np.arange(rows), DAYS)):
            (self.lake / f"day={day}").mkdir(parents=True)
            table = pa.table({"id": ids} | {f"x{n}": x for n, x in enumerate(self.rows[ids].T)})
            pq.write_table(table, self.lake / f"day={day}" / "rows.parquet")
        both = ["--input", self.lake, "--model", self.model]
        self.fit = ["fit", *both, "--features", "x*", "--k", 8, "--rounds", 3, "--distributed"]
        self.fit += ["--max-iter", iterations, "--tol", 0, "--checkpoint-seconds", 0]
        self.fit += ["--no-stable-ids"]  # which would hide a change in the centers' order
        self.predict = ["predict", *both, "--output", self.output, "--version-col", "version"]

    def centers(self, version: str | None = None) -> np.ndarray:
        return load_quantizer(self.model, version).centers

    def check_fit(self, result: dict, centers: np.ndarray) -> None:
        assert result["outcome"] == "accepted", result
        assert sum(result["sizes"]) == len(self.rows)
        np.testing.assert_allclose(self.centers(result["version"]), centers, rtol=1e-9)

    def labelled(self) -> pa.Table:
        """The output, in which no row may ever appear twice."""
        table = pq.read_table(self.output).sort_by("id")
        assert len(table["id"].unique()) == len(table)
        return table

    def check_predict(self, result: dict) -> None:
        assert result["outcome"] == "done", result
        table, model = self.labelled(), load_quantizer(self.model, result["version"])
        np.testing.assert_array_equal(table["prediction"], model.predict(self.rows))
        assert table["version"].unique().to_pylist() == [result["version"]]
        self.check_nothing_left()

    def check_nothing_left(self) -> None:
        assert len(list(self.output.iterdir())) == DAYS
