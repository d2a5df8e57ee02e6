"""The actions of the `spawn-workers` command."""

import argparse
import asyncio
import io
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from .. import __version__
from ..errors import JobError
from ..local_job.flags import as_flag
from ..pool.launch import Launch
from ..reports.masking import mask_text
from ..wording.setting_names import name_settings_with
from ..wording.text import escape_controls
from .flag_help import COMMON, EXAMPLES, FILE_FORMATS, GROUPS
from .flags import add_flag, add_job_flags, job_arguments, path

Action = Coroutine[Any, Any, int]

_RUN_FLAGS = [name for names in GROUPS.values() for name in names]
_TRY_FLAGS = (
    *('worker_actor_id', 'each', 'param', 'worker_input', 'setup', 'input_file', 'input_urls', 'url_column'),
    *('plain_items', 'encoding', 'required_fields', 'allowed_hosts'),
)
_FIXED_FLAGS = (
    *('worker_actor_id', 'worker_task_id', 'each', 'command', 'input_file', 'input_urls', 'input_items'),
    *('input_urls_dataset_id', 'out', 'storage', 'input', 'saved_flags', 'on_apify', 'include', 'fresh'),
)
"""`resume` and `redo` take these from the job's folder, and have no flags for them."""
_FUNCTION_HELP = 'The function, as file.py:name or package.module:name.'
_FORMATTER = partial(argparse.RawDescriptionHelpFormatter, max_help_position=28)


def run_action(head_start: Launch | None) -> int:
    """Do what the command line asks, and return the exit status."""
    name_settings_with(as_flag)
    args = _parser().parse_args()
    args.head_start = head_start
    if isinstance(sys.stdout, io.TextIOWrapper):  # A URL may have letters that the locale lacks.
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        return int(asyncio.run(args.start(args)))
    except (JobError, OSError) as error:
        sys.exit(f'Error: {escape_controls(mask_text(str(error)))}')
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    description = 'Run a list of URLs on parallel workers.'
    parser = argparse.ArgumentParser(prog='spawn-workers', description=description, formatter_class=_FORMATTER)
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(dest='action', required=True, metavar='ACTION')

    def add(name: str, start: Callable[[Any], Action], help_text: str, **options: Any) -> argparse.ArgumentParser:
        action = commands.add_parser(name, help=help_text, allow_abbrev=False, formatter_class=_FORMATTER, **options)
        action.set_defaults(start=start)
        return action

    add('demo', _demo, 'scrape a small shop on this machine, with dead links, a crash and a leak')
    _add_try_flags(add('try', _try, 'run a few items on the terminal, to debug a function'))
    usage = '%(prog)s (--worker WORKER | --each COMMAND | --command COMMAND) --urls FILE [options]'
    run = add('run', _run, 'run a job', usage=usage, epilog=EXAMPLES)
    run.add_argument('--help-all', action='help', help='show every flag')
    add_job_flags(run, _RUN_FLAGS, shown=_RUN_FLAGS if '--help-all' in sys.argv else COMMON)
    for name, help_text in (('resume', 'finish a job that was stopped'), ('redo', "run a job's missing items again")):
        epilog = 'The job keeps its worker, its list and its files. Any other flag of `run` overrides the saved one.'
        again = _with_job_folder(add(name, _run_again, help_text, usage='%(prog)s JOB_FOLDER [options]', epilog=epilog))
        if name in sys.argv:  # Adding so many flags takes a few milliseconds.
            add_job_flags(again, [each for each in _RUN_FLAGS if each not in _FIXED_FLAGS], shown=())
    item = _with_job_folder(add('item', _item, 'show one item of a job: its status, attempts, errors and rows'))
    item.add_argument(
        'item', metavar='ITEM', help="The item's URL or text. Without an exact match, a similar one is shown."
    )
    export = _with_job_folder(add('export', _export, "write a job's rows to another file, or in another format"))
    export.add_argument('file', type=path, metavar='FILE', help=FILE_FORMATS)
    make = add('make-actor', _make_actor, 'write an Actor around a function, for `apify push`')
    make.add_argument('function', help=_FUNCTION_HELP)
    make.add_argument('folder', type=path, help='A new folder for the Actor, or one that this command has written.')
    add_flag(make, 'setup')
    _add_call_flags(add('call', _call, 'run a parent Actor, which calls spawn-workers'))
    return parser


def _with_job_folder(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument('folder', type=path, metavar='JOB_FOLDER', help="The job's folder, in storage/spawn-workers/.")
    return parser


def _add_try_flags(trial: argparse.ArgumentParser) -> None:
    trial.usage = '%(prog)s (FUNCTION | --each COMMAND) --urls FILE [options]'
    trial.description = (
        'Run a few items in one process, and show their prints, rows, links and tracebacks.\n'
        'breakpoint() works. Nothing is retried or stored.'
    )
    trial.add_argument('function', nargs='?', metavar='FUNCTION', help=_FUNCTION_HELP)
    add_flag(trial, 'limit', 'How many items to run. Default: 5.')
    add_flag(trial, 'max_depth', 'Run the links too, up to N links away from the list. Otherwise they are only shown.')
    add_job_flags(trial, _TRY_FLAGS, shown=_TRY_FLAGS[1:])


def _add_call_flags(call: argparse.ArgumentParser) -> None:
    call.add_argument('folder', type=path, help="The Actor's folder.")
    add_flag(call, 'input', "The Actor's input, as a JSON file.")
    add_flag(call, 'out', FILE_FORMATS)
    add_flag(call, 'storage')
    help_text = 'Another Actor that the parent or its job calls by name. Repeat the flag for more.'
    call.add_argument('--actor', type=path, action='append', default=[], metavar='FOLDER', help=help_text)
    call.add_argument('--memory-mbytes', type=int, metavar='N', help="The Actor's memory limit.")


# Each action imports what it needs, so that `--help` waits for none of it.


def _run(args: argparse.Namespace) -> Action:
    from ..local_job.resuming.saved_flags import with_saved_flags  # noqa: PLC0415
    from .run import run_command  # noqa: PLC0415

    arguments = with_saved_flags(job_arguments(args), args.saved_flags) if args.saved_flags else job_arguments(args)
    return run_command(arguments.with_params(dict(args.param)), is_quiet=args.quiet)


def _run_again(args: argparse.Namespace) -> Action:
    from ..job_folder import JobFolder  # noqa: PLC0415
    from ..local_job.resuming.saved_flags import to_redo, to_resume  # noqa: PLC0415
    from .run import run_command  # noqa: PLC0415

    restore = to_resume if args.action == 'resume' else to_redo
    arguments = restore(job_arguments(args), JobFolder(args.folder.absolute()))
    return run_command(arguments.with_params(dict(args.param)), is_quiet=args.quiet)


def _try(args: argparse.Namespace) -> Action:
    from .trial import run_trial  # noqa: PLC0415

    args.workerActorId = args.function or args.workerActorId
    if not (args.workerActorId or args.each):
        raise JobError('Name the function, as in: spawn-workers try shop.py:scrape --urls urls.txt')
    return run_trial(job_arguments(args).with_params(dict(args.param)))


def _item(args: argparse.Namespace) -> Action:
    from .item import show_item  # noqa: PLC0415

    return show_item(args.folder, args.item)


def _export(args: argparse.Namespace) -> Action:
    from ..job_folder import JobFolder  # noqa: PLC0415
    from .export import export_rows  # noqa: PLC0415

    return export_rows(JobFolder(args.folder.absolute()), args.file.absolute())


def _call(args: argparse.Namespace) -> Action:
    from .call import Call, run_call  # noqa: PLC0415

    return run_call(Call(args.folder, args.actor, args.input, args.out, args.storage, args.memory_mbytes))


def _make_actor(args: argparse.Namespace) -> Action:
    from .make_actor import make_actor  # noqa: PLC0415

    return make_actor(args.function, args.setup, args.folder)


def _demo(_: argparse.Namespace) -> Action:
    from .demo.demo import run_demo  # noqa: PLC0415

    return run_demo()
