"""Text for people to read."""

from html import escape


class Text(str):
    """Text that shows as itself at a prompt or in a notebook, not as a quoted string."""

    __repr__ = str.__str__

    def _repr_html_(self) -> str:
        return as_html(self)


def as_html(*lines: str) -> str:
    """Lines for a notebook. Their columns stay aligned, and nothing in them is read as markup."""
    text = "\n".join(filter(None, lines))
    return f'<pre style="white-space: pre-wrap">{escape(text)}</pre>'
