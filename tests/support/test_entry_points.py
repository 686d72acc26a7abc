"""npuc's reader of entry points finds what `importlib.metadata` finds."""

import os.path
import zipfile
from importlib.metadata import distributions

import pytest

from npuc.support.plugins.entry_points import EntryPoint, read_entry_points

TEXT = """\
[npuc.passes]
# commented = out:Pass
tight=os.path:join

  spaced  =  os : path.join [extra, other]
[console_scripts]
tool = npuc.tool:main
[npuc.targets]
module = os.path
"""


def standard(prefix):
    entries = (entry for package in distributions() for entry in package.entry_points)
    return sorted((x.group, x.name, x.value) for x in entries if x.group.startswith(prefix))


@pytest.mark.parametrize(
    "info", ["site/lab-1.dist-info", "site/Lab.egg-info", "lab-1.egg/EGG-INFO"]
)
def test_a_package_in_a_folder(info, tmp_path, monkeypatch):
    (folder := tmp_path / info).mkdir(parents=True)
    (folder / "entry_points.txt").write_text(TEXT)
    (folder.parent / "bare-1.dist-info").mkdir()
    (folder.parent / "old-1.egg-info").write_text("Name: old")
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.syspath_prepend(tmp_path / "absent")
    found = read_entry_points("npuc.")
    assert sorted(found) == standard("npuc.")
    own = {entry.name: entry for entry in found if entry.module.startswith("os")}
    loaded = {name: entry.load() for name, entry in own.items()}
    assert loaded == {"tight": os.path.join, "spaced": os.path.join, "module": os.path}


def test_a_package_in_an_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "lab.zip", "w") as archive:
        archive.writestr("lab-1.dist-info/entry_points.txt", TEXT)
    monkeypatch.syspath_prepend(tmp_path / "lab.zip")
    assert EntryPoint("npuc.passes", "tight", "os.path:join") in read_entry_points("npuc.")


def test_every_installed_group():
    assert sorted(read_entry_points("")) == standard("")
