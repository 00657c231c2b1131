"""The file: a ZIP archive of one JSON document and of the arrays that it refers to."""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
from numpy.lib.format import read_array, write_array

FORMAT, VERSION = "probcost model", 2

_DOCUMENT = "model.json"
# What broken archives and descriptions raise. RuntimeError is zipfile's for flags that it lacks.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


class LoadError(ValueError):
    """A file cannot be loaded, for a reason that the message gives in full."""


def write(path: str | os.PathLike[str], description: dict) -> None:
    """Write JSON values and NumPy arrays, all or nothing."""
    arrays: dict[str, np.ndarray] = {}

    def refer(array: np.ndarray) -> dict:
        arrays[name := f"{len(arrays)}.npy"] = array
        return {"npy": name}

    document = {"format": FORMAT, "version": VERSION, **description}
    text = json.dumps(document, default=refer, indent=1, allow_nan=False)
    with (
        _replacing(path) as file,
        zipfile.ZipFile(file, "w") as archive,  # floats hardly compress, and slowly
    ):
        with archive.open(_DOCUMENT, "w", force_zip64=True) as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[dict]:
    """A file's description. If the block cannot make sense of it, the file counts as damaged."""
    content, name = Path(path).read_bytes(), repr(os.fspath(path))
    if content and not b"PK\x03\x04".startswith(content[:4]):
        raise LoadError(f"{name} is not a model that probcost saved, or is damaged.")
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            description = _read(archive, name)
        yield description
    except LoadError:
        raise
    except _DAMAGE as error:
        raise LoadError(
            f"{name} is damaged or incomplete ({type(error).__name__}: {error})."
        ) from error


def _read(archive: zipfile.ZipFile, name: str) -> dict:
    def resolve(entry: dict) -> Any:
        if entry.keys() != {"npy"}:
            return entry
        # The whole member is read first, so that its checksum is tested before it is parsed.
        return read_array(BytesIO(archive.read(entry["npy"])), allow_pickle=False)

    text = archive.read(_DOCUMENT) if _DOCUMENT in archive.namelist() else "{}"
    header = json.loads(text)
    if header.get("format") != FORMAT:
        raise LoadError(f"{name} is not a model that probcost saved, or is damaged.")
    if header["version"] > VERSION:
        raise LoadError(
            f"{name} is in format version {header['version']}, which is newer than this probcost "
            f"reads ({VERSION}). Upgrade probcost."
        )
    return json.loads(text, object_hook=resolve)


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place of any old one only once it is whole and on disk."""
    target = Path(path).resolve()  # write through a link, as `open` would
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {os.fspath(path)!r}: it exists, and is not a file.")
    draft = target.with_name(f".probcost-{uuid4().hex}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
