"""How often the leak estimate is right on generated traces, beside a rule that compares two samples."""

import argparse
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memory_traces import SHAPES, short_runs, single_run

from spawn_workers.memory.leaks import Curve, assess_job

THRESHOLD_MB_PER_1K = 50
FALSE_SHARE_MAX, FOUND_SHARE_MIN = 0.01, 0.95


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
    """Equal numbers of each kind and shape. Half grow by 0 to 10 MB per 1,000 items, half by 75 to 1,500."""
    for index in range(count):
        rng = random.Random(f'{seed}/{index}')
        kind, make = (('one run', single_run), ('short runs', short_runs))[index // 2 % 2]
        shape = SHAPES[index // 4 % len(SHAPES)]
        growth = 75 * 20 ** (rng.random() ** 2) if index % 2 else rng.choice([0, rng.uniform(0, 10)])
        yield Trace(kind, shape, growth, make(rng, shape, growth))


def very_short(seed: int, count: int) -> Counter[tuple[bool, str]]:
    """Verdicts, by whether the trace leaks, for jobs whose runs can end before their warm-up does."""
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
    """Whether any of up to 30 looks at the growing curves gives `leak`."""
    samples = max(map(len, curves))
    return any(
        assess_job([], [curve[:seen] for curve in curves], THRESHOLD_MB_PER_1K).verdict == 'leak'
        for seen in range(samples, 1, -(samples // 30 + 1))
    )


def measure(seed: int, count: int) -> dict[str, Counter[str]]:
    """Tallies for each kind of trace, each shape, and `all`."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for trace in traces(seed, count):
        finding = assess_job(trace.curves, [], THRESHOLD_MB_PER_1K)
        rule = two_sample_rule(trace.curves)
        if trace.leaks:
            close = abs((finding.growth_mb_per_1k or 0) / trace.growth_mb_per_1k - 1) <= 0.1
            marks = {'leaking': True, 'found': finding.verdict == 'leak', 'rule found': rule, 'within 10%': close}
        else:
            marks = {'healthy': True, 'false leak': finding.verdict == 'leak', 'rule false': rule}
            marks |= {'false live': alarms_live(trace.curves), 'stable': finding.verdict == 'stable'}
        for group in (trace.kind, trace.shape, 'all'):
            tallies[group].update(mark for mark, holds in marks.items() if holds)
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seed', type=int, default=1000)
    parser.add_argument('--traces', type=int, default=4800)
    args = parser.parse_args()
    tallies = measure(args.seed, args.traces)

    columns = dict.fromkeys(('false leak', 'rule false', 'false live', 'stable'), 'healthy')
    columns |= dict.fromkeys(('found', 'rule found', 'within 10%'), 'leaking')
    print(f'{"":12}{"traces":>8}', *(f'{column:>11}' for column in columns))
    for group in ('one run', 'short runs', *SHAPES, 'all'):
        tally = tallies[group]
        shares = (f'{tally[column] / max(tally[among], 1):>11.1%}' for column, among in columns.items())
        print(f'{group:12}{tally["healthy"] + tally["leaking"]:>8}', *shares)
    verdicts, each = very_short(args.seed, args.traces // 4), args.traces // 8
    print(f'Very short runs: {verdicts[False, "leak"] / each:.1%} false, {verdicts[True, "leak"] / each:.1%} found.')
    total = tallies['all']
    if total['false leak'] > FALSE_SHARE_MAX * total['healthy'] or total['found'] < FOUND_SHARE_MIN * total['leaking']:
        sys.exit(f'Missed the target: at most {FALSE_SHARE_MAX:.0%} false, at least {FOUND_SHARE_MIN:.0%} found.')


if __name__ == '__main__':
    main()
