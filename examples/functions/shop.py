"""Crawls a shop. Its listings give only links, and each product page gives a row."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import httpx
from parsel import Selector

if TYPE_CHECKING:
    from spawn_workers import Context


def client() -> Iterator[httpx.Client]:
    """The setup: a client that keeps its connections and cookies from item to item."""
    with httpx.Client(headers={'User-Agent': 'shop-crawler/1.0'}, timeout=30, follow_redirects=True) as made:
        yield made


def scrape(url: str, context: Context) -> dict[str, Any] | None:
    response = context.resource.get(url).raise_for_status()  # The job reads the status: a 404 is not retried.
    context.redirected_to(response.url)  # A product that is linked by two addresses gives one row.
    page = Selector(response.text)
    if context.user_data.get('kind') == 'product':
        return {'url': response.url, **read_product(page, context)}
    follow_listing(page, context)
    return None


def follow_listing(page: Selector, context: Context) -> None:
    """The job resolves relative links, and drops those that it has seen."""
    context.follow(page.css('a.category::attr(href), a[rel=next]::attr(href)').getall(), user_data={'kind': 'listing'})
    context.follow(page.css('a.product::attr(href)').getall(), user_data={'kind': 'product'})


def read_product(page: Selector, context: Context) -> dict[str, Any]:
    if page.css('.delisted'):
        context.fail('delisted')
    # A field that is missing raises, so a change of layout fails the item and names this line.
    return {
        'sku': page.css('[itemprop=sku]').attrib['content'],
        'name': page.css('h1')[0].xpath('normalize-space()').get(),
        'price': Decimal(page.css('[itemprop=price]').attrib['content']),
    }
