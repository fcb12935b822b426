"""Rows as the algorithms see them: matrices, blocks, samples, statistics and preparation."""
