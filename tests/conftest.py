import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session", autouse=True)
def _own_settings_folder(tmp_path_factory):
    """Exports leave their checksums there."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("settings"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and scenes beside the checkout. Users lack it; CI must not."""
    if not SHARED.is_dir():
        lacking(SHARED)
    return SHARED


@pytest.fixture(scope="session")
def torch():
    """For tests of the `train` extra."""
    if os.environ.get("CI"):
        return __import__("torch")
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def program():
    """Gives the path of an installed program, such as a server."""
    folders = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return lambda name: shutil.which(name, path=folders) or lacking(name)


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A Chromium tab. An error in a page's script fails the test."""
    errors = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert errors == []


@pytest.fixture(scope="session")
def flown(tmp_path_factory):
    """The demo's flight: photos, poses and a camera, with the log `whole.db` that they give."""
    import numpy as np

    import treescout
    from treescout.demo.scenes import flight_scene, record

    folder, rng = tmp_path_factory.mktemp("flown"), np.random.default_rng(0)
    record(flight_scene(rng), rng, folder)
    treescout.run(folder / "photos", folder / "whole.db")
    return folder
