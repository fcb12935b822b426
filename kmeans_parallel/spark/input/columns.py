"""The columns of a schema, by the names and globs that users type."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from pyspark.sql import types as T

from kmeans_parallel.core.data.names import match_names
from kmeans_parallel.errors import KMeansError, format_names


def quoted(*path: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in path)


HIDDEN = "__kmeans_parallel"  # how the names of our own working columns start
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Columns:
    """A schema's columns, with each field of a struct as a column named `struct.field`."""

    def __init__(self, schema: T.StructType, unreadable: Mapping[str, str] | None = None) -> None:
        self._unreadable = unreadable or {}
        self._paths: dict[str, tuple[str, ...]] = {}
        self._fields: dict[str, T.StructField] = {}
        for path, field in _leaves(schema, ()):
            name = ".".join(path)
            if not name.startswith(HIDDEN) and len(path) < len(self._paths.get(name, (*path, ""))):
                self._paths[name], self._fields[name] = path, field

    @property
    def readable(self) -> list[str]:
        return list(self._fields)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._fields, *self._unreadable]))

    def match(self, patterns: Sequence[str], hidden_from_globs: Collection[str] = ()) -> list[str]:
        hidden = {*hidden_from_globs, *filter(_PANDAS_INDEX.fullmatch, self.names)}
        return match_names(patterns, self.names, hidden)

    def one(self, pattern: str) -> str:
        names = self.match([pattern])
        if len(names) != 1:
            raise KMeansError(
                f"{pattern!r} must name one column, but it matches {format_names(names)}."
            )
        return names[0]

    def field(self, name: str) -> T.StructField:
        if name in self._unreadable:
            raise KMeansError(self._unreadable[name])
        return self._fields[name]

    def sql(self, name: str) -> str:
        self.field(name)
        return quoted(*self._paths[name])


def _leaves(
    struct: T.StructType, above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], T.StructField]]:
    for field in struct.fields:
        if isinstance(field.dataType, T.StructType):
            yield from _leaves(field.dataType, (*above, field.name))
        else:
            yield (*above, field.name), field
