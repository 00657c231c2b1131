"""Progress bars."""

from typing import Any, Literal, TypeAlias

Progress: TypeAlias = bool | Literal["auto"]

_QUIET_SECONDS = 2.0  # work that ends sooner shows no bar


def progress_bar(progress: Progress, description: str, **options: Any) -> Any:
    """A tqdm bar. With "auto" it shows in terminals and notebooks, once the work proves long."""
    from tqdm.auto import tqdm

    if progress == "auto":
        return tqdm(desc=description, delay=_QUIET_SECONDS, disable=None, leave=False, **options)
    return tqdm(desc=description, disable=not progress, **options)
