"""A package, so that no dependency's stray `tests` can hide this folder."""
