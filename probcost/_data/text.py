"""Text in a table: when it is numbers or dates, and when it makes doubtful labels."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Literal

from .._util.warnings import warn_accuracy

_FEW_LABELS = 8  # so few distinct values are labels, however seldom they repeat
_ADVICE = (
    "If it holds numbers or dates, convert it, as with pd.to_numeric or pd.to_datetime. "
    "Otherwise drop it, or make it a category to keep it as labels."
)


def _parse_date(text: str) -> datetime.datetime:
    """ISO 8601, in which a year or a month stands for its first day."""
    text = text.strip()
    if re.fullmatch(r"\d{4}(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    return datetime.datetime.fromisoformat(text)


_PARSERS: dict[str, Callable[[str], Any]] = {"numbers": float, "dates": _parse_date}


def parse(text: Hashable, kind: str) -> Any:
    """The number or date that a text spells, or None if it spells none."""
    try:
        return _PARSERS[kind](text.decode() if isinstance(text, bytes) else str(text))
    except (KeyError, ValueError):
        return None


def kind_behind(texts: list[Hashable], where: str) -> Literal["numbers", "dates", "labels"]:
    """What a column of text holds, with a warning if it is neither readable nor good as labels.

    ISO dates are dates. Numbers are numbers only if they seldom repeat, since ids look like them.
    """
    distinct = list(dict.fromkeys(texts))
    seldom_repeats = len(distinct) > max(len(texts) / 2, _FEW_LABELS)
    not_numbers = [text for text in distinct if parse(text, "numbers") is None]
    if not not_numbers:
        return "numbers" if seldom_repeats else "labels"
    not_dates = [text for text in distinct if parse(text, "dates") is None]
    if not not_dates:
        return "dates"
    is_mostly_dates = len(not_dates) < min(len(distinct) / 2, len(not_numbers))
    if seldom_repeats or is_mostly_dates:
        warn_accuracy(
            f"In {where}, {min(not_numbers, not_dates, key=len)[0]!r} cannot be read as a number "
            f"or an ISO date, so the column is taken for {len(distinct):,} unordered labels in "
            f"{len(texts):,} rows, which tell little about new rows. {_ADVICE}"
        )
    return "labels"


def warn_of_new_figures(known: Sequence[Hashable], new: Hashable, where: str) -> None:
    """Warn of a new label in a column that seems to hold numbers or dates, such as "3 Jan 2024".

    Such text repeated enough to serve as labels in the fit. But a new value lies between or beyond
    the known ones, and a label does not. Serial ids, such as "308" or "shop 12", have no order.
    """
    figures = [text for text in known if isinstance(text, str) and re.search(r"\d", text)]
    if len(figures) <= max(len(known) / 2, _FEW_LABELS):
        return
    stem, *other_stems = {text.rstrip("0123456789") for text in figures}
    if other_stems or (stem and not stem[0].isalpha()):
        warn_accuracy(
            f"The text in {where} is taken for unordered labels, so nothing is known about the "
            f"new value {new!r}. {_ADVICE}"
        )


def warn_of_lookalikes(known: Collection[Hashable], new: Collection[Hashable], where: str) -> None:
    """Warn if a new label differs from another only by case or spaces."""
    first_spellings = {_plain(label): label for label in known}
    for label in new:
        if (other := first_spellings.setdefault(_plain(label), label)) != label:
            warn_accuracy(
                f"The labels {label!r} and {other!r} in {where} differ only by case or spaces, "
                "and are taken for different labels. If they are the same, spell them alike, as "
                "with .str.strip().str.lower(); if not, rename one."
            )
            return


def _plain(label: Hashable) -> Hashable:
    """A label without case, spaces, invisible marks, or variant encodings of one letter."""
    if not isinstance(label, str):
        return label
    letters = unicodedata.normalize("NFKC", label).casefold()
    return "".join(c for c in letters if c.isprintable() and not c.isspace())
