import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from edge.errors import TreeScoutError
from edge.unit import service
from edge.unit.config import unit_config
from treescout.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
SYSTEMD = Path(__file__).parents[3] / "systemd"
UNITS = ("treescout.service", "treescout-offload.service", "run-treescout-drive.mount")
AWAY = """
log = "/srv/tree logs/survey.db"
keep_frames = "/home/pilot/frames"
camera = "../../home/pilot/camera.toml"
telemetry = "gpsd://127.0.0.1"
source = "gst:nvarguscamerasrc ! nvvidconv"
"""


def invoke(verb, root, *options):
    return CliRunner().invoke(main, ["service", verb, "--root", str(root), *options])


def configured(root, text):
    (root / "etc/treescout").mkdir(parents=True)
    (root / "etc/treescout/unit.toml").write_text(text)
    return root


def settings(root, unit, key):
    return re.findall(rf"(?m)^{key}=(.*)$", (root / "etc/systemd/system" / unit).read_text())


def analyze(program, *arguments):
    done = subprocess.run([program("systemd-analyze"), *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


@pytest.mark.parametrize("kind", ["bundled", "example", "away"])
def test_systemd_accepts_the_units_and_finds_them_hardened(tmp_path, program, kind):
    if kind == "example":
        assert invoke("install", tmp_path, "--example", "van").exit_code == 0
    elif kind == "away":
        assert invoke("install", configured(tmp_path, AWAY)).exit_code == 0
    folder = SYSTEMD if kind == "bundled" else tmp_path / "etc/systemd/system"
    analyze(program, "verify", "--recursive-errors=no", *(folder / unit for unit in UNITS))
    analyze(program, "security", "--offline=yes", "--threshold=25", folder / UNITS[0])
    analyze(program, "security", "--offline=yes", "--threshold=10", folder / UNITS[1])


@pytest.mark.parametrize("example", ["drone", "van"])
def test_an_example_is_installed_private_with_commands_that_parse(tmp_path, example):
    assert invoke("install", tmp_path, "--example", example).exit_code == 0
    config = tmp_path / "etc/treescout/unit.toml"
    assert unit_config(config).status.loopback
    assert config.stat().st_mode & 0o777 == 0o640
    enabled = tmp_path / "etc/systemd/system/multi-user.target.wants/treescout.service"
    assert enabled.readlink() == Path("/etc/systemd/system/treescout.service")
    for unit, verb in zip(UNITS, ("run", "offload"), strict=False):
        words = shlex.split(*settings(tmp_path, unit, "ExecStart"))
        assert words[:5] == [sys.executable, "-I", "-m", "treescout", verb]
        assert not any(str(tmp_path) in word or word == "--remove" for word in words)


def test_the_sandbox_opens_for_what_the_configuration_names(tmp_path):
    assert invoke("install", configured(tmp_path, AWAY), "--drive-label", "oak-7").exit_code == 0
    survey, offload, mount = UNITS
    assert settings(tmp_path, survey, "ReadWritePaths") == ['"/srv/tree logs"']
    assert settings(tmp_path, survey, "BindPaths") == ["/home/pilot/frames"]
    assert "-/home/pilot/camera.toml" in settings(tmp_path, survey, "BindReadOnlyPaths")
    assert settings(tmp_path, survey, "PrivateTmp") == ["no"]
    assert '"/srv/tree logs"' in settings(tmp_path, offload, "ReadWritePaths")
    assert settings(tmp_path, offload, "BindPaths") == []
    assert settings(tmp_path, mount, "What") == ["/dev/disk/by-label/OAK-7"]
    assert '=="OAK-7"' in (tmp_path / "etc/udev/rules.d/90-treescout.rules").read_text()


def test_systemd_reads_the_user_and_folders(tmp_path, program):
    """Only root can give files away, so others get as far as the parsing."""
    assert invoke("install", configured(tmp_path, AWAY)).exit_code == 0
    dry = ["--dry-run"] * bool(os.geteuid())
    made = subprocess.run([program("systemd-sysusers"), f"--root={tmp_path}", *dry], capture_output=True)
    assert made.returncode == 0
    assert all(f"'{name}'".encode() in made.stderr for name in ("treescout", "video", "dialout"))
    if not dry:
        subprocess.run([program("systemd-tmpfiles"), f"--root={tmp_path}", "--create"], check=True)
        owner = (tmp_path / "var/lib/treescout").stat()
        assert (tmp_path / "srv/tree logs").stat().st_uid == owner.st_uid != 0
        assert (tmp_path / "etc/treescout/unit.toml").stat().st_gid == owner.st_gid


def test_installing_again_and_removing_keep_the_configuration(tmp_path):
    config = configured(tmp_path, AWAY) / "etc/treescout/unit.toml"
    refused = invoke("install", tmp_path, "--example", "van")
    assert (refused.exit_code, "left as it is" in refused.output) == (1, True)
    assert [invoke(verb, tmp_path).exit_code for verb in ("install", "install", "remove", "remove")] == [
        0
    ] * 4
    assert [path for path in tmp_path.rglob("*") if path.is_symlink() or path.is_file()] == [config]
    assert config.read_text() == AWAY


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (None, [], "begin one with --example"),
        ("source = ", [], "not valid TOML"),
        (AWAY.replace("/srv/tree logs/", ""), [], "need a folder for data"),
        (AWAY.replace("tree logs", "a\\nUser=root"), [], "would misread"),
        (AWAY.replace("tree logs", "%h"), [], "would misread"),
        (AWAY, ["--drive-label", 'a"b'], "--drive-label"),
    ],
)
def test_bad_input_installs_nothing(tmp_path, text, options, cause):
    result = invoke("install", configured(tmp_path, text) if text else tmp_path, *options)
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert cause in result.output
    assert not (tmp_path / "etc/systemd").exists()


def test_a_running_system_is_told_and_a_refusal_is_passed_on(tmp_path, monkeypatch):
    """With stand-ins for systemd's programs, and nothing else on the path."""
    for name in ("systemd-sysusers", "systemd-tmpfiles", "systemctl", "udevadm"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$1" >> "{tmp_path}/calls"\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    unit = service.read_needs(SYSTEMD / "van.toml", Path("/"))
    service.activate(unit)
    calls = (tmp_path / "calls").read_text().split()
    assert calls[::2] == ["systemd-sysusers", "systemd-tmpfiles", "systemctl", "udevadm"]
    (tmp_path / "systemctl").write_text("#!/bin/sh\necho no bus >&2; exit 1\n")
    with pytest.raises(TreeScoutError, match="daemon-reload failed: no bus"):
        service.activate(unit)
