"""The TOML config file.

Keys at the top go to every command that has them, a table named for a command goes to that one,
and [spark] holds Spark properties.
"""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field
from pathlib import Path
from typing import Any

from kmeans_parallel.cli.arguments import fields_of
from kmeans_parallel.cli.commands import COMMANDS
from kmeans_parallel.errors import KMeansError, did_you_mean
from kmeans_parallel.options.declaration import checked


@dataclass(frozen=True)
class Config:
    options: Mapping[str, Any] = field(default_factory=dict)
    spark: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    shared: Mapping[str, Any]  # the keys at the top
    tables: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> "ConfigFile":
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise KMeansError(f"Cannot read the config file {path}: {error.strerror}.") from error
        except ValueError as error:
            raise KMeansError(f"{path} is not valid TOML in UTF-8: {error}.") from error
        tables = {name: value for name, value in document.items() if isinstance(value, dict)}
        shared = {name: value for name, value in document.items() if name not in tables}
        return cls(path, _snake_case(shared), tables)

    def for_command(self, command: str) -> Config:
        path, tables = self.path, self.tables
        _check_names(tables, [*COMMANDS, "spark"], f"{path} has an unknown table")
        every_key = {key for each in COMMANDS for key in fields_of(each)}
        _check_names(self.shared, every_key, f"{path} has an unknown key")
        for name in tables.keys() & COMMANDS.keys():
            complaint = f"[{name}] in {path} has an unknown key"
            _check_names(_snake_case(tables[name]), fields_of(name), complaint)
        options = self.values(command, fields_of(command))
        return Config(options, dict(_properties(tables.get("spark", {}))))

    def values(self, command: str, known: Mapping[str, Field[Any]]) -> dict[str, Any]:
        """The command's values for these options, whatever is wrong with the other keys."""
        values = {**self.shared, **_snake_case(self.tables.get(command, {}))}
        return {
            key: checked(known[key], value, f"{key} in {self.path}")
            for key, value in values.items()
            if key in known
        }


def _snake_case(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_").lower(): value for key, value in table.items()}


def _check_names(names: Mapping[str, Any], known: Any, complaint: str) -> None:
    for name in names:
        if name not in known:
            raise KMeansError(f"{complaint}, {name!r}.{did_you_mean(name, known)}")


def _properties(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML takes an unquoted `spark.driver.memory` for nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _properties(value, f"{prefix}{key}.")
        else:
            name = "spark." + f"{prefix}{key}".removeprefix("spark.")
            yield name, str(value).lower() if isinstance(value, bool) else str(value)
