"""Functions that fetch nothing. Each notes its call, and is slow only while its job is being frozen."""

import os
import time
from pathlib import Path

IS_FREEZING = 'SHOP_IS_FREEZING' in os.environ


def visit(url):
    with Path(os.environ['SHOP_CALLS']).open('a') as calls:
        calls.write(f'{url}\n')
    number = int(url.rpartition('/')[2])
    time.sleep(IS_FREEZING * (0.1 + number % 3 * 0.07))
    return number


def product(url, data):
    visit(url)
    kind = data.get('kind')
    if kind == 'broken' or (kind == 'flaky' and IS_FREEZING):
        raise ValueError('no price')
    if kind == 'gone':
        raise OSError('HTTP Error 404: Not Found')
    filler = {'text': 'x' * 2_000_000} if kind == 'huge' else {}
    return [] if kind == 'empty' else [{'part': part, 'sku': data['sku']} | filler for part in range(3)]


def page(url, data):
    """Page n links to the home page, and to the pages 4n + 1 to 4n + 4. The last is 84, at depth 3."""
    number = visit(url)
    children = range(4 * number + 1, min(4 * number + 5, 85))
    links = [{'url': f'/p/{child}', 'userData': {'parent': number}} for child in children]
    return {'parent': data.get('parent'), '#follow': ['/p/0', *links]}


def offer(url):
    sku = visit(url) // 2 % 25
    return {'sku': sku, 'price': None if sku % 10 == 7 else 9}
