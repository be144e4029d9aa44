"""A report as one self-contained page, and its tables as CSV."""

import re
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.extras import needs_extra
from firmware_bridge.files.csv_output import write_table
from spanwatch.campaign.record import Campaign
from spanwatch.history.history import History
from spanwatch.history.period import ALWAYS, Period
from spanwatch.history.report import site_report
from spanwatch.history.sections.trends import readings_csv
from spanwatch.pages.report import write_report
from trainer.core.report import Table

_OPTIONAL_TABLES = {
    "modes": "Frequency (Hz),",
    **dict.fromkeys(
        ("strength", "fatigue-life", "extreme-events", "rainflow-matrix", "not-checked"), "Member,"
    ),
    "member-assumptions": "Key,",
    "largest-events": "Time,Channel,",
}
"""Those that not every report has, each with the start of its header."""


def prepare_outputs(page: Path | None, tables: Path | None) -> None:
    """Raises before a long replay whatever `write_campaign` would raise after it."""
    if page:
        with needs_extra("report"):
            import jinja2  # noqa: F401
            import matplotlib  # noqa: F401
        if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
            raise SpanwatchError(f'{page}: the report is a web page, so name a file that ends in ".html".')
        page.parent.mkdir(parents=True, exist_ok=True)
    if tables:
        tables.mkdir(parents=True, exist_ok=True)


def write_campaign(
    campaign: Campaign, page: Path | str | None = None, tables: Path | str | None = None
) -> None:
    """Writes a campaign's report.

    Args:
        campaign: The result of `replay_campaign` or `assess_campaigns`.
        page: The HTML file to write, if any.
        tables: A folder that gets a CSV file for each table of the page, if any.
    """
    paths = (Path(each) if each else None for each in (page, tables))
    write_history_report(campaign.history, campaign.site.name, ALWAYS, *paths, recordings=campaign.files)


def report_history(
    file: Path | str,
    page: Path | str | None = None,
    tables: Path | str | None = None,
    *,
    site: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> None:
    """Writes one site's report from a history.

    Args:
        file: The history, as `watch` or `replay --history` keeps it.
        page: The HTML file to write, if any.
        tables: A folder that gets a CSV file for each table of the page, if any.
        site: Its name. Not needed if the history has only one.
        start: Where the report begins. A time with no zone is in UTC.
        end: Where it ends. That moment is itself left out.
    """
    start_s, end_s = (
        each.replace(tzinfo=each.tzinfo or timezone.utc).timestamp() if each else open_s
        for each, open_s in zip((start, end), ALWAYS, strict=True)
    )
    paths = (Path(each) if each else None for each in (page, tables))
    with History(Path(file), create=False) as history:
        names = history.sites(removed_too=True)
        if site is None and len(names) != 1:
            raise SpanwatchError(f"name a site, with --site. {file} has: {', '.join(names) or 'no site'}")
        write_history_report(history, site or names[0], Period(start_s, end_s), *paths)


def write_history_report(
    history: History,
    site: str,
    period: Period,
    page: Path | None = None,
    tables: Path | None = None,
    *,
    recordings: Iterable[Path] = (),
) -> None:
    """No table is written over one of the `recordings`."""
    prepare_outputs(page, tables)
    with history.reading(site) as records:
        report = site_report(records, period)
    if page:
        write_report(report, page)
    if not tables:
        return
    recordings = {path.resolve() for path in recordings}
    named = {
        re.sub(r"\W+", "-", each.title.lower()): each for each in report.panels if isinstance(each, Table)
    }
    for name in (*named, "readings"):
        if (path := (tables / f"{name}.csv").resolve()) in recordings:
            raise SpanwatchError(f"{path} is one of the recordings. Give the tables a folder of their own.")
    for name, header in _OPTIONAL_TABLES.items():
        if (path := tables / f"{name}.csv").is_file() and path.read_bytes().startswith(header.encode()):
            path.unlink()  # It may be another site's.
    for name, table in named.items():
        write_table(tables / f"{name}.csv", table.columns, table.rows)
    with history.reading(site) as records, (tables / "readings.csv").open("wb") as file:
        file.writelines(readings_csv(records, period))
