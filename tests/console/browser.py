"""The machine's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE) as browser,
    ):
        yield browser


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def finished(page):
    expect(page.locator(".page-head .status")).to_have_text("succeeded")
    expect(page.locator(".is-result")).to_have_count(1)
