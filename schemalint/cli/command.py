"""The commands. Only the module of the one being run is imported."""

from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand

# Each command's function, in the module of `schemalint.cli` that has its name, and its examples.
COMMANDS = {
    "check": ("check", "src --diff", "--target openai --output-format concise"),
    "list": ("list_schemas", "src"),
    "rule": ("rule", "answer-before-reasoning"),
    "server": ("server", ""),
    "optimize": (
        "optimize",
        "app.py:Ticket tickets.csv --call app.py:triage --max-cost 2",
        "app.py:Ticket tickets.csv --model openai/gpt-6-luna --dry-run",
        "triage",
    ),
    "eval": (
        "evaluate",
        "app.py:Ticket tickets.csv --call app.py:triage --limit 50",
        "app.py:Ticket tickets.csv --against new.py:Ticket --model local",
        "triage",
    ),
    "label": ("label", "RUN_DIR", "RUN_DIR --export to-label.csv --limit 100"),
    "confirm": ("confirm", "RUN_DIR", "RUN_DIR to-label.csv"),
    "review": ("review", ".schemalint/optimize-Ticket-1a2b3c4d"),
    "apply": ("apply", ".schemalint/optimize-Ticket-1a2b3c4d"),
}


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        """Without the Python types that Typer shows beside switches and arguments."""
        params: list[Any] = super().get_params(ctx)
        for param in params:
            if param.param_type_name == "argument" or param.is_flag:
                param.display_type_rich = lambda ctx: None
        return params


def load_command(name: str) -> Any:
    function_name, *examples = COMMANDS[name]
    function = getattr(import_module(f"schemalint.cli.{name}"), function_name)
    epilog = "\n\n".join(f"Example: schemalint {name} {example}" for example in examples)
    single = typer.Typer(add_completion=False)
    single.command(name, cls=Command, epilog=epilog)(function)
    return typer.main.get_command(single)
