"""The options of `make bench`, and its table of ratios."""

import pytest

_LINES = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--predictions", help="The file to score. Without it, one is generated.")
    parser.addoption("--references", help="Its references, if they stand in a file of their own.")


@pytest.fixture
def report(request, benchmark):
    """Add a row to the table: our run, and the run that it is compared with."""

    def add(work, ours, target, other=None, ratio=None):
        benchmark.extra_info.update(work=work, peak_mb=ours.megabytes, ratio=ratio)
        cells = [work, _figures(ours), _figures(other), f"{ratio:.1f}x" if ratio else "", target]
        request.config.stash.setdefault(_LINES, []).append(f"| {' | '.join(cells)} |")

    return add


def _figures(run):
    return f"{run.seconds:.2f} s, {run.megabytes:,.0f} MB" if run else ""


def pytest_terminal_summary(terminalreporter, config):
    if _LINES in config.stash:
        terminalreporter.section(config.getoption("predictions") or "synthetic captions")
        header = ["| work | newscap-bench | compared with | ratio | target |", "|---" * 5 + "|"]
        for line in header + config.stash[_LINES]:
            terminalreporter.write_line(line)
