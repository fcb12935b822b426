"""From paths, a table and a filter to a DataFrame."""
