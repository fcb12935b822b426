"""The table of segments, against pandas."""

import csv
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

from kmeans_parallel import load_quantizer


@pytest.fixture
def customers(shell):
    rng = np.random.default_rng(0)
    rich = np.arange(400) % 4 == 0
    frame = pd.DataFrame(
        {
            "id": [f"=C{n}" for n in range(400)],
            "spend": rng.lognormal(2 + 9 * rich),
            "=visits": np.where(np.arange(400) < 9, np.nan, rng.poisson(5, 400)),
            "plan": np.where(rich, "@<b>pró</b>", rng.choice(["basic", "free"], 400, p=[0.8, 0.2])),
            "age": np.where(np.arange(400) < 5, np.nan, 30 + 20 * rich),
        }
    )
    shell.save(frame)
    shell.run("fit --features spend,=visits --k 2 --fill mean --log '*'")
    model = load_quantizer(shell.model)
    return frame.assign(cluster=model.predict(frame), distance=model.distances(frame))


@pytest.mark.spark35
def test_means_and_medians_are_the_true_ones(shell, customers):
    path, page = shell.folder / "segments.parquet", shell.folder / "report.html"
    for _ in range(2):
        shell.run("evaluate --describe plan,age --id-col id --segments", path, "--report", page)
    found, groups = pd.read_parquet(path), customers.groupby("cluster")
    assert list(found["size"]) == list(groups.size()) and found["share"].sum() == pytest.approx(1)
    for column, figure in [*product(("spend", "=visits"), ("mean", "median")), ("age", "mean")]:
        np.testing.assert_allclose(found[f"{column}_{figure}"], groups[column].agg(figure))
        np.testing.assert_allclose(found[f"{column}_{figure}_all"], customers[column].agg(figure))
    rich = found.loc[customers["cluster"][0]]
    assert (rich["name"], rich["plan_commonest"]) == ("high spend", "@<b>pró</b> (100%)")
    nearest = groups.get_group(rich["cluster"]).nsmallest(3, "distance")["id"]
    assert rich["typical_rows"] == ", ".join(nearest)
    html = page.read_text()
    assert "&lt;b&gt;pró" in html and "<b>" not in html and nearest.iloc[0] in html


def test_no_cell_of_the_csv_is_a_formula(shell, customers):
    shell.run("evaluate --describe plan --id-col id --segments", path := shell.folder / "s.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert len(rows) == 3 and "'=visits_mean" in rows[0]
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]
    assert list(pd.read_csv(path)["cluster"]) == [0, 1]


def test_ids_reach_a_report_only_with_the_segments(shell, customers):
    shell.run("evaluate --id-col id --report", page := shell.folder / "report.html")
    assert "=C" not in re.sub(r'src="[^"]*"', "", page.read_text())


@pytest.mark.parametrize("name", ["theirs.csv", "theirs.parquet"])
def test_another_file_is_never_replaced(shell, customers, name):
    path = shell.plant(name) if name.endswith("csv") else shell.put(name, cluster=[0])
    assert "holds something else" in shell.refusal("evaluate --segments", path)
    assert "Delete it" in shell.refusal("export --output", path)
    assert "No column matches 'plam'" in shell.refusal("evaluate --describe plam")
