"""The application, and how a command gets its options from a request."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from fourworld._audit.runs.options import Option

app = typer.Typer(
    help="Was this exact record in a model's training set, or only a near-duplicate of it?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(help="The --out folder of a run that wrote a report.")]
DryRun = Annotated[bool, Option("Print the plan and its hash, with its time from a short trial.")]

Command = Callable[..., None]


def _is_option(annotation: object) -> bool:
    return get_origin(annotation) is Annotated and isinstance(get_args(annotation)[1], Option)


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    """A parameter that is annotated with our `Option`, as typer wants it. Any other stays as it is."""
    if not _is_option(parameter.annotation):
        return parameter
    kind, option = get_args(parameter.annotation)
    if option.is_positional:
        described = typer.Argument(help=option.help)
    else:
        flag = option.flag or f"--{parameter.name.replace('_', '-')}"
        flags = f"{flag}/--no-{flag[2:]}" if parameter.default is True else flag
        described = typer.Option(flags, help=option.help, metavar=option.metavar)
    return parameter.replace(annotation=Annotated[option.parsed_as or kind, described])


def _register(function: Command, parameters: list[inspect.Parameter]) -> None:
    keyword_only = [_for_typer(one).replace(kind=inspect.Parameter.KEYWORD_ONLY) for one in parameters]
    function.__signature__ = inspect.Signature(keyword_only)  # type: ignore[attr-defined]
    function.__annotations__ = {one.name: one.annotation for one in keyword_only}
    app.command()(function)


def command(function: Command) -> Command:
    """Its parameters are its options. One named `request` stands for the options of that request's class."""
    own = dict(inspect.signature(function).parameters)
    if "request" not in own:
        _register(function, list(own.values()))
        return function
    request_class = own.pop("request").annotation
    options = [one for one in inspect.signature(request_class).parameters.values() if _is_option(one.annotation)]

    @wraps(function)
    def with_request(**given: Any) -> None:
        of_the_command = {name: given.pop(name) for name in own}
        function(request_class(**given), **of_the_command)

    _register(with_request, [*options, *own.values()])
    return function
