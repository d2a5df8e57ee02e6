"""Times each kind of input and output, with a function that does nothing: `python benchmarks/ways.py [ITEMS]`."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from whole_commands import PROGRAM, Figures, measure

from spawn_workers.results.formats.export import read_rows

FEW, MANY = 3, 1_000_000
WORKER = "def scrape(url):\n    return {'length': len(url)}\n"
SCRIPT = """
import sys, spawn_workers
from worker import scrape
urls = open(sys.argv[1]).read().split()
"""
CALLS = {
    'The Python API, with a list': 'assert spawn_workers.run(worker=scrape, urls=urls).summary.rows == len(urls)',
    '`spawn_workers.stream`': 'assert sum(1 for _ in spawn_workers.stream(worker=scrape, urls=urls)) == len(urls)',
}


def url_of(number: int) -> str:
    return f'https://shop{number % 50}.test/products/{number}'


def write_lists(folder: Path, items: int) -> None:
    urls = list(map(url_of, range(items)))
    pages = ''.join(f'<url><loc>{url}</loc></url>\n' for url in urls)
    (folder / 'urls.txt').write_text('\n'.join(urls) + '\n')
    (folder / 'urls.json').write_text(json.dumps([{'url': url} for url in urls]))
    (folder / 'sitemap.xml').write_text(f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{pages}</urlset>')


def sort_lines(path: Path) -> None:
    """Sort from last to first, which changes even a file of three rows that came in order."""
    path.write_bytes(b''.join(sorted(path.read_bytes().splitlines(keepends=True), reverse=True)))


def ways(items: int, folder: Path) -> Iterator[tuple[str, Figures]]:
    """Measure each way once. What a later one needs stays in `folder`, and the other jobs' folders are deleted."""

    def took(*command: object, out: Path | None = None) -> Figures:
        return measure(
            list(map(str, command)), {'worker.py': WORKER}, lambda _: not out or sum(1 for _ in read_rows(out)) == items
        )

    def run(source: str, out: Path, *flags: object) -> Figures:
        return took(PROGRAM, 'run', '--worker', worker, '--urls', folder / source, '--out', out, *flags, out=out)

    write_lists(folder, items)
    (folder / 'worker.py').write_text(WORKER)
    worker, result, storage = f'{folder / "worker.py"}:scrape', folder / 'out.jsonl', folder / 'storage'
    yield 'A text list', run('urls.txt', result, '--storage', storage)
    yield 'A sitemap', run('sitemap.xml', folder / 'sitemap.jsonl')
    yield 'A JSON array', run('urls.json', folder / 'array.jsonl')
    for name, call in CALLS.items():
        yield name, took(sys.executable, '-c', SCRIPT + call, folder / 'urls.txt')
    for suffix in ('.csv', '.parquet', '.jsonl.gz'):
        yield f'`--out` as `{suffix}`', run('urls.txt', folder / f'out{suffix}')
    yield '`--skip-done`, all done', run('urls.txt', result, '--skip-done')
    sort_lines(result)
    yield '`--skip-done`, all done, after the file was sorted', run('urls.txt', result, '--skip-done')
    (summary,) = storage.glob('spawn-workers/*/SUMMARY.json')
    yield '`spawn-workers item`', took(PROGRAM, 'item', summary.parent, url_of(items - 1))
    exported = folder / 'exported.jsonl'
    yield '`spawn-workers export`', took(PROGRAM, 'export', summary.parent, exported, out=exported)


def main() -> None:
    sizes = (FEW, int(sys.argv[1]) if sys.argv[1:] else MANY)
    print('| Way | Items | CPU | Time | Peak memory |\n|---|--:|--:|--:|--:|')
    for items in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, took in ways(items, Path(folder)):
                figures = f'{took.cpu_secs:.1f} s | {took.secs:.1f} s | {took.peak_mb:.0f} MB'
                print(f'| {name} | {items:,} | {figures} |', flush=True)


if __name__ == '__main__':
    main()
