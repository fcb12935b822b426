"""Passes over the blocks, on the executors."""
