"""Finds the data files that the user names for a function on Apify."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...apify_api.builds import SOURCE_BYTES_MAX, source_file
from ...errors import JobError
from ...job_folder import jobs_path
from ...wording.setting_names import setting
from ...wording.text import short_path
from ..actor_folder.key_scan import lines_with_keys
from ..arguments import JobArguments

LARGEST_SHOWN = 3


def find_data_files(arguments: JobArguments, reference: str) -> dict[str, Path]:
    """Return the files by their names in the function's folder on Apify.

    That folder is both the working directory and the root of the imports, which here may differ. A file below both gets
    both names, since the function may open it from either.
    """
    cwd, files, named = arguments.cwd, dict[str, Path](), set[Path]()
    roots, jobs = [*_import_root(reference, cwd), _normalised(cwd)], _normalised(jobs_path(cwd / arguments.storage))
    for given in arguments.includes:
        named.add(path := _normalised(cwd / given))
        if not (found := list(_files_in(path, jobs))):
            raise JobError(f'{setting("include")} "{given}" is not a file, or a folder with files, in {cwd}.')
        if not (own_roots := [root for root in roots if path.is_relative_to(root)]):
            raise JobError(
                f'{setting("include")} "{given}" is outside {cwd}, so it cannot be uploaded beside the function. '
                'Copy it to this folder.'
            )
        files |= {file.relative_to(root).as_posix(): file for root in own_roots for file in found}
    _check_sizes({name: path.stat().st_size for name, path in files.items()})
    for path in sorted(set(files.values())):
        _check_for_keys(path, cwd, is_named=path in named)
    return files


def check_upload_size(files: dict[str, bytes]) -> None:
    _check_sizes({name: len(source_file(name, content)['content'].encode()) for name, content in files.items()})


def _check_sizes(sizes: dict[str, int]) -> None:
    if (total := sum(sizes.values())) >= SOURCE_BYTES_MAX:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:LARGEST_SHOWN]
        raise JobError(
            f'The upload would have {total:,} bytes, and Apify takes less than 3 MiB. The largest files are '
            f'{", ".join(f"{name} ({sizes[name]:,})" for name in largest)}. Take them out of {setting("include")} and '
            f'download them in a {setting("setup")}, or deploy with `make-actor` and `apify push`.'
        )


def _check_for_keys(path: Path, cwd: Path, *, is_named: bool) -> None:
    """Refuse a `.env`, and a file with a key unless the user named that very file. Uploads are not encrypted."""
    name, fix = short_path(path, cwd), f'Export the secrets, and name them in {setting("env")}.'
    if path.name.startswith('.env'):
        raise JobError(f'{setting("include")} would store {name} on Apify unencrypted. {fix}')
    if not is_named and b'\0' not in (content := path.read_bytes()):
        for line in lines_with_keys(name, content.decode(errors='replace')):
            raise JobError(
                f'Line {line} of {name} seems to hold a key or a password, which would be stored on Apify unencrypted. '
                f'{fix} If it holds none, name the file itself in {setting("include")} too.'
            )


def _import_root(reference: str, cwd: Path) -> Iterator[Path]:
    if (source := reference.rpartition(':')[0]).endswith('.py'):
        folders = _normalised(cwd / os.path.expanduser(source)).parents  # noqa: PTH111 - as `named_function` does
        yield next(folder for folder in folders if not (folder / '__init__.py').exists())


def _files_in(path: Path, jobs: Path) -> Iterator[Path]:
    """Yield a file, or a folder's files without caches, hidden ones, and the folders of jobs."""
    if path.is_file():
        yield path
    elif path.is_dir() and path != jobs:
        for each in sorted(path.iterdir()):
            if not each.name.startswith('.') and each.name != '__pycache__':
                yield from _files_in(each, jobs)


def _normalised(path: Path) -> Path:
    """Return the path without `..`. A symbolic link keeps its own name, by which the function opens it."""
    return Path(os.path.normpath(path))
