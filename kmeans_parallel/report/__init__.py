"""The HTML report. Only the driver imports this, and only when a report is asked for."""

# How every report begins, which tells an earlier one from somebody else's file.
OPENING = "<!doctype html>\n<!-- kmeans-parallel report -->\n"
