"""A sample of the rows that the driver can hold, on which the borders are measured."""

from dataclasses import dataclass

import numpy as np

from kmeans_parallel.core.data.points import Block
from kmeans_parallel.core.data.profile import Profile
from kmeans_parallel.core.data.sampling import generator, new_salt, uniforms
from kmeans_parallel.core.heuristics import multiplications

SAMPLE_ROWS = 20_000
SAMPLE_ROWS_PER_CLUSTER = 200
MAX_VALUES = 2**25
MAX_WORK = 2e11


def profile_weighted_rows(block: Block) -> Profile:
    """Profiles the rows that have any weight."""
    weighted = block if block.weights.all() else block.take(np.flatnonzero(block.weights))
    return Profile.of(weighted, weighted.rows)


@dataclass(frozen=True)
class Sampler:
    """With the share known in advance, a task hands over no more than its own part."""

    share: float
    salt: int

    @classmethod
    def for_clusters(cls, k: int, profile: Profile) -> "Sampler":
        """Samples enough rows to judge k clusters, as far as the driver's memory and time allow."""
        dims = max(profile.values // profile.rows, 1)
        wanted = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * k)
        count = min(wanted, MAX_VALUES / dims, MAX_WORK / multiplications(1, k, dims), profile.rows)
        return cls(count / profile.rows, new_salt(generator(0, -1)))

    def __call__(self, block: Block) -> list[Block]:
        drawn = (uniforms(block.ids, self.salt) < self.share) & (block.weights > 0)
        return [block.take(np.flatnonzero(drawn))]

    def joined(self, parts: list[Block]) -> Block:
        """The sample, shuffled into an order that no partitioning changes."""
        sample = Block.join(parts)
        return sample.take(np.argsort(uniforms(sample.ids, self.salt), kind="stable"))
