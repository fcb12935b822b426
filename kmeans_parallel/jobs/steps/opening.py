"""The model that a job's options name."""

from dataclasses import astuple, dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.options.jobs import CheckOptions, ModelOptions, RowOptions
from kmeans_parallel.store.codec import SavedModel
from kmeans_parallel.store.files import Files, parse_object
from kmeans_parallel.store.models import find_model
from kmeans_parallel.store.versions import RUN_RECORD


@dataclass(frozen=True)
class OpenModel:
    saved: SavedModel
    folder: str

    @property
    def version(self) -> str:
        return self.folder.rstrip("/").rpartition("/")[2]

    @property
    def fingerprint(self) -> str:
        """A digest of the model. A saved one keeps its folder's name when it is replaced."""
        model = self.saved.model
        parts = [model.features, model.codebook.centers, *astuple(model.preparation)]
        parts += astuple(model.stats)[:5] if model.stats else ()  # those that scores depend on
        contents = (b"" if part is None else np.asarray(part).tobytes() for part in parts)
        return sha256(b"|".join(contents)).hexdigest()[:16]

    def read_options(self, rows: RowOptions, checks: CheckOptions) -> FitOptions:
        """The fit's own options, except where the user asks to read these rows differently."""
        model = self.saved.model
        if checks.max_distortion_ratio is not None and not model.stats:
            raise KMeansError(
                "This model was imported, so it has no training distortion to compare with. Fit "
                "one with its centers as the initial centers and 0 iterations."
            )
        params = {**self.saved.params, "k": model.k, "featuresCols": rows.features}
        bad_rows = rows.bad_rows or (checks.max_skipped_share is not None and "skip")
        return FitOptions.from_params(params | ({"badRows": bad_rows} if bad_rows else {}))


def read_record(files: Files, model: OpenModel) -> dict[str, Any]:
    """A version's run record. A model that was saved from Python has none."""
    return parse_object(files.read_all(model.folder).get(RUN_RECORD, b"")) or {}


def open_model(files: Files, options: ModelOptions) -> OpenModel:
    folder, saved = find_model(files, options.model, options.version)
    return OpenModel(saved, folder)
