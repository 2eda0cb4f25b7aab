"""The `emd` command: parses arguments, calls the API, and prints results and errors."""

import argparse
import contextlib
import functools
import gc
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn
lazy from importlib.metadata import version

from emdcli import api
from emdcli.api import EmdError, InputError
from emdcli.cli import completion

INTERRUPTED_STATUS = 130
COMMANDS = {
    "run": "search for a design, certify it on fresh data, and write a report",
    "plan": "show what a run would cost, and the interval that it would reach",
    "resume": "finish or extend a run or a sweep",
    "report": "regenerate a finished run's report, or compare several",
    "list": "show the choices, a line each",
}
EXAMPLES = """\
examples:
  emd run domain=adx search=gp_m         tune an ad exchange's reserve prices
  emd run setting=2x2 search=regretnet   learn an auction, and audit its regret
  emd run -m search=gp,gp_m seed=0,1,2   a sweep, then one comparison
  emd run experiment=uai19_fig4          a figure from a paper
  emd run search=gp_m --cfg job          every key of a run, with its value
  emd resume DIR search.budget=200       extend a finished search

tab completion in bash:  eval "$(emd -sc install=bash)"
exit status: 0 done, 1 failed, 2 bad input, 130 interrupted"""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog, None, description, epilog, formatter_class=argparse.RawDescriptionHelpFormatter
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, by default `sys.argv[1:]`, and return the exit status."""
    # The API limits OpenBLAS to one thread; setting it before the import avoids starting the others.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # The default spends a tenth of a short run on collections during imports.
    try:
        return _dispatch_command(list(sys.argv[1:] if arguments is None else arguments), arguments is None)
    except KeyboardInterrupt as interrupt:
        _print_error("interrupted", interrupt)
        return INTERRUPTED_STATUS
    except EmdError as error:
        _print_error(str(error), error)
        return error.exit_status
    finally:
        with _ignore_closed_stdout():
            sys.stdout.flush()
        if arguments is None:
            # The interpreter is about to exit. One collection finalises user objects, such as open files;
            # freezing spares it from dismantling every library's reference cycles, a sixth of a short run.
            gc.collect()
            gc.freeze()


@contextlib.contextmanager
def _ignore_closed_stdout() -> Iterator[None]:
    """Discard further output once a reader such as `head` has closed the pipe. The exit status is kept."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_output(text: object) -> None:
    with _ignore_closed_stdout():
        print(text)


def _print_error(message: str, error: BaseException) -> None:
    print(f"emd: {message}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)


def _dispatch_command(arguments: list[str], owns_process: bool) -> int:
    if {"-sc", "--shell-completion"} & set(arguments[:2]):
        return _handle_completion(arguments)
    commands = "\n".join(f"  {name:8}{purpose}" for name, purpose in COMMANDS.items())
    description = "Find the auction rules that earn the most once bidders act in their own interest."
    parser = Parser("emd", f"{description}\n\ncommands:\n{commands}", EXAMPLES)
    parser.usage = "emd COMMAND [ARGUMENTS]"
    parser.add_argument("command", nargs="?", choices=COMMANDS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    options = parser.parse_args(arguments[:1] or ["--help"])
    if options.version:
        print(f"emd {version('emdcli')}")
        return 0
    handlers: dict[str, Callable[[Parser, list[str]], int]] = {
        "run": functools.partial(_handle_run, owns_process=owns_process),
        "plan": _handle_plan,
        "resume": _handle_resume,
        "report": _handle_report,
        "list": _handle_list,
    }
    command_parser = Parser(
        f"emd {options.command}", COMMANDS[options.command], EXAMPLES if options.command == "run" else None
    )
    return handlers[options.command](command_parser, arguments[1:])


def _add_config_directories(parser: Parser) -> None:
    parser.add_argument(
        *("-cd", "--config-dir", "-cp", "--config-path"),
        action="append",
        type=Path,
        default=[],
        metavar="DIR",
        help="a directory of your own configs, such as DIR/search/mine.yaml",
    )


def _add_overrides(parser: Parser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="choices (see emd list) and settings"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("-cn", "--config-name", default="config", metavar="NAME", help="your own main config")
    _add_config_directories(parser)


def _handle_run(parser: Parser, arguments: list[str], owns_process: bool) -> int:
    _add_overrides(parser)
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="show the config and exit")
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg, show only this part")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, resolve interpolations")
    topics = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
    parser.add_argument(
        "-i", "--info", nargs="?", const="all", choices=topics, help="show how Hydra composed it"
    )
    parser.add_argument("--hydra-help", action="store_true", help="show Hydra's own help")
    parser.add_argument("-r", "--run", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args(arguments)
    if options.cfg or options.info or options.hydra_help:
        with _ignore_closed_stdout():
            api.print_config(parser, options)
        return 0
    command = shlex.join(["emd", "run", *arguments])
    return _print_result(
        api.run_command(
            options.overrides,
            options.multirun,
            options.config_dir,
            options.config_name,
            command,
            owns_process,
        )
    )


def _handle_plan(parser: Parser, arguments: list[str]) -> int:
    _add_overrides(parser)
    options = parser.parse_intermixed_args(arguments)
    _print_output(
        api.estimate_cost(
            options.overrides, config_directories=options.config_dir, config_name=options.config_name
        )
    )
    return 0


def _handle_resume(parser: Parser, arguments: list[str]) -> int:
    parser.add_argument("directory", type=Path, metavar="DIR", help="the directory of a run or a sweep")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as search.budget=200")
    options = parser.parse_args(arguments)
    directory = options.directory.absolute()
    # User code may open files relative to the directory in which the run began.
    with contextlib.chdir(api.find_working_directory(options.directory)):
        result = api.resume_run(directory, options.overrides)
    return _print_result(result)


def _handle_report(parser: Parser, arguments: list[str]) -> int:
    parser.add_argument(
        "directories", nargs="+", metavar="DIR", help="runs or sweeps; out=DIR names a comparison"
    )
    words = parser.parse_args(arguments).directories
    outputs = [word.removeprefix("out=") for word in words if word.startswith("out=")]
    directories = [word for word in words if not word.startswith("out=")]
    return _print_result(api.compare_runs(directories, output_directory=outputs[-1] if outputs else None))


def _handle_list(parser: Parser, arguments: list[str]) -> int:
    parser.add_argument("group", nargs="?", choices=api.CONFIG_GROUPS, help="show only this group")
    _add_config_directories(parser)
    options = parser.parse_args(arguments)
    groups = [options.group] if options.group else api.CONFIG_GROUPS
    _print_output(api.format_catalog(groups, options.config_dir))
    return 0


def _handle_completion(arguments: list[str]) -> int:
    if "query=bash" in arguments:
        line = os.environ.get("COMP_LINE", "")
        for option in completion.list_completions(
            line[: int(os.environ.get("COMP_POINT", len(line)))], list(COMMANDS)
        ):
            print(option)
        return 0
    scripts = {"install=bash": completion.INSTALL_SCRIPT, "uninstall=bash": completion.UNINSTALL_SCRIPT}
    if arguments[-1] not in scripts:
        raise InputError(f"-sc takes {' or '.join(scripts)}")
    print(scripts[arguments[-1]])
    return 0


def _print_result(result: api.RunResult | api.ComparisonResult) -> int:
    directory = result.directory
    if directory.is_relative_to(Path.cwd()):
        directory = directory.relative_to(Path.cwd())
    _print_output(f"{result}\n\nResults in {directory} (open report.html)")
    return 0 if result.is_complete else 1
