"""The report that `--html` writes: one file that needs nothing else. See docs/report.md."""

from newscap_bench.report.html.page import html_report

__all__ = ["html_report"]
