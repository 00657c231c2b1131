"""Saving is all or nothing, and a file that is not a whole model gets a clear error."""

import json
import os
import pickle
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import probcost as pc
from tests.gp.io.saved.samples import NEW

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gp"


def rewritten(path, change):
    """Apply a change to the members of an archive, with the document parsed."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(document := json.loads(members["model.json"]), members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def gp():
    return pc.load(SAVED / "v1" / "exact-gaussian.gp")


@pytest.mark.parametrize("error", [OSError("disk full"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_earlier_file_and_no_litter(gp, path, error, monkeypatch):
    def fail(*arguments, **options):
        raise error

    path.write_bytes(b"earlier")
    monkeypatch.setattr("probcost.gp.io.archive.write_array", fail)
    with pytest.raises(type(error)):
        gp.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_the_path_is_treated_as_open_would(gp, tmp_path):
    plain, saved, link = tmp_path / "plain", tmp_path / ("x" * 250), tmp_path / "link"
    plain.touch()
    gp.save(str(saved))
    assert saved.stat().st_mode == plain.stat().st_mode
    content = saved.read_bytes()
    saved.write_bytes(b"")
    saved.chmod(0o600)
    link.symlink_to(saved)
    gp.save(link)
    assert (link.is_symlink(), saved.stat().st_mode & 0o777) == (True, 0o600)
    assert saved.read_bytes() == content
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        gp.save(tmp_path / "absent" / "model")
    with pytest.raises(OSError, match="not a file"):
        gp.save(tmp_path)
    with pytest.raises(FileNotFoundError):
        pc.load(tmp_path / "absent")
    assert {*tmp_path.iterdir()} == {plain, saved, link}


def test_damage_is_either_reported_or_harmless(gp, path):
    gp.save(path)
    whole, expected, reported = path.read_bytes(), gp.predict(NEW), 0
    for end in (0, 2, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match="damaged"):
            pc.load(path)
    for place in (places := range(0, len(whole), 17)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            found = pc.load(path).predict(NEW)
        except ValueError as error:
            reported += 1
            assert "damaged" in str(error)  # noqa: PT017
        else:
            assert_array_equal(found, expected)
    assert reported > len(places) / 2


def test_foreign_and_newer_files(gp, path):
    np.savez(archive := BytesIO(), x=np.ones(3))
    for content in (pickle.dumps(gp), archive.getvalue(), b"x,y\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a model"):
            pc.load(path)
    gp.save(path)
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        pc.load(rewritten(path, lambda document, _: document.update(version=99, fits=None)))


def as_npy(array):
    np.save(file := BytesIO(), array)
    return file.getvalue()


EDITS = {
    "a pickled array": lambda _, files: files.update({"1.npy": as_npy(np.array([{}]))}),
    "a short array": lambda d, files: files.update(
        {d["fits"][0]["rows"]["noise"]["npy"]: as_npy(np.ones(2))}
    ),
    "a module as a tag": lambda d, _: d["settings"].update(noise={"this": "s"}),
    "a function of pandas": lambda d, _: d["settings"].update(noise={"pandas": ["isna", 1]}),
    "a module as the class": lambda d, _: d.update(estimator="this.s"),
    "no fit": lambda d, _: d["fits"].clear(),
    "wrong batches": lambda d, _: d["fits"][0]["choices"].update(batches=[3]),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_description_that_is_not_of_a_model_is_refused(edit, gp, path):
    gp.save(path)
    with pytest.raises(ValueError, match="damaged"):
        pc.load(rewritten(path, edit))
    assert "this" not in sys.modules
