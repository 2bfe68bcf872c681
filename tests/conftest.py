"""The fixtures that all tests share, and the choice of database. docs/testing.md describes them."""

import gc
import os
from contextlib import ExitStack

import pytest
from pytest_timeout import get_env_settings

pytest.register_assert_rewrite("tests.support")

from app.scripted.client import scripted_model  # noqa: E402
from tests.support.forked import ForkedService  # noqa: E402
from tests.support.postgres import Postgres, find_programs  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402

AWAY_FROM_THE_STORE = {
    *("agent", "client", "commands", "console", "gateway", "outbound", "permissions", "protocol", "sandbox"),
    *("scripted", "worker", "test_cli.py", "test_demo.py", "test_examples.py"),
}
"""Tests of code that never meets the database, or only by way of routes that other tests try on both."""

LOG_STARTS = pytest.StashKey[dict]()
"""For each service of a test, where in its log the test began."""


def pytest_addoption(parser):
    parser.addoption(
        "--database",
        choices=["sqlite", "postgres"],
        default="sqlite",
        help="postgres runs only the tests that use a database, on a throwaway server",
    )


def pytest_ignore_collect(collection_path, config):
    if config.getoption("database") == "postgres" and collection_path.parent == config.rootpath / "tests":
        return collection_path.name in AWAY_FROM_THE_STORE or None
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives for good, and is large enough to make each collection of garbage slow."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        fixtures = set(getattr(item, "fixturenames", ()))
        if config.getoption("database") == "postgres":
            return bool(fixtures & {"new_database", "postgres"})
        return "postgres" not in fixtures

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if shared := getattr(item, "funcargs", {}).get("service"):
        item.stash.setdefault(LOG_STARTS, {})[shared] = shared.log_file.stat().st_size
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown":
        for running, start in item.stash.get(LOG_STARTS, {}).items():
            log = running.log_file.read_bytes()[start:][-20_000:].decode(errors="replace")
            report.sections.append((f"log of the service at {running.url}", log))
    return _fail_skip_in_ci(report)


@pytest.hookimpl(trylast=True)
def pytest_exception_interact(node):
    """pytest-timeout stops its timer at a failure, after which a teardown could hang for ever."""
    if isinstance(node, pytest.Item) and not node.config.getoption("usepdb"):
        node.config.hook.pytest_timeout_set_timer(item=node, settings=get_env_settings(node.config))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def model():
    with scripted_model() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    """This process's server. A test that names it runs only with --database postgres, and must leave it running."""
    if not find_programs():
        pytest.skip("Postgres is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def new_database(request):
    """Makes an empty database and returns its URL, which is None on SQLite."""
    if request.config.getoption("database") == "postgres":
        return request.getfixturevalue("postgres").new_database
    return lambda: None


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture(scope="session")
def service(model, new_database):
    """Shared between tests, so never stop it, and expect other tests' runs in it."""
    with ForkedService(model, database_url=new_database(), private_hosts="127.0.0.1") as shared:
        yield shared.start()


@pytest.fixture
def start_service(request, model, new_database):
    """Starts a service of the test's own. Each has its own database unless `database_url` is given."""
    with ExitStack() as stack:

        def start(**settings):
            if "database_url" not in settings:
                settings["database_url"] = new_database()
            own = stack.enter_context(ForkedService(model, **settings))
            request.node.stash.setdefault(LOG_STARTS, {})[own] = 0
            return own.start()

        yield start


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running
