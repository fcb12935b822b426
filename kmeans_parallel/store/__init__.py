"""Models as files: their format, their versions, and the filesystems that carry them."""
