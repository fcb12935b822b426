"""From a DataFrame's columns to blocks of numbers."""
