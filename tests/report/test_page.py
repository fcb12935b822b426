from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from kmeans_parallel import html_report
from kmeans_parallel.core.data.points import MemoryPoints
from kmeans_parallel.core.data.preparation import Preparation, PreparedPoints
from kmeans_parallel.core.evaluation.figures import EvaluationContext, evaluate
from kmeans_parallel.core.model.quantizer import Quantizer
from kmeans_parallel.core.nearest.codebook import Codebook

HOSTILE = ("<script>alert(1)</script>", '"><img src=x>', r"$\frac{$ {{ 7*7 }}", "収入 & größe")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


def labelled(points, classes):
    return MemoryPoints([replace(points.blocks[0], classes=classes.astype(np.uint64))])


def test_names_and_labels_stay_text_and_nothing_is_fetched(fit, mixture):
    rows, truth = mixture(500, 4, 4, 6)
    points, fitted = fit(rows, 4)
    model = replace(fitted.model, features=HOSTILE, shape="columns")
    classes = {number: f"{name}!" for number, name in enumerate(HOSTILE)}
    found = evaluate(labelled(points, truth), model, EvaluationContext(classes=classes))
    page = Page(html_report(found, record={"input": HOSTILE[0], "notes": [HOSTILE[1]]}))
    assert {*HOSTILE, *classes.values()} <= set(page.texts)
    assert "script" not in page.tags
    assert page.links and all(link.startswith("data:image/") for link in page.links)
    assert page.texts.index("Natural clusters") < page.texts.index("Map")


def test_a_tiny_cluster_and_a_label_of_one_row_are_left_out(fit, mixture):
    rows, _ = mixture(300, 3, 2, 6)
    rows[0] = 876_543
    points, fitted = fit(rows, 3)
    ids = {number: f"customer {number}" for number in range(300)}
    found = evaluate(labelled(points, np.arange(300)), fitted.model, EvaluationContext(classes=ids))
    html = html_report(found)
    assert "876,543" not in html and "customer" not in html
    assert "too few rows to describe" in html


def test_means_are_in_the_features_own_units():
    preparation = Preparation(shift=np.array([500.0]), scale=np.array([100.0]))
    model = Quantizer(Codebook(np.array([[-3.0], [3]])), preparation, ("spend",), "columns")
    points = PreparedPoints(MemoryPoints.of(np.tile([[123.0], [877]], (50, 1))), preparation)
    assert {"123", "877", "500"} <= set(Page(html_report(evaluate(points, model))).texts)


@pytest.mark.parametrize(("count", "dims", "k"), [(1, 3, 1), (40, 2, 2)])
def test_the_smallest_models_have_a_report(fit, mixture, count, dims, k):
    points, fitted = fit(mixture(count, dims, k, 5)[0], k)
    assert "Map" in Page(html_report(evaluate(points, fitted.model))).texts


def test_it_stays_small_at_1000_clusters_of_768_dimensions():
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(1000, 768))
    rows = centers.repeat(5, axis=0) + rng.normal(size=(5000, 768))
    html = html_report(evaluate(MemoryPoints.of(rows), Quantizer(Codebook(centers))))
    assert len(html) < 1_000_000
    assert "The 50 largest of 1,000 clusters" in html
