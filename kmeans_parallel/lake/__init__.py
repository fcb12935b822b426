"""Files and tables in a data lake."""
