"""Text for people to read."""


class Text(str):
    """Text that shows as itself at a prompt or in a notebook, not as a quoted string."""

    __repr__ = str.__str__
