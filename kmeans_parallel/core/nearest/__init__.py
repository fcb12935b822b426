"""The nearest-center kernel, and the bounds that let later passes skip it."""
