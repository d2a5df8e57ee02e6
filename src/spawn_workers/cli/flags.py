"""Adds the flags of a job to a parser, and turns their values into the job's arguments."""

import argparse
import os
from collections.abc import Callable, Collection
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from ..local_job.arguments import JobArguments, parse_input
from ..local_job.flags import FLAGS
from ..settings import Settings
from .flag_help import GROUPS, TEXTS


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 - this one takes an unknown `~name` for a name


def _param(text: str) -> tuple[str, str]:
    key, equals, value = text.partition('=')
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError('give a key and a value, as in --param day=monday')
    return key.strip(), value


def _several(metavar: str, **more: Any) -> dict[str, Any]:
    return {'nargs': '+', 'action': 'extend', 'metavar': metavar, **more}


_FILE, _SWITCH = {'type': path, 'metavar': 'FILE'}, {'action': 'store_true'}
_OPTIONS: dict[str, dict[str, Any]] = {
    'worker_actor_id': {'metavar': 'WORKER'},
    'input_file': _several('FILE'),
    'required_fields': _several('FIELD'),
    'allowed_hosts': _several('HOST'),
    'unique_by': _several('FIELD'),
    # These have no input field.
    'each': {'metavar': 'COMMAND'},
    'command': {'metavar': 'COMMAND'},
    'param': {'type': _param, 'action': 'append', 'default': [], 'metavar': 'KEY=VALUE'},
    'limit': {'type': int, 'metavar': 'N'},
    'storage': {'type': path, 'default': JobArguments.storage, 'metavar': 'DIR'},
    'env': _several('NAME', default=[]),
    'include': _several('PATH', default=[], type=path),
    **dict.fromkeys(('out', 'input', 'saved_flags'), _FILE),
    **dict.fromkeys(('on_apify', 'quiet', 'verbose', 'fresh'), _SWITCH),
}
_ON_BY_DEFAULT = ('abort_others', 'isolate_failures')


def add_job_flags(parser: argparse.ArgumentParser, names: Collection[str], *, shown: Collection[str]) -> None:
    """Add some flags in their groups. The help lists only those that are `shown`."""
    for title, members in GROUPS.items():
        group = parser.add_argument_group(title)
        for name in (each for each in members if each in names):
            add_flag(group, name, None if name in shown else argparse.SUPPRESS)


def add_flag(group: argparse._ActionsContainer, name: str, help_text: str | None = None) -> None:
    """Add the flag of an input field, or one of the command line's own. The help has only its first spelling."""
    if not (field := Settings.model_fields.get(name)):
        group.add_argument(f'--{name.replace("_", "-")}', help=help_text or TEXTS[name], **_OPTIONS[name])
        return
    help_text = help_text or TEXTS.get(name, field.description or '').replace('%', '%%')
    options = {'dest': field.alias, **(_OPTIONS.get(name) or _options_for(field.annotation))}
    flag, *aliases = FLAGS[field.alias or name]
    if options.get('action') is argparse.BooleanOptionalAction and name not in _ON_BY_DEFAULT:
        group.add_argument(flag, dest=field.alias, action='store_const', const=True, help=help_text)
        group.add_argument(
            f'--no{flag[1:]}', dest=field.alias, action='store_const', const=False, help=argparse.SUPPRESS
        )
        return
    group.add_argument(flag, help=help_text, **options)
    for alias in aliases:
        group.add_argument(alias, help=argparse.SUPPRESS, **options)


def job_arguments(args: argparse.Namespace) -> JobArguments:
    """Return the arguments of a job, except for `--param`. A flag that the action lacks has its default."""
    given = vars(args)
    inputs = {alias: value for alias, value in given.items() if alias in FLAGS and value is not None}
    for alias in inputs.keys() & {'uniqueBy', 'requiredFields'}:
        inputs[alias] = [name for field in inputs[alias] for name in field.split(',')]
    return JobArguments(
        lists=tuple(filter(None, map(str.strip, inputs.pop('inputFile', ())))),
        inputs=inputs,
        input_path=given.get('input'),
        command=given.get('command'),
        each=given.get('each'),
        limit=given.get('limit'),
        out=given.get('out'),
        storage=given.get('storage', JobArguments.storage),
        is_verbose=given.get('verbose', False),
        is_fresh=given.get('fresh', False),
        is_on_apify=given.get('on_apify', False),
        env_names=tuple(given.get('env', ())),
        includes=tuple(given.get('include', ())),
        head_start=args.head_start,
    )


def _options_for(annotation: Any) -> dict[str, Any]:
    if get_origin(annotation) is UnionType:
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    kind = get_origin(annotation) or annotation
    if kind is bool:
        return {'action': argparse.BooleanOptionalAction}
    if kind is Literal:
        return {'choices': get_args(annotation)}
    if kind is list:
        return _several('TEXT')
    if kind is dict or hasattr(kind, 'model_fields'):
        return {'type': _json_object, 'metavar': 'JSON'}
    parse: Callable[[str], object] = kind if kind in (int, float) else str
    return {'type': parse, 'metavar': 'TEXT' if parse is str else 'N'}


def _json_object(text: str) -> dict[str, Any]:
    try:
        return parse_input(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
