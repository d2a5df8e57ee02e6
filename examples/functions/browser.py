"""Scrapes pages that JavaScript renders, with one browser for each worker."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from playwright.sync_api import Browser, Error, Page, Response, sync_playwright

if TYPE_CHECKING:
    from spawn_workers import Context


class StatusError(Exception):
    """The job reads the `response`: it does not retry a 404, and pauses the host after a 429."""

    def __init__(self, response: Response) -> None:
        super().__init__(f'status {response.status}')
        self.response = response


def chromium(params: dict[str, Any]) -> Iterator[Browser]:
    """The setup. Without `executable_path`, Playwright starts the Chromium that it has installed."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=params.get('executable_path'))
        yield browser
        browser.close()


def scrape(url: str, context: Context) -> dict[str, Any]:
    with context.resource.new_context() as session:  # No cookies or storage pass from item to item.
        session.set_default_timeout(15_000)
        page = session.new_page()
        visit(page, url)
        # A locator waits until the page's script has made its element.
        return {'name': page.locator('h1').inner_text(), 'price': page.locator('.price').inner_text()}


def visit(page: Page, url: str) -> None:
    """Open a page, and raise for an error status, which `goto` does not."""
    seen: list[Response] = []
    page.on('response', lambda response: seen.append(response))  # noqa: PLW0108 - Playwright takes no built-in method
    try:
        response = page.goto(url, wait_until='domcontentloaded')
    except Error as error:
        if 'ERR_HTTP_RESPONSE_CODE_FAILURE' not in error.message or not seen:
            raise
        response = seen[-1]  # An error page without a body: Chromium refuses it, and does not name its status.
    if response and response.status >= 400:
        raise StatusError(response)
