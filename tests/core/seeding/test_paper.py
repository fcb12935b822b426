"""Results of Bahmani et al. (2012) that scripts/paper.py reruns in full."""

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_recipe_finds_every_far_cluster_without_local_search(fit, mixture, seed):
    rows, _ = mixture(10_000, 15, 50, 100)
    _, fitted = fit(rows, 50, rounds=5, oversampling=2, local_search=False, seed=seed)
    assert round(fitted.cost / 1e4) == 15


@pytest.mark.parametrize(("k", "published"), [(20, 233), (50, 65), (100, 23)])
def test_the_default_beats_the_best_published_cost_on_spambase(fit, public_data, k, published):
    rows = pd.read_parquet(public_data / "spambase.parquet").to_numpy(float)
    assert fit(np.ascontiguousarray(rows), k)[1].cost < published * 1e5
