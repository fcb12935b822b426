"""Flags, made from the options' fields."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, Field, fields
from typing import Any, NoReturn, TypeVar

from kmeans_parallel import __version__
from kmeans_parallel.cli.commands import COMMANDS, RunOptions
from kmeans_parallel.errors import KMeansError, did_you_mean
from kmeans_parallel.options.declaration import NAMES, SWITCH, Options, checked

Group = TypeVar("Group", bound=Options)

_EXIT_STATUSES = (
    "exit status: 0 done, 1 failed, 2 refused (bad input or options), 3 nothing was published, "
    "130 interrupted"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Before Python 3.14, values such as -1e3 and '-1,0;1,0' are taken for flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise KMeansError(f"{message}. See {self.prog} --help.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def fields_of(command: str) -> dict[str, Field[Any]]:
    groups = (*COMMANDS[command].groups.values(), RunOptions)
    return {each.name: each for group in groups for each in fields(group)}


def parse_flags(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and the options that were given as flags."""
    parsed, unknown = _parser().parse_known_args(argv or ["--help"])
    given = vars(parsed)
    command = given.pop("command")
    known = fields_of(command)
    if unknown:
        name = unknown[0].partition("=")[0]
        hint = did_you_mean(name, map(flag, known)) if name.startswith("-") else ""
        raise KMeansError(f"{command} does not take {name!r}.{hint}")
    return command, {name: checked(known[name], value, flag(name)) for name, value in given.items()}


def valid_flags(argv: Sequence[str], options: Iterable[Field[Any]]) -> dict[str, Any]:
    """Those of these options that are given validly, whatever is wrong with the other flags."""
    given = {}
    for each in options:
        parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        parser.add_argument(flag(each.name), **_how_to_parse(each))
        with suppress(KMeansError):
            for value in vars(parser.parse_known_args(argv)[0]).values():
                given[each.name] = checked(each, value, flag(each.name))
    return given


def build(group: type[Group], values: Mapping[str, Any]) -> Group:
    for each in fields(group):
        if each.default is MISSING and each.name not in values:
            raise KMeansError(f"{flag(each.name)} is required. {each.metadata['help']}")
    return group(**{each.name: values[each.name] for each in fields(group) if each.name in values})


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="kmeans-parallel", description="k-means for data lakes, on Spark.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(
            name,
            help=command.about,
            usage=f"kmeans-parallel {name} {command.example} [options]",
            description=command.about,
            epilog=_EXIT_STATUSES,
            argument_default=argparse.SUPPRESS,  # so that the config file's values show through
            allow_abbrev=False,
        )
        for heading, group in {**command.groups, "running": RunOptions}.items():
            section = subparser.add_argument_group(heading)
            for each in fields(group):
                section.add_argument(flag(each.name), help=_help(each), **_how_to_parse(each))
    return parser


def _how_to_parse(option: Field[Any]) -> dict[str, Any]:
    value_type = option.metadata["value_type"]
    if value_type is SWITCH:
        return {"action": argparse.BooleanOptionalAction}
    several = {"action": "extend", "nargs": "+"} if value_type.convert is NAMES.convert else {}
    return {"metavar": value_type.metavar, **several}


def _help(option: Field[Any]) -> str:
    default = option.default
    if default is MISSING:
        ending = " Required."
    elif default is False or default in (None, (), ""):
        ending = ""
    else:
        ending = f" Default: {'on' if default is True else default}."
    return (option.metadata["help"] + ending).replace("%", "%%")
