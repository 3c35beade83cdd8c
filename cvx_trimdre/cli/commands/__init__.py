"""The commands. Each module has `add_options` and `run`, and only the chosen one is imported."""

from __future__ import annotations

from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ... import __version__

COMMANDS = {
    "fit": "weight one table's rows to resemble another's, and estimate a mean or an effect",
    "compare": "test whether two tables differ, and in which columns",
    "apply": "weight a table's rows by a saved model",
    "cross-validate": "check that the solvers agree",
}


class Once(Action):
    """Stores an option's value, and refuses another, which would replace it in silence."""

    has_value = False

    def __call__(
        self, parser: ArgumentParser, args: Namespace, value: Any, flag: Any = None
    ) -> None:
        if self.has_value and value != getattr(args, self.dest):
            parser.error(
                f"{flag} takes one value, but is given {getattr(args, self.dest)} and {value}"
            )
        setattr(args, self.dest, value)
        self.has_value = True


def parse(argv: Sequence[str]) -> Namespace:
    """Return the options, as `run` the function that takes them, and `argv` itself."""
    parser = ArgumentParser(
        prog="cvx-trimdre",
        description="Trimmed density ratio estimation, with proofs of optimality.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        if name in argv[:1]:
            module = import_module(f".{name.replace('-', '_')}", __name__)
            command.register("action", None, Once)
            module.add_options(command)
            command.add_argument(
                "--progress",
                action=BooleanOptionalAction,
                help="show progress bars (default: on a terminal, for large tables)",
            )
            command.set_defaults(run=module.run)
    parser.set_defaults(argv=argv)
    return parser.parse_args(argv)
