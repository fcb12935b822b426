"""Labelled rows, written partition by partition."""
