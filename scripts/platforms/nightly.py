"""The nightly job with every path on S3, and with a Delta Lake table for its output."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from pyarrow import fs

from scripts.nightly import Nightly
from scripts.platforms.s3 import BUCKET, S3


class NightlyOnS3(Nightly):
    """The checks read a local copy of what the bucket holds."""

    def __init__(self, folder: Path, rows: int, iterations: int, s3: S3) -> None:
        super().__init__(folder, rows, iterations)
        self._files = s3.files
        fs.copy_files(str(self.lake), f"{BUCKET}/lake", destination_filesystem=s3.files)
        self.fit, self.predict = (
            [f"s3a://{BUCKET}/{each.name}" if isinstance(each, Path) else each for each in words]
            for words in (self.fit, self.predict)
        )

    def centers(self, version: str | None = None) -> np.ndarray:
        self._download(self.model)
        return super().centers(version)

    def labelled(self) -> pa.Table:
        self._download(self.model)
        self._download(self.output)
        return super().labelled()

    def _download(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for each in self._files.get_file_info(
            fs.FileSelector(f"{BUCKET}/{folder.name}", recursive=True)
        ):
            if each.is_file:
                copy = folder.parent / each.path.removeprefix(f"{BUCKET}/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(self._files.open_input_stream(each.path).read())


class NightlyToDelta(Nightly):
    """delta-rs reads the table, which must be whole and of one version at every moment."""

    def __init__(self, folder: Path, rows: int, iterations: int) -> None:
        super().__init__(folder, rows, iterations)
        place = self.predict.index("--output")
        self.predict[place : place + 2] = "--output-table", f"delta.`{self.output}`"

    def labelled(self) -> pa.Table:
        table = DeltaTable(self.output).to_pyarrow_table().sort_by("id")
        assert table["id"].to_pylist() == list(range(len(self.rows)))
        assert len(table["version"].unique()) == 1
        return table

    def check_nothing_left(self) -> None:
        """The files of a write that was killed are for VACUUM to remove."""
