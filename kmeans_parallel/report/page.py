"""An evaluation as one HTML page that needs no other file, no script and no network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kmeans_parallel import __version__
from kmeans_parallel.core.evaluation import verdict
from kmeans_parallel.core.evaluation.figures import Evaluation
from kmeans_parallel.core.evaluation.stability import STABLE
from kmeans_parallel.core.evaluation.sweep import Sweep
from kmeans_parallel.report import OPENING, charts, grids, style

MIN_ROWS = 5  # the center of fewer is a raw row, or close to one
MAX_LISTED = 50


def html_report(
    evaluation: Evaluation, sweep: Sweep | None = None, record: Mapping[str, Any] | None = None
) -> str:
    """`record` is a version's run record, for the history of its cost and its drift."""
    model, agreement = evaluation.plot_data.model, evaluation.agreement
    sizes = np.array([each.size if each.share else 0 for each in evaluation.clusters])
    shown = np.minimum(sizes, model.stats.sizes if model.stats else sizes) >= MIN_ROWS
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LISTED])
    listed = [evaluation.clusters[cluster] for cluster in largest.tolist()]
    described = [each for each in listed if shown[each.id]]
    confusion = None
    if agreement:
        labelled = evaluation.rows - agreement.rows_unlabelled
        confusion = grids.confusion(agreement, listed, MIN_ROWS / labelled)

    # Read through the package's loader, since it may have been shipped as a zip.
    templates = Environment(
        loader=PackageLoader("kmeans_parallel.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=style.number, percent=style.percent, colour=style.colour)
    return OPENING + templates.get_template("page.html").render(
        e=evaluation,
        model=model,
        sweep=sweep,
        record=record or {},
        shown=shown,
        listed=listed,
        heat_maps={
            name: grids.heat_map(evaluation.plot_data, described, values)
            for name, values in vars(evaluation.plot_data.features).items()
            if described and not np.isnan(values).all()
        },
        headline=style.headline(evaluation.verdict),
        stable=STABLE,
        confusion=confusion,
        charts=charts,
        rule=verdict,
        tints=style.VERDICT_COLOURS,
        fewest_rows=MIN_ROWS,
        version=__version__,
    )
