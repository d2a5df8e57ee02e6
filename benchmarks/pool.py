"""What the pool itself costs: CPU on work that does nothing, beside peer tools, and memory at a million items."""

import sys
from collections.abc import Callable
from pathlib import Path

from whole_commands import compare, job, measure

ITEMS, COMMANDS, MILLION, PAGES = 300_000, 4000, 1_000_000, 100_000
NOTHING = """
import json, multiprocessing, sys
def scrape(url):
    return {'url': url}
def crawl(url):
    number = int(url.rpartition('/')[2])
    return {'url': url, '#follow': [f'/p/{(10 * number + each) % 100_000}' for each in range(10)]}
if sys.argv[1:] == ['pool']:
    with multiprocessing.Pool(2) as pool, open('out.jsonl', 'w') as out:
        for row in pool.imap_unordered(scrape, open('urls.txt').read().split()):
            out.write(json.dumps(row) + '\\n')
elif sys.argv[1:] == ['lines']:
    for line in sys.stdin:
        print(json.dumps(scrape(line.strip())))
"""
FUNCTION = '--worker', 'nothing.py:scrape'


def files(count: int, hosts: int = 1) -> dict[str, str]:
    urls = (f'https://shop{number * 7919 % hosts}.test/p/{number}' for number in range(count))
    return {'nothing.py': NOTHING, 'urls.txt': '\n'.join(urls)}


def has_lines(count: int) -> Callable[[Path], bool]:
    return lambda path: path.read_bytes().count(b'\n') - count in (0, 1)  # GNU parallel's log has a header.


def main() -> None:
    print('| Work that does nothing | CPU an item | Peer | Ratio |\n|---|--:|--:|--:|')
    lines = job('--command', f'{sys.executable} nothing.py lines')
    *own, peer = compare(
        [job(*FUNCTION), lines, [sys.executable, 'nothing.py', 'pool']], files(ITEMS), has_lines(ITEMS)
    )
    for name, each in zip(('A function', '`--command`'), own, strict=True):
        ours, theirs = 1e6 * each.cpu_secs / ITEMS, 1e6 * peer.cpu_secs / ITEMS
        print(f'| {name} | {ours:.0f} µs | {theirs:.0f} µs | {ours / theirs:.2f} |', flush=True)
    parallel = ['parallel', '--will-cite', '-j2', '--joblog', 'out.jsonl', '-a', 'urls.txt', '/bin/true {}']
    both = compare([job('--each', '/bin/true {}'), parallel], files(COMMANDS), has_lines(COMMANDS))
    ours, theirs = (1e3 * each.cpu_secs / COMMANDS for each in both)
    print(f'| `--each` | {ours:.1f} ms | {theirs:.1f} ms | {ours / theirs:.2f} |', flush=True)

    print("\n| Job | Time | CPU | The job's peak memory |\n|---|--:|--:|--:|")
    rate = '--max-requests-per-minute-per-host', '60', '--concurrency', '50'
    for name, command, given, rows in (
        ('A million items on one host', job(*FUNCTION), files(MILLION), MILLION),
        ('On a million hosts', job(*FUNCTION), files(MILLION, MILLION), MILLION),
        ('The same, with a rate for each host', job(*FUNCTION, *rate), files(MILLION, MILLION), MILLION),
        ('A crawl of 100,000 pages, each linked ten times', job('--worker', 'nothing.py:crawl'), files(1), PAGES),
    ):
        secs, cpu_secs, peak_mb = measure(command, given, has_lines(rows))
        print(f'| {name} | {secs:.0f} s | {cpu_secs:.0f} s | {peak_mb:.0f} MB |', flush=True)


if __name__ == '__main__':
    main()
