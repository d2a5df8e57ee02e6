"""What is read from the logs of Crawlee, Scrapy and plain scripts."""

import pytest

from spawn_workers.ranges.runs import logs

URL = 'https://shop.test/7'
CRAWLEE_JS = f"""\
2026-03-01T10:00:00.100Z ACTOR: Starting container.
2026-03-01T10:00:02.000Z INFO  CheerioCrawler: Starting the crawler.
2026-03-01T10:00:03.000Z WARN  CheerioCrawler: Reclaiming failed request back to the list or queue. socket hang up
2026-03-01T10:00:03.001Z  {{"id":"aB3","url":"https://shop.test/2","retryCount":1}}
2026-03-01T10:00:04.000Z ERROR CheerioCrawler: Request failed and reached maximum retries. Error: Request blocked - received 403 status code.
2026-03-01T10:00:04.001Z     at CheerioCrawler._throwOnBlockedRequest (/app/basic-crawler.js:710:19) {{"id":"x9","url":"{URL}","method":"GET"}}
2026-03-01T10:00:12.000Z INFO  CheerioCrawler: Crawled 11/40 pages, 1 failed requests, desired concurrency 3.
""".splitlines()  # noqa: E501
CRAWLEE_PYTHON = f"""\
[ParselCrawler] INFO  Crawled 0/40 pages, 0 failed requests, desired concurrency 10.
[ParselCrawler] ERROR Request to {URL} failed and reached maximum retries
      Traceback (most recent call last):
        File "/app/crawlee/crawlers/_basic/_basic_crawler.py", line 1400, in run_task
          await self._run_request_handler(context=context)
      crawlee.errors.HttpClientStatusCodeError: Client error status code returned (status code: 404).
[ParselCrawler] INFO  Final request statistics:
┌───────────────────┬────┐
│ requests_finished │ 39 │
│ requests_failed   │ 1  │
└───────────────────┴────┘
""".splitlines()
SCRAPY = f"""\
2026-03-01 10:00:01 [scrapy.core.engine] INFO: Spider opened
2026-03-01 10:00:02 [scrapy.core.engine] DEBUG: Crawled (200) <GET https://shop.test/error-pages> (referer: None)
2026-03-01 10:00:02 [scrapy.spidermiddlewares.httperror] INFO: Ignoring response <404 {URL}>: HTTP status code is not handled or not allowed
2026-03-01 10:00:03 [scrapy.extensions.logstats] INFO: Crawled 9 pages (at 9 pages/min), scraped 8 items (at 8 items/min)
""".splitlines()  # noqa: E501
SCRIPT = f"""\
fetching https://shop.test/6
could not read {URL}: connection refused
fetching https://shop.test/8
""".splitlines()
TRACEBACK = """\
fetching https://shop.test/6
Traceback (most recent call last):
  File "scrape.py", line 9, in <module>
    print(page['price'])
KeyError: 'price'
cleaning up
""".splitlines()


@pytest.mark.parametrize(
    ('lines', 'told'),
    [
        (CRAWLEE_JS, 'Request blocked - received 403 status code.'),
        (CRAWLEE_PYTHON, 'HttpClientStatusCodeError: Client error status code returned (status code: 404).'),
        (SCRAPY, 'Ignoring response <404 …>'),
        (SCRIPT, 'connection refused'),
    ],
)
def test_a_logged_error_names_its_page_and_gives_a_reason_without_the_address(lines, told):
    errors = [message for message in logs.messages(lines) if message.is_logged_error]
    [reason] = [message.reason for message in errors if URL in message.names(plain=False)]
    assert told in reason
    assert 'shop.test' not in reason
    assert {name.rstrip(':') for message in errors for name in message.names(plain=False)} <= {
        URL,
        'https://shop.test/2',
    }


def test_crawlees_counts_are_no_logged_errors():
    lines = [CRAWLEE_JS[-1], 'INFO  CheerioCrawler: Finished! Total 40 requests: 38 succeeded, 2 failed.']
    assert [message.is_logged_error for message in logs.messages(lines)] == [False, False]


def test_a_plain_item_is_found_in_a_logged_error():
    [message] = logs.messages(['ERROR No results for "red running shoes".'])
    assert 'red running shoes' in message.names(plain=True)


@pytest.mark.parametrize(
    ('lines', 'cause'),
    [
        (TRACEBACK, "KeyError: 'price'"),
        (
            ['TypeError: page.goto is not a function', '    at main (/app/main.js:4:9)', 'Node.js v22.1.0'],
            'TypeError: page.goto is not a function',
        ),
        (['fetching', 'sh: 1: chromium: not found'], 'sh: 1: chromium: not found'),
        ([], None),
    ],
)
def test_a_death_is_explained_by_its_exception_or_else_its_last_line(lines, cause):
    assert logs.explain(lines) == cause


def test_progress_is_read_from_crawlee_alone():
    count = logs.crawlee_count(CRAWLEE_JS)
    assert (count.pages, count.total, count.failed, count.is_final) == (12, 40, 1, False)
    assert (count.items(40), count.items(10)) == (12, 3)
    final = logs.crawlee_count(
        [*CRAWLEE_JS, 'INFO  CheerioCrawler: Finished! Total 40 requests: 38 succeeded, 2 failed.']
    )
    assert (final.pages, final.failed, final.is_final) == (40, 2, True)
    assert logs.known_pages(CRAWLEE_PYTHON) == 40
    assert logs.final_count(CRAWLEE_PYTHON) == logs.Count(40, 40, 1, is_final=True)
    assert logs.crawlee_count([*SCRAPY, *SCRIPT]) is None


@pytest.mark.parametrize(
    'line',
    [
        'INFO  CheerioCrawler: Crawler reached the maxRequestsPerCrawl limit of 100 requests and will shut down soon.',
        '[ParselCrawler] INFO  The crawler has reached its limit of 10 requests per crawl.',
        '[scrapy.core.engine] INFO: Closing spider (closespider_pagecount)',
    ],
)
def test_a_page_limit_is_told_from_the_limit_of_retries(line):
    others = [*CRAWLEE_JS, *CRAWLEE_PYTHON, *SCRAPY, 'We reached the rate limit of 60 requests']
    assert not logs.mentions_limit(others)
    assert logs.mentions_limit([line, *others])


def test_crawlees_tables_do_not_push_the_cause_out_of_the_last_lines():
    assert 'status code: 404' in logs.last_lines(CRAWLEE_PYTHON + CRAWLEE_PYTHON[-4:] * 5)[-1]


@pytest.mark.parametrize(
    ('url', 'parents'),
    [
        ('https://shop.test/p/4?page=2:', ['https://shop.test/p/4', 'https://shop.test/p']),
        ('https://shop.test/item?id=4&page=2', ['https://shop.test/item?id=4', 'https://shop.test/item']),
        ('https://shop.test/robots.txt', []),
        ('https://shop.test/?page=2', []),
        ('https://shop.test', []),
    ],
)
def test_a_further_page_leads_back_to_its_item_but_not_to_the_home_page(url, parents):
    assert logs.parents_of(url) == parents
