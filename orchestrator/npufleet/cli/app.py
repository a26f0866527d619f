"""The command group. A command's module loads only when it runs, so that `--help` is quick."""

from __future__ import annotations

import contextlib
import gc
import importlib
import itertools
import os
import sys
from collections.abc import Sequence

import click

from npufleet.errors import DeployError, UsageError, suggestion
from npufleet.version import __version__

# Heading -> command -> its module in `commands`, and its line in the help.
COMMANDS = {
    "Start": {
        "demo": ("demo", "Try the main job on three simulated boards."),
        "init": ("init", "Write a first inventory."),
    },
    "Boards": {
        "boards": ("survey", "List the inventory."),
        "ping": ("survey", "Log in to each board and start the agent."),
        "facts": ("survey", "Show each board's SoC, BSP, runtimes and backends."),
        "doctor": ("doctor", "Diagnose a board, or explain a log."),
        "forget-key": ("survey", "Accept a reflashed board's new host key."),
    },
    "Models": {
        "inspect": ("inspect", "Show what a model is, and what will go wrong on a target."),
        "run": ("run", "Run a model on photos; get results, timings and pictures."),
        "verify": ("verify", "Did the NPU run it, is the answer right, is it faster?"),
        "bench": ("bench", "Sweep models x boards x backends x threads."),
        "eval": ("evaluate", "Measure accuracy on the boards."),
        "pipeline": ("pipeline", "Trace a GStreamer or NNStreamer pipeline."),
    },
    "Results": {
        "report": ("report", "Render stored runs as HTML, CSV, Markdown or JUnit."),
        "compare": ("compare", "Find regressions between two runs."),
    },
    "Releases": {
        "push": ("releases", "Make a model the current release of its name."),
        "status": ("releases", "List each board's releases."),
        "rollback": ("releases", "Step back through a release's history."),
    },
    "Fleet control": {
        "exec": ("control", "Run a command on boards."),
        "copy": ("control", "Copy files to boards."),
        "fetch": ("control", "Copy files from boards."),
        "play": ("play", "Run a playbook."),
    },
}
_MODULES = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}
_HELP = ("-h", "--help")
_ORDER = "Options follow the command: deploy run --board imx8mp-01 model.tflite photo.jpg"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as fault:
            raise UsageError(f"'{fault.option_name}' cannot come before the command", _ORDER) from None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            hint = suggestion(cmd_name, _MODULES) or "`deploy --help` lists them."
            raise UsageError(f"'{cmd_name}' is not a command", hint)
        module = importlib.import_module(f"{__package__}.commands.{_MODULES[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        command = next(command for command in commands if command.name == cmd_name)
        if ctx.resilient_parsing:
            # In shell completion a text parameter would offer nothing, not even file names.
            for parameter in command.params:
                parameter.type = click.Path() if parameter.type is click.STRING else parameter.type
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:<10}", summary) for name, (_, summary) in section.items()])


@click.group(
    "deploy",
    cls=_Commands,
    context_settings={"help_option_names": _HELP, "max_content_width": 110},
    epilog=_ORDER,
)
@click.version_option(__version__, prog_name="deploy")
def deploy() -> None:
    """Run TFLite and ONNX models on a fleet of i.MX and Genio boards."""


def program() -> int:
    """`main`, for a process that does nothing else. Collecting garbage would only slow its start and end."""
    gc.set_threshold(100_000)
    # A service manager may start us with a stream closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: SIM115
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Every exit passes here, so that `--json` always gets one document and nobody gets a traceback."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = next((word for word in words[:1] if word in _MODULES), None)
    options = set(itertools.takewhile(lambda word: word != "--", words))
    try:
        if command and "--json" in options and not options.isdisjoint(_HELP):
            return _help_beside_a_document(command)
        code = deploy.main(words or ["--help"], "deploy", standalone_mode=False)
        return code if isinstance(code, int) else 0
    except click.ClickException as fault:
        context = getattr(fault, "ctx", None)
        usage = f"See `{context.command_path if context else 'deploy'} --help`."
        error: DeployError = UsageError(fault.format_message(), usage)
    except (click.Abort, KeyboardInterrupt):
        error = DeployError("interrupted")
        error.exit_code = 130
    except DeployError as fault:
        error = fault
    except OSError as fault:
        where = fault.filename or "the output"
        error = DeployError(
            f"{where}: {fault.strerror or fault}", "This is on this computer, not on a board."
        )
    except Exception as fault:
        if os.environ.get("DEPLOY_DEBUG"):
            raise
        error = DeployError(
            f"deploy met {type(fault).__name__}: {fault}",
            "Please report this as a bug, with the traceback that DEPLOY_DEBUG=1 gives.",
        )
    from npufleet.cli.terminal import show_failure

    with contextlib.suppress(OSError):
        show_failure(command, error, as_json="--json" in options)
    return error.exit_code


def _help_beside_a_document(command: str) -> int:
    from npufleet.cli.terminal import show_json
    from npufleet.results.document import Run

    with contextlib.redirect_stdout(sys.stderr):
        deploy.main([command, "--help"], "deploy", standalone_mode=False)
    show_json(Run(command=command))
    return 0
