"""Every benchmark: `python benchmarks/run.py`, or some of them: `python benchmarks/run.py strategies scale`."""

import logging
import runpy
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / 'tests'))  # The simulated platform and the loopback site.

BENCHMARKS = (
    'strategies',
    'scale',
    'crawl',
    'matching',
    'real_job',
    'pool',
    'races',
    'ways',
    'tuning',
    'leak_sites',
    'leaks',
    'throttled',
)

if __name__ == '__main__':
    logging.disable()
    names, sys.argv[1:] = sys.argv[1:] or BENCHMARKS, []
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f'No benchmark {", ".join(unknown)}. Choose from: {", ".join(BENCHMARKS)}.')
    for name in names:
        print(f'\n## {name}\n', flush=True)
        runpy.run_module(name, run_name='__main__', alter_sys=True)
