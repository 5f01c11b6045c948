import click
import pytest
from click.testing import CliRunner

import treescout
from edge.addresses import without_passwords
from edge.errors import TreeScoutError
from edge.unit.config import CAMERA_KEYS, UNIT_KEYS
from treescout.cli import main

URL = "rtsp://admin:hunter2@127.0.0.1:1/main"
FORMS = [
    URL,
    "RTSPS://admin:my hunter2/#'@x@127.0.0.1:1",
    "rtsp://127.0.0.1:1/user=admin&password=hunter2&channel=1",
    "rtsp://127.0.0.1:1/admin/hunter2",
    "rtsp://admin:hunter2/main",
    "http://admin:hunter2@127.0.0.1:1/video.mjpg",
    "http://127.0.0.1:1/video.cgi?user=admin&pwd=hunter2",
    "gst:rtspsrc location=rtsp://127.0.0.1:1 user-pw=hunter2 ! decodebin",
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not [path for path in tmp_path.rglob("*") if "hunter2" in path.name]


def refusal(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code
    assert "hunter2" not in result.output
    return result.output


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"{URL}: no answer", "rtsp://127.0.0.1:1: no answer"),
        (f"extra argument ({URL})", "extra argument (rtsp://127.0.0.1:1)"),
        ("'/etc/rtsp:/admin:a b@[::1]:554/x' is no number", "'/etc/rtsp://[::1]:554' is no number"),
        ("rtsp:\\admin:hunter2@camera\\main", "rtsp://camera"),
        ("a live camera is rtsp://…, /dev/video0", None),
        ("'https://panoramax.fr/api/search?limit=5': HTTP 500", None),
        ("C:\\flights\\a@b.jpg and watch:/photos/a@b", None),
    ],
)
def test_only_what_may_be_secret_is_taken_out(text, shown):
    assert without_passwords(text) == (shown or text)


@pytest.mark.parametrize("address", FORMS)
def test_no_form_of_address_is_repeated(address):
    for command in (["track"], ["detect"], ["batch", "--log", "a.db"], ["locate"], ["trees"], []):
        refusal(*command, address)
    for option in ("--config", "--fov", "--provider", "--camera"):
        refusal("run", "flight.mp4", option, address)
    refusal("check", "/dev/video0", address)
    with pytest.raises(TreeScoutError) as raised:
        treescout.run("flight.mp4", camera=address)
    assert "hunter2" not in str(raised.value)


def test_no_command_or_option_takes_an_address_for_a_file():
    for name in main.commands.keys() - {"run", "check"}:
        assert "only `treescout run`" in refusal(name, f"--log={URL}")
    for name in ("run", "check"):
        for option in main.commands[name].params:
            if isinstance(option, click.Option) and not option.is_flag:
                refusal(name, "/dev/video0", option.opts[0], URL)


@pytest.mark.parametrize("table", ["", "[status]", "[cameras.left]"])
def test_an_address_under_the_wrong_key_is_named_by_that_key(tmp_path, table):
    for key in (UNIT_KEYS | CAMERA_KEYS | {"url"}) - {"source", "cameras"}:
        (tmp_path / "unit.toml").write_text(f'source = "/dev/video0"\n{table}\n{key} = "{URL}"')
        for command in ("check", "run", "status"):
            assert f"{key}: a camera's address belongs" in refusal(command, "--config", "unit.toml")
