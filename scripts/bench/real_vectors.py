"""The real workloads, made once under out/bench/lakes/ as Parquet.

They need Debian's wordnet-base, dict-gcide and dataset-fashion-mnist, and download the ONNX export
of all-MiniLM-L6-v2 from huggingface.co. Making them takes a few minutes and 2 GB of disk.
"""

import gzip
import re
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from workloads import OUT, Workload

ENCODER = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS_A_TEXT, TOKEN_ROWS, FILES = 24, 1_000_000, 8
SHARE = Path("/usr/share")


@dataclass(frozen=True)
class RealWorkload(Workload):
    name: str = ""
    files: int = FILES

    @property
    def path(self):
        return OUT / "lakes" / self.name

    def frame(self, spark):
        return spark.read.parquet(*map(str, self._files()))

    def matrix(self):
        lists = pq.read_table(self._files(), columns=["features"])[0].combine_chunks()
        return lists.flatten().to_numpy().reshape(-1, self.dims)

    def scaled(self, factor):
        """For a warm-up: one of the files, and fewer centers."""
        return replace(self, files=1, k=max(round(self.k * factor), 2))

    def _files(self):
        if not self.path.exists():
            _write_pictures() if self.name == "pictures" else _write_embeddings()
        return sorted(self.path.glob("*.parquet"))[: self.files]


REAL = {
    name: RealWorkload(rows, dims, k, true_k=0, spread=0, name=name)
    for name, rows, dims, k in [
        ("sentences", 223_400, 384, 2048),
        ("tokens", TOKEN_ROWS, 384, 4096),
        ("pictures", 70_000, 784, 512),
    ]
}


def _write(name, rows):
    folder = REAL[name].path
    (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
    for number, ids in enumerate(np.array_split(np.arange(len(rows)), FILES)):
        starts = np.arange(len(ids) + 1, dtype=np.int32) * rows.shape[1]
        lists = pa.ListArray.from_arrays(starts, rows[ids].ravel())
        pq.write_table(pa.table({"id": ids, "features": lists}), draft / f"{number}.parquet")
    draft.rename(folder)


def _write_pictures():
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017)."""
    files = sorted(SHARE.glob("datasets/fashion-mnist/*-images-*.gz"), reverse=True)
    pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
    _write("pictures", np.frombuffer(pixels, np.uint8).reshape(-1, 784) / np.float32(255))


def _definitions():
    """WordNet's glosses (Princeton University) and the numbered senses of GCIDE (GNU)."""
    for file in SHARE.glob("wordnet/data.*"):
        for gloss in re.findall(r"(?m)^\S[^|\n]*\|(.*)", file.read_text("latin1")):
            yield from (part.strip(' "') for part in gloss.split(";"))
    dictionary = gzip.decompress((SHARE / "dictd/gcide.dict.dz").read_bytes()).decode("latin1")
    for sense in re.findall(r"\n\s+\d+\. ([A-Z][^\[\]{}]{25,160}?)[.;]", dictionary):
        yield " ".join(sense.split())


def _write_embeddings():
    """A unit vector for each definition, and for a million of their tokens."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer, Truncation

    encoder = InferenceSession(hf_hub_download(ENCODER, "onnx/model_quantized.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MOST_TOKENS_A_TEXT)
    texts = sorted({text for text in _definitions() if len(text) > 12})
    encoded = sorted((each.ids for each in tokenizer.compile().encode_batch(texts)), key=len)
    rng, found = np.random.default_rng(0), {"sentences": [], "tokens": []}
    kept_share = 1.01 * TOKEN_ROWS / sum(len(ids) - 2 for ids in encoded)
    for _, same_length in groupby(encoded, len):  # so that no batch needs padding
        group = np.array(list(same_length))
        for ids in np.split(group, range(64, len(group), 64)):
            ones = np.ones_like(ids)
            inputs = {"input_ids": ids, "attention_mask": ones, "token_type_ids": ones - 1}
            states = encoder.run(None, inputs)[0]
            found["sentences"].append(states.mean(axis=1))
            inner = np.concatenate(states[:, 1:-1])
            found["tokens"].append(inner[rng.random(len(inner)) < kept_share])
    for name, parts in found.items():
        rows = rng.permutation(np.concatenate(parts))[:TOKEN_ROWS]
        _write(name, rows / np.linalg.norm(rows, axis=1, keepdims=True))
