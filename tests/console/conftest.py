"""One console on the real servers, with a worker, a bridge and the WeCom sandbox, and a browser to look at it."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.console.serving import running_console


@pytest.fixture(scope="session")
async def console(stack, tmp_path_factory):
    async with running_console(stack, tmp_path_factory.mktemp("console")) as console:
        yield console


@pytest.fixture
def workspace(console):
    """The name of a workspace that no other test uses. It has no WeCom: `default` has."""
    return console.new_workspace()


@pytest.fixture
async def client(console, workspace):
    """Signed in to `workspace` with every right. Its paths begin at the workspace, and it sends the CSRF token."""
    async with console.client(workspace) as client:
        yield client


@pytest.fixture(scope="session")
async def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("the console's browser tests need Chromium, and there is no `chromium` on the PATH")
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield browser
        await browser.close()


@pytest.fixture
async def new_page(browser):
    """Opens a page with cookies of its own. A script's error, or a breach of the security policy, fails the test."""
    contexts, errors = [], []

    async def open_page(url, **options):
        contexts.append(await browser.new_context(**{"locale": "en-US", **options}))
        page = await contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        await page.goto(url)
        return page

    yield open_page
    for context in contexts:
        await context.close()
    assert not errors


@pytest.fixture
async def page(console, workspace, new_page):
    """In English, signed in to `workspace` with every right, at its overview."""
    return await new_page(await console.link(workspace))
