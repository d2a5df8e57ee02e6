import csv
import io
import json
import random

import openpyxl
import pytest

PARTS = [*'ab1/?&=#,;|\'"*()[]@+\\é中😀', '%20', ',,', 'हि']


def delimited(rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


def table(urls):
    return [['Target', 'name'], *([url, 'Lee, "Ann"; Jr'] for url in urls)]


def xlsx(urls):
    book = openpyxl.Workbook()
    for row in table(urls):
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


FORMATS = {
    'text': '\n'.join,
    'one column': lambda urls: delimited([[url] for url in urls], ','),
    'CSV': lambda urls: delimited(table(urls), ','),
    'semicolons': lambda urls: delimited(table(urls), ';'),
    'TSV': lambda urls: delimited(table(urls), '\t'),
    'JSON': json.dumps,
    'Actor input': lambda urls: json.dumps({'startUrls': [{'url': url} for url in urls]}, indent=2),
    'JSON Lines': lambda urls: '\n'.join(json.dumps({'link': url}, ensure_ascii=False) for url in urls),
    'xlsx': xlsx,
}


@pytest.mark.parametrize('write', FORMATS.values(), ids=FORMATS)
def test_urls_arrive_unchanged(read, write):
    for seed in range(40):
        draw = random.Random(seed)
        urls = [f'https://bücher.test/{"".join(draw.choices(PARTS, k=draw.randrange(20)))}' for _ in range(8)]
        assert [row['url'] for row in read(write(urls))] == urls, f'seed {seed}'
