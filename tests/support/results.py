"""Reads what the command line has left behind."""

import csv
import json
import re

from parsel import Selector


def rows_in(path):
    if path.suffix == '.csv':
        with path.open(encoding='utf-8-sig', newline='') as file:
            return list(csv.DictReader(file))
    text = path.read_text()
    return json.loads(text) if path.suffix == '.json' else [json.loads(line) for line in text.splitlines()]


def urls_in(path):
    return sorted(row['url'] for row in rows_in(path))


def items(*words):
    """URLs that nothing fetches. The words tell the tests' workers what to do with them."""
    return [f'http://127.0.0.1/{word}' for word in words]


def visits(folder):
    """The items that the tests' workers have begun in this folder."""
    return (folder / 'visits').read_text().splitlines() if (folder / 'visits').exists() else []


def said(label, output):
    """The text beside a label of the closing summary."""
    return re.search(rf'^  {label} +(.*)', output, re.MULTILINE)[1]


def report_text(folder, css):
    """The text of a part of the reports of all jobs in a folder."""
    pages = [path.read_text() for path in folder.glob('storage/spawn-workers/*/REPORT.html')]
    return ' '.join(' '.join(Selector(''.join(pages) or '<p>').css(css).xpath('string()').getall()).split())


def job_folder(folder):
    return max(folder.glob('*/spawn-workers/*-*'), key=job_order)


def job_order(folder):
    """A folder's name tells only the second in which its job began, and two jobs may share that."""
    return folder.name.rpartition('-')[0], folder.stat().st_mtime_ns
