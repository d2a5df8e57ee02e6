"""The `spawn-workers` command."""

import argparse
import asyncio
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from .errors import JobError
from .inputs import RECOMMENDED, Settings

_EXAMPLES = """examples:
  spawn-workers run --worker ./my-actor --urls urls.csv --workers 4 --out results.jsonl
  spawn-workers run --worker user/actor --urls urls.txt --items-field startUrls --max-cost-usd 5
  spawn-workers run --input INPUT.json --dry-run

A worker that is a folder runs on this machine. An Actor or task runs on Apify, with APIFY_TOKEN.
Flags start from balanced, exactlyOnce, 2 retries and --isolate-failures; --input starts from the Actor's defaults.
After Ctrl-C or a crash, the same command goes on where it stopped.
Exit status: 0 on success, 1 if the job was refused, failed or was aborted, 2 for wrong flags."""

_SHORT_FLAGS = {
    'worker_actor_id': '--worker',
    'worker_task_id': '--task',
    'input_file': '--urls',
    'worker_count': '--workers',
}
_SECTIONS = {
    'input_urls': 'list',
    'worker_actor_id': 'worker',
    'output_dataset_id': 'results and failures',
    'match_field': 'rows',
    'split_strategy': 'speed',
    'max_cost_usd': 'cost',
    'max_worker_memory_mbytes': 'memory',
    'fire_and_forget': 'other',
}
_HELP = {
    'input_urls': 'The URLs themselves.',
    'input_file': 'A file or link: text, CSV, TSV, JSON, JSON Lines, xlsx or a Google Sheet. - is standard input.',
    'token': 'An API token. Prefer APIFY_TOKEN, which other users of this machine cannot see.',
}


def main() -> None:
    args = _parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A URL may have letters that the locale lacks.
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        status = asyncio.run(_run(args) if args.command == 'run' else _demo(args))
    except (JobError, OSError) as error:
        sys.exit(f'Error: {error}')
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog='spawn-workers', description='Run a list of URLs on parallel workers.')
    parser.add_argument('--version', action='version', version=metadata.version('spawn-workers'))
    commands = parser.add_subparsers(dest='command', required=True)
    commands.add_parser('demo', help='crawl a small shop on this machine, with a crashing page and a memory leak')
    run = commands.add_parser(
        'run',
        help='run a job',
        usage='%(prog)s --worker PATH|ACTOR --urls FILE [--workers N] [--out FILE] [options]',
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    run.add_argument('--input', type=Path, metavar='FILE', help="The Actor's input as JSON. Flags override it.")
    run.add_argument('--out', type=Path, metavar='FILE', help='Write the rows to this .jsonl, .json or .csv file.')
    run.add_argument('--storage', type=Path, default=Path('storage'), metavar='DIR', help='Where jobs are kept.')
    group = run.add_argument_group()
    for name, field in Settings.model_fields.items():
        group = run.add_argument_group(_SECTIONS[name]) if name in _SECTIONS else group
        flags = filter(None, [_SHORT_FLAGS.get(name), f'--{name.replace("_", "-")}'])
        help_text = _HELP.get(name, field.description or '').replace('%', '%%')
        group.add_argument(*flags, dest=field.alias, help=help_text, **_flag_type(field.annotation))
    return parser


def _flag_type(annotation: Any) -> dict[str, Any]:
    if get_origin(annotation) is UnionType:
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    kind = get_origin(annotation) or annotation
    if kind is bool:
        return {'action': argparse.BooleanOptionalAction}
    if kind is Literal:
        return {'choices': get_args(annotation)}
    if kind is list:
        return {'nargs': '+', 'metavar': 'URL'}
    if kind is dict or hasattr(kind, 'model_fields'):
        return {'type': _json_object, 'metavar': 'JSON'}
    parse: Callable[[str], object] = kind if kind in (int, float) else str
    return {'type': parse, 'metavar': 'TEXT' if parse is str else 'N'}


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f'not valid JSON: {error}') from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError('a JSON object is needed, such as {"key": 1}')
    return value


def _given(args: argparse.Namespace) -> dict[str, Any]:
    aliases = {field.alias for field in Settings.model_fields.values()}
    flags = {key: value for key, value in vars(args).items() if key in aliases and value is not None}
    if args.input:
        try:
            base = _json_object(args.input.read_bytes())
        except (argparse.ArgumentTypeError, OSError) as error:
            raise JobError(f'--input {args.input}: {error}') from None
        for rivals in ({'inputUrls', 'inputFile', 'inputUrlsDatasetId'}, {'workerActorId', 'workerTaskId'}):
            base = {key: value for key, value in base.items() if key not in rivals or rivals.isdisjoint(flags)}
    elif flags.get('fireAndForget'):
        base = {}
    else:
        base = RECOMMENDED | {'isolateFailures': flags.get('outputMode') != 'shared'}
    return base | flags


async def _run(args: argparse.Namespace) -> int:
    from .hosts.command import run_command  # noqa: PLC0415 - `--help` need not wait for it

    given = _given(args)
    with tempfile.TemporaryDirectory() as scratch:
        if given.get('inputFile') == '-':
            given['inputFile'] = spool = f'{scratch}/standard input'
            with Path(spool).open('wb') as file:  # noqa: ASYNC230
                shutil.copyfileobj(sys.stdin.buffer, file)
        return await run_command(Settings.parse(given), args.storage, args.out)


async def _demo(_: argparse.Namespace) -> int:
    from .demo.demo import run_demo  # noqa: PLC0415

    return await run_demo()
