"""Measure how often the leak verdict is right: on recorded crawlers, and on generated traces beside a simple rule."""

import argparse
import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from memory_traces import SHAPES, short_runs, single_run

from spawn_workers.memory.leaks import Curve, Point, Verdict, assess_job, thin

THRESHOLD_MB_PER_1K = 50
FALSE_SHARE_MAX, FOUND_SHARE_MIN = 0.01, 0.95
RECORDINGS = Path(__file__).parents[1] / 'tests/memory/crawler_curves.jsonl'
RUN_PAGES = (250, 500, 750, 1000, 1500, 2000, 3000)
POINTS_KEPT = 48  # Of a run's curve, by a job.
CRAWLERS = {
    'cheerio': 'Crawlee for JavaScript, Cheerio',
    'playwright': 'Crawlee for JavaScript, Playwright',
    'parsel': 'Crawlee for Python, Parsel',
    'scrapy': 'Scrapy',
}


class Trace(NamedTuple):
    """The curves of one worker, and the growth that was put into them."""

    kind: str
    shape: str
    growth_mb_per_1k: float
    curves: Sequence[Curve]

    @property
    def leaks(self) -> bool:
        return self.growth_mb_per_1k >= THRESHOLD_MB_PER_1K


def traces(seed: int, count: int) -> Iterator[Trace]:
    """Yield equal numbers of each kind and shape. Half grow by 0 to 10 MB per 1,000 items, half by 75 to 1,500."""
    for index in range(count):
        rng = random.Random(f'{seed}/{index}')
        kind, make = (('one run', single_run), ('short runs', short_runs))[index // 2 % 2]
        shape = SHAPES[index // 4 % len(SHAPES)]
        growth = 75 * 20 ** (rng.random() ** 2) if index % 2 else rng.choice([0, rng.uniform(0, 10)])
        yield Trace(kind, shape, growth, make(rng, shape, growth))


def very_short(seed: int, count: int) -> Counter[tuple[bool, str]]:
    """Count verdicts, by whether the trace leaks, for jobs whose runs can end before their warm-up does."""
    verdicts: Counter[tuple[bool, str]] = Counter()
    for index in range(count):
        rng = random.Random(f'{seed}/very short/{index}')
        growth = 75 * 20 ** (rng.random() ** 2) if index % 2 else 0
        curves = short_runs(rng, SHAPES[index // 2 % len(SHAPES)], growth, (500, 1500))
        verdicts[bool(growth), assess_job(curves, [], THRESHOLD_MB_PER_1K).verdict] += 1
    return verdicts


def two_sample_rule(curves: Sequence[Curve]) -> bool:
    """Whether, in most curves that are long enough, the last sample grew too fast from the one two before it."""
    votes = [
        (curve[-1].mb - curve[-3].mb) * 1000 >= THRESHOLD_MB_PER_1K * (curve[-1].items - curve[-3].items)
        for curve in curves
        if len(curve) > 2
    ]
    return sum(votes) > len(votes) / 2


def alarms_live(curves: Sequence[Curve]) -> bool:
    """Whether any of up to 30 assessments of the growing curves gives `leak`."""
    samples = max(map(len, curves))
    return any(
        assess_job([], [curve[:seen] for curve in curves], THRESHOLD_MB_PER_1K).verdict == 'leak'
        for seen in range(samples, 1, -(samples // 30 + 1))
    )


def measure(seed: int, count: int) -> dict[str, Counter[str]]:
    """Tally the results for each kind of trace, each shape, and `all`."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for trace in traces(seed, count):
        finding = assess_job(trace.curves, [], THRESHOLD_MB_PER_1K)
        rule = two_sample_rule(trace.curves)
        if trace.leaks:
            close = abs((finding.growth_mb_per_1k or 0) / trace.growth_mb_per_1k - 1) <= 0.1
            results = {'leaking': True, 'found': finding.verdict == 'leak', 'rule found': rule, 'within 10%': close}
        else:
            results = {'healthy': True, 'false leak': finding.verdict == 'leak', 'rule false': rule}
            results |= {'false live': alarms_live(trace.curves), 'stable': finding.verdict == 'stable'}
        for group in (trace.kind, trace.shape, 'all'):
            tallies[group].update(name for name, holds in results.items() if holds)
    return tallies


def recorded_table() -> str:
    """Tabulate the verdict of a job that had ended after so many pages of each recording."""
    rows = [['Crawler', 'Leak', *(f'{pages:,}' for pages in RUN_PAGES), 'Growth'], ['---'] * (len(RUN_PAGES) + 3)]
    recordings = [json.loads(line) for line in RECORDINGS.read_text().splitlines()]
    for recording in sorted(recordings, key=lambda each: (list(CRAWLERS).index(each['crawler']), each['leakMbPer1k'])):
        curve = [Point(*sample) for sample in recording['samples']]
        findings = [
            assess_job([thin([point for point in curve if point.items <= pages], POINTS_KEPT)], [], THRESHOLD_MB_PER_1K)
            for pages in RUN_PAGES
            if pages <= round(curve[-1].items, -2)
        ]
        verdicts = [finding.verdict for finding in findings] + [''] * (len(RUN_PAGES) - len(findings))
        growth = '' if findings[-1].growth_mb_per_1k is None else f'{findings[-1].growth_mb_per_1k:.0f}'
        rows.append([CRAWLERS[recording['crawler']], str(recording['leakMbPer1k'] or 'none'), *verdicts, growth])
    return '\n'.join(f'| {" | ".join(row)} |' for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seed', type=int, default=1000)
    parser.add_argument('--traces', type=int, default=4800)
    args = parser.parse_args()
    print(recorded_table(), end='\n\n', flush=True)
    tallies = measure(args.seed, args.traces)

    columns = dict.fromkeys(('false leak', 'rule false', 'false live', 'stable'), 'healthy')
    columns |= dict.fromkeys(('found', 'rule found', 'within 10%'), 'leaking')
    print(f'{"":12}{"traces":>8}', *(f'{column:>11}' for column in columns))
    for group in ('one run', 'short runs', *SHAPES, 'all'):
        stats = tallies[group]
        shares = (f'{stats[column] / max(stats[among], 1):>11.1%}' for column, among in columns.items())
        print(f'{group:12}{stats["healthy"] + stats["leaking"]:>8}', *shares)
    verdicts, each = very_short(args.seed, args.traces), args.traces // 2
    for leaks, name in ((False, 'healthy'), (True, 'leaking')):
        shares = (f'{verdicts[leaks, verdict] / each:.1%} {verdict}' for verdict in get_args(Verdict))
        print(f'Runs of 500 to 1,500 items, {name}:', ', '.join(shares))
    total = tallies['all']
    if total['false leak'] > FALSE_SHARE_MAX * total['healthy'] or total['found'] < FOUND_SHARE_MIN * total['leaking']:
        sys.exit(f'Missed the target: at most {FALSE_SHARE_MAX:.0%} false, at least {FOUND_SHARE_MIN:.0%} found.')


if __name__ == '__main__':
    main()
