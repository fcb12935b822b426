"""Matching the names and globs that users type to the names of columns."""

import unicodedata
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from kmeans_parallel.errors import KMeansError, did_you_mean, format_names


def fold_name(name: str) -> str:
    """Normalizes a name for comparison: Spark ignores case, and an accent has two encodings."""
    return unicodedata.normalize("NFC", name).casefold()


def match_exactly(wanted: Sequence[str], names: Collection[str]) -> list[str]:
    """Finds a model's own features. They are never globs, whatever characters they have."""
    known = set(map(fold_name, names))
    for name in wanted:
        if fold_name(name) not in known:
            raise KMeansError(
                f"No column matches {name!r}, a feature of the model. There are "
                f"{format_names(names)}."
            )
    return match_names(wanted, names)


def match_names(
    patterns: Sequence[str], names: Collection[str], hidden_from_globs: Collection[str] = ()
) -> list[str]:
    """The names that the patterns stand for, in the patterns' order, each once."""
    by_folded: dict[str, list[str]] = {}
    for name in names:
        by_folded.setdefault(fold_name(name), []).append(name)

    def matches(pattern: str) -> list[str]:
        # A real name comes first: it may hold a comma or a bracket.
        if same := by_folded.get(fold_name(pattern)):
            if len(same) > 1 and pattern not in same:
                raise KMeansError(
                    f"{pattern!r} could be any of {format_names(same)}. Type it exactly."
                )
            return [pattern] if pattern in same else same
        if (parts := [part.strip() for part in pattern.split(",")]) != [pattern]:
            return [name for part in parts if part for name in matches(part)]
        if len(pattern) > 2 and pattern[0] == pattern[-1] == "`":
            return matches(pattern[1:-1].replace("``", "`"))
        wanted = fold_name(pattern)
        found = [
            name
            for name in names
            if (fnmatchcase(fold_name(name), wanted) or fold_name(name).startswith(f"{wanted}."))
            and name not in hidden_from_globs
        ]
        if not found:
            hint = did_you_mean(pattern, names) or f" There are {format_names(names)}."
            raise KMeansError(f"No column matches {pattern!r}.{hint}")
        return found

    return list(dict.fromkeys(name for pattern in patterns for name in matches(pattern)))
