"""Where dates, held as days since 1970 in UTC, fall in the day, the week and the year."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .checks import Array

DAYS = {"day": 1.0, "week": 7.0, "year": 365.2425}

_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
_FIRST, _LAST = -719_000, 2_932_000  # days; `datetime` has only the years 1 to 9999


def amount(schema: Any, column: int, value: float, digits: int) -> str:
    """A distance in a table's column. Numbers are in the column's own unit, which has no name."""
    if schema.columns[column].kind not in ("dates", "durations"):
        return f"{value:.{digits}g}"
    units = {"years": DAYS["year"], "days": 1.0, "hours": 1 / 24, "minutes": 1 / 1440}
    unit, days = next(((u, d) for u, d in units.items() if value >= 2 * d), ("seconds", 1 / 86400))
    return f"{value / days:.{digits}g} {unit}"


def zone_name(zone: Any) -> str | None:
    """The IANA name of a time zone. One that has none is a fixed offset, which shifts no season."""
    try:
        return ZoneInfo(str(zone)).key if zone else None
    except (KeyError, ValueError, OSError):
        return None


def on_the_clock(days: Array, zone: str | None) -> Array:
    """The same instants as clocks in that zone show them."""
    if zone is None:
        return days
    clock = ZoneInfo(zone)

    def offsets(instants: Array) -> Array:
        moments = (_EPOCH + x * _DAY for x in np.clip(instants, _FIRST, _LAST).tolist())
        return np.array([(x.astimezone(clock).utcoffset() or 0 * _DAY) / _DAY for x in moments])

    starts, which = np.unique(np.floor(days), return_inverse=True)
    shifts = offsets(starts)[which]
    is_changing = shifts != offsets(starts + 1)[which]
    shifts[is_changing] = offsets(days[is_changing])
    return days + shifts


def through_the_year(days: Array) -> tuple[Array, Array]:
    """The share of its year that has passed at each date, and that share's rate per day.

    Every month counts as a twelfth, so that monthly rows are evenly spaced in every year.
    """
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    firsts = months, months + np.timedelta64(1, "M")
    start, stop = (first.astype("datetime64[D]").astype(float) for first in firsts)
    rates = 1 / (12 * (stop - start))
    return months.astype(int) % 12 / 12 + (days - start) * rates, rates
