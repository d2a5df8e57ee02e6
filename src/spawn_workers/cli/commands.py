"""The actions of the `spawn-workers` command, and their flags."""

import argparse
import asyncio
import io
import os
import sys
from collections.abc import Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from .. import __version__
from ..errors import JobError
from ..local_job.arguments import JobArguments, parse_input
from ..local_job.flags import FLAGS, as_flag
from ..pool.launch import Launch
from ..reports.masking import mask_text
from ..setting_names import name_settings_with
from ..settings import Settings
from ..text import escape_controls

_EXAMPLES = """examples:
  spawn-workers run --worker scrape.py:scrape --urls urls.txt --concurrency 20 --out -
  spawn-workers run --worker scrape.py:scrape --urls urls.txt --on-apify --workers 50 --max-cost-usd 5
  spawn-workers run --each 'curl -fsSLg -o {#}.jpg {}' --urls images.txt --out images.csv
  spawn-workers run --command 'python scrape.py' --urls urls.txt --out results.jsonl
  spawn-workers run --worker ./my-actor --urls urls.csv --workers 4 --out results.csv --skip-done
  spawn-workers run --worker user/actor --urls urls.txt --max-cost-usd 5
  spawn-workers run --input INPUT.json --dry-run

A function, a command or a folder runs on this machine, and a function with --on-apify on Apify.
An Actor or task runs on Apify. That needs APIFY_TOKEN or `apify login`.
After Ctrl-C or a crash, the same command goes on where it stopped.
Exit status: 0 on success, 1 if the job was refused, failed or was aborted, 2 for wrong flags."""

_SECTIONS = {  # The field with which each section of `--help` begins.
    'input_urls': 'list',
    'worker_actor_id': 'worker',
    'output_dataset_id': 'results and failures',
    'match_field': 'rows',
    'split_strategy': 'speed',
    'max_cost_usd': 'cost',
    'max_worker_memory_mbytes': 'memory',
    'fire_and_forget': 'other',
}
_HELP = {  # These replace a field's description where that names input fields, or does not fit a flag.
    'input_urls': 'The URLs themselves.',
    'input_file': 'Files or links: text, CSV, TSV, JSON, JSON Lines, xlsx, sitemap, feed, Google Sheet. - is stdin.',
    'worker_actor_id': "A function, as file.py:name or package.module:name; an Actor's folder; or an Actor on Apify.",
    'skip_done': 'Leave out the items that have a row in the --out file or the output dataset already, and add to it.',
    'plain_items': 'Items are any text, such as search terms or ids. --url-column picks their column.',
    'token': 'An API token. Prefer APIFY_TOKEN, which other users of this machine cannot see.',
}
_OUT_HELP = 'A .jsonl, .jsonl.gz, .json, .csv, .xlsx or .parquet file for the rows.'
_TRY_INPUTS = (
    *('input_file', 'input_urls', 'url_column', 'plain_items', 'encoding'),
    *('worker_actor_id', 'setup', 'worker_input', 'allowed_hosts', 'required_fields'),
)
_TYPES: dict[str, dict[str, Any]] = {
    'input_file': {'nargs': '+', 'action': 'extend', 'metavar': 'FILE'},
    'required_fields': {'nargs': '+', 'action': 'extend', 'metavar': 'FIELD'},
    'allowed_hosts': {'nargs': '+', 'action': 'extend', 'metavar': 'HOST'},
    'unique_by': {'nargs': '+', 'action': 'extend', 'metavar': 'FIELD'},
}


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
    parser = argparse.ArgumentParser(prog='spawn-workers', description='Run a list of URLs on parallel workers.')
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(dest='action', required=True)
    demo = commands.add_parser('demo', help='crawl a small shop on this machine, with dead links, a crash and a leak')
    demo.set_defaults(start=_demo)
    run = commands.add_parser(
        'run',
        help='run a job',
        usage='%(prog)s (--worker FUNCTION|FOLDER|ACTOR | --each TEXT | --command TEXT) --urls FILE [options]',
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    _add_run_flags(run)
    trial = commands.add_parser(
        'try',
        help='run a few items on the terminal, to debug a function',
        description='Run a few items in one process, and show their prints, rows, links and tracebacks. '
        'breakpoint() works. Nothing is retried or stored.',
        allow_abbrev=False,
    )
    _add_try_flags(trial)
    item = commands.add_parser('item', help='tell what became of one item of a job: its runs, reasons and rows')
    item.set_defaults(start=_item)
    item.add_argument('folder', type=_path, metavar='JOB_FOLDER', help="The job's folder, in storage/spawn-workers/.")
    item.add_argument('item', metavar='ITEM', help='Its URL or text. If none is spelt so, it is matched loosely.')
    export = commands.add_parser('export', help="write a job's rows to another file, or in another format")
    export.set_defaults(start=_export)
    export.add_argument('folder', type=_path, metavar='JOB_FOLDER', help="The job's folder, in storage/spawn-workers/.")
    export.add_argument('file', type=_path, metavar='FILE', help=_OUT_HELP)
    call = commands.add_parser('call', help='run a parent Actor, which calls spawn-workers', allow_abbrev=False)
    _add_call_flags(call)
    make = commands.add_parser('make-actor', help='write an Actor around a function, for `apify push`')
    make.set_defaults(start=_make_actor)
    make.add_argument('function', help='The function, as file.py:name or package.module:name.')
    make.add_argument('folder', type=_path, help='A new folder for the Actor, or one that this command has written.')
    _add_input_flag(make, 'setup')
    return parser


def _add_path_flags(parser: argparse.ArgumentParser, input_help: str, out_help: str = '') -> None:
    parser.add_argument('--input', type=_path, metavar='FILE', help=input_help)
    parser.add_argument('--out', type=_path, metavar='FILE', help=_OUT_HELP + out_help)
    parser.add_argument(
        '--storage', type=_path, default=JobArguments.storage, metavar='DIR', help='Where jobs are kept.'
    )


def _add_call_flags(call: argparse.ArgumentParser) -> None:
    call.set_defaults(start=_call)
    call.add_argument('folder', type=_path, help="The Actor's folder.")
    _add_path_flags(call, 'Its input, as JSON.')
    help_text = 'Another Actor that it or the job calls by name. Repeat the flag for more.'
    call.add_argument('--actor', type=_path, action='append', default=[], metavar='FOLDER', help=help_text)
    call.add_argument('--memory-mbytes', type=int, metavar='N', help='Its memory limit.')


def _add_run_flags(run: argparse.ArgumentParser) -> None:
    run.set_defaults(start=_run)
    help_text = 'A worker that reads its items from standard input, one a line, and prints its rows as JSON.'
    run.add_argument('--command', metavar='TEXT', help=help_text)
    _add_shared_flags(run, 'Take only the first N items of the list.')
    run.add_argument('--fresh', action='store_true', help='Start a new job, even if a stopped one could be resumed.')
    run.add_argument('--verbose', action='store_true', help='Show what the workers print.')
    _add_path_flags(run, "The Actor's input as JSON. Flags override it.", ' - is standard output.')
    help_text = 'Flags that a job saved, to keep them out of the command that it printed.'
    run.add_argument('--saved-flags', type=_path, metavar='FILE', help=help_text)
    _add_on_apify_flags(run.add_argument_group('a function on Apify'))
    group = run.add_argument_group()
    for name in Settings.model_fields:
        group = run.add_argument_group(_SECTIONS[name]) if name in _SECTIONS else group
        _add_input_flag(group, name)


def _add_on_apify_flags(group: argparse._ActionsContainer) -> None:
    help_text = 'Make an Actor of the function, build it on Apify if it has changed, and run the job there.'
    group.add_argument('--on-apify', action='store_true', help=help_text)
    help_text = 'Environment variables that the function gets there, as secrets. No other is sent.'
    group.add_argument('--env', nargs='+', action='extend', default=[], metavar='NAME', help=help_text)
    help_text = 'Data files or folders that the function reads. Its own modules go along by themselves.'
    group.add_argument('--include', type=_path, nargs='+', action='extend', default=[], metavar='PATH', help=help_text)


def _add_try_flags(trial: argparse.ArgumentParser) -> None:
    trial.set_defaults(start=_try)
    help_text = 'The function, as file.py:name or package.module:name.'
    trial.add_argument('function', nargs='?', metavar='FUNCTION', help=help_text)
    _add_shared_flags(trial, 'How many items to run. Unset, it is 5.')
    help_text = 'Run the links too, up to so many away from the list. Unset, they are only shown.'
    trial.add_argument('--max-depth', dest='maxDepth', type=int, metavar='N', help=help_text)
    for name in _TRY_INPUTS:
        _add_input_flag(trial, name)


def _add_shared_flags(parser: argparse.ArgumentParser, limit_help: str) -> None:
    help_text = 'A command that is run once for each item. {} is the item, {#} its number, and the output its rows.'
    parser.add_argument('--each', metavar='TEXT', help=help_text)
    help_text = (
        'Set one key of --worker-input to a text. A function has it in context.params. Repeat the flag for more.'
    )
    parser.add_argument('--param', type=_param, action='append', default=[], metavar='KEY=VALUE', help=help_text)
    parser.add_argument('--limit', type=int, metavar='N', help=limit_help)


def _add_input_flag(group: argparse._ActionsContainer, name: str) -> None:
    field = Settings.model_fields[name]
    help_text = _HELP.get(name, field.description or '').replace('%', '%%')
    kind = _TYPES.get(name) or _flag_type(field.annotation)
    group.add_argument(*FLAGS[field.alias or name], dest=field.alias, help=help_text, **kind)


def _flag_type(annotation: Any) -> dict[str, Any]:
    if get_origin(annotation) is UnionType:
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    kind = get_origin(annotation) or annotation
    if kind is bool:
        return {'action': argparse.BooleanOptionalAction}
    if kind is Literal:
        return {'choices': get_args(annotation)}
    if kind is list:
        return {'nargs': '+', 'action': 'extend', 'metavar': 'TEXT'}
    if kind is dict or hasattr(kind, 'model_fields'):
        return {'type': _json_object, 'metavar': 'JSON'}
    parse: Callable[[str], object] = kind if kind in (int, float) else str
    return {'type': parse, 'metavar': 'TEXT' if parse is str else 'N'}


def _json_object(text: str) -> dict[str, Any]:
    try:
        return parse_input(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _param(text: str) -> tuple[str, str]:
    key, equals, value = text.partition('=')
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError('give a key and a value, as in --param day=monday')
    return key.strip(), value


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 - this one takes an unknown `~name` for a name


# Each action imports what it needs, so that `--help` waits for none of it.


def _run(args: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .run import run_command  # noqa: PLC0415

    arguments = replace(
        _job_arguments(args),
        input_path=args.input,
        command=args.command,
        out=args.out,
        storage=args.storage,
        is_verbose=args.verbose,
        is_fresh=args.fresh,
        is_on_apify=args.on_apify,
        env_names=tuple(args.env),
        includes=tuple(args.include),
        head_start=args.head_start,
    )
    arguments = arguments.with_saved_flags(args.saved_flags) if args.saved_flags else arguments
    return run_command(arguments.with_params(dict(args.param)))


def _try(args: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .trial import run_trial  # noqa: PLC0415

    args.workerActorId = args.function or args.workerActorId
    if not (args.workerActorId or args.each):
        raise JobError('Name the function, as in: spawn-workers try shop.py:scrape --urls urls.txt')
    return run_trial(_job_arguments(args).with_params(dict(args.param)))


def _job_arguments(args: argparse.Namespace) -> JobArguments:
    """Return what `run` and `try` have in common."""
    inputs = {alias: value for alias, value in vars(args).items() if alias in FLAGS and value is not None}
    for alias in inputs.keys() & {'uniqueBy', 'requiredFields'}:
        inputs[alias] = [name for field in inputs[alias] for name in field.split(',')]
    lists = tuple(filter(None, map(str.strip, inputs.pop('inputFile', ()))))
    return JobArguments(inputs, lists=lists, each=args.each, limit=args.limit)


def _item(args: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .item import show_item  # noqa: PLC0415

    return show_item(args.folder, args.item)


def _export(args: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from ..job_folder import JobFolder  # noqa: PLC0415
    from .export import export_rows  # noqa: PLC0415

    return export_rows(JobFolder(args.folder.absolute()), args.file.absolute())


def _call(args: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .call import Call, run_call  # noqa: PLC0415

    return run_call(Call(args.folder, args.actor, args.input, args.out, args.storage, args.memory_mbytes))


def _make_actor(args: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .make_actor import make_actor  # noqa: PLC0415

    return make_actor(args.function, args.setup, args.folder)


def _demo(_: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .demo.demo import run_demo  # noqa: PLC0415

    return run_demo()
