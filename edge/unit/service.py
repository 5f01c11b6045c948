"""Installs and removes the files of systemd/, fitted to this Python and to one unit.toml."""

import os
import re
import site
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError, TreeScoutError
from edge.files.atomic import written_whole
from edge.inference.model_folder import BUNDLED_NAMES
from edge.unit.config import unit_config
from edge.unit.paths import DRIVE, LOGS

USER, DRIVE_LABEL = "treescout", "TREESCOUT"
SURVEY, OFFLOAD, MOUNT = "treescout.service", "treescout-offload.service", "run-treescout-drive.mount"
RULES, USERS, FOLDERS = "90-treescout.rules", "treescout.sysusers", "treescout.tmpfiles"
DESTINATIONS = {
    SURVEY: Path("etc/systemd/system", SURVEY),
    OFFLOAD: Path("etc/systemd/system", OFFLOAD),
    MOUNT: Path("etc/systemd/system", MOUNT),
    RULES: Path("etc/udev/rules.d", RULES),
    USERS: Path("etc/sysusers.d/treescout.conf"),
    FOLDERS: Path("etc/tmpfiles.d/treescout.conf"),
}
THIS_SYSTEM = Path("/")
ENABLED = Path("etc/systemd/system/multi-user.target.wants", SURVEY)
_PACKAGES = Path(__file__).resolve().parents[2]
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # from the service, by its sandbox


@dataclass(frozen=True)
class ServiceNeeds:
    """What a unit.toml asks of the system, by the paths that the service will see."""

    config: Path
    read: list[Path]
    """The files and folders that it only reads."""
    logs: Path
    written: list[Path]
    """The folders that it writes to, outside the service's own."""
    argus: bool
    """Whether it has a Jetson's CSI camera."""


def install(config_path: Path, example: str | None, label: str, root: Path) -> list[Path]:
    """Returns the files that it wrote. Under another `root`, that system finishes the job when it boots."""
    _check_allowed(root)
    if not re.fullmatch(r"[A-Z0-9_-]{1,11}", label):
        raise TreeScoutError("--drive-label: FAT takes up to 11 letters, digits, _ and -")
    if site.USER_SITE and Path(__file__).is_relative_to(site.USER_SITE):
        raise TreeScoutError(
            "the service's user cannot run a `pip install --user`: use a virtual environment"
        )
    root, config_path = root.resolve(), Path(os.path.normpath(config_path.absolute()))
    stored = config_path if config_path.is_relative_to(root) else _under(root, config_path)
    written = [_write_example(stored, example)] if example else []
    if not stored.exists():
        raise InputError(stored, "does not exist: begin one with --example drone or --example van")
    unit = read_needs(stored, root)
    new = [folder for folder in unit.written if not _under(root, folder).exists()]
    for name, text in fitted_files(unit, label, new).items():
        written.append(_write(root / DESTINATIONS[name], text, 0o644))
    (root / ENABLED).parent.mkdir(exist_ok=True)
    (root / ENABLED).unlink(missing_ok=True)
    (root / ENABLED).symlink_to(THIS_SYSTEM / DESTINATIONS[SURVEY])
    if root.samefile(THIS_SYSTEM):
        activate(unit)
    return written


def activate(unit: ServiceNeeds) -> None:
    """Makes the running system create the service's user and folders, and read the new files."""
    _run("systemd-sysusers", str(THIS_SYSTEM / DESTINATIONS[USERS]))
    _run("systemd-tmpfiles", "--create", str(THIS_SYSTEM / DESTINATIONS[FOLDERS]))
    _reload()
    for folder in unit.written:
        if folder.owner() != USER and not folder.stat().st_mode & 0o002:
            raise InputError(folder, f"the service cannot write to it: chown it to {USER}")


def remove(root: Path) -> list[Path]:
    """Returns the files that it removed. Logs, unit.toml and the user who owns them stay."""
    _check_allowed(root)
    present = [root / path for path in (ENABLED, *DESTINATIONS.values()) if os.path.lexists(root / path)]
    running = bool(present) and root.samefile(THIS_SYSTEM)
    if running:
        _run("systemctl", "stop", SURVEY, OFFLOAD)
    for path in present:
        path.unlink()
    if running:
        _reload()
    return present


def _check_allowed(root: Path) -> None:
    if sys.platform != "linux":
        raise TreeScoutError("the service needs Linux with systemd")
    if root.samefile(THIS_SYSTEM):
        if not Path("/run/systemd/system").is_dir():
            raise TreeScoutError("systemd is not running here. To fill another system's folders, give --root")
        if os.geteuid():
            raise TreeScoutError("changing the service needs root: run this with sudo")


def _write_example(path: Path, example: str) -> Path:
    text = bundled(f"{example}.toml")
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(path, "already exists, and was left as it is: leave out --example to use it")
    return _write(path, text, 0o640)


def _write(path: Path, text: str, mode: int) -> Path:
    with written_whole(path) as partial:
        partial.write_text(text, "utf-8")
        partial.chmod(mode)
    return path


def _under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _reload() -> None:
    _run("systemctl", "daemon-reload")
    _run("udevadm", "control", "--reload")


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise TreeScoutError(f"{' '.join(command)} failed: {' '.join(done.stderr.split())}")


def bundled(name: str) -> str:
    """A file of systemd/, from the installed package or from a checkout."""
    installed = _PACKAGES / "treescout-systemd"
    return ((installed if installed.is_dir() else _PACKAGES / "systemd") / name).read_text("utf-8")


def read_needs(config_path: Path, root: Path) -> ServiceNeeds:
    """Reads a unit.toml. Both paths are absolute, and `config_path` is under `root`."""

    def as_service_sees(path: Path) -> Path:
        path = Path(os.path.normpath(LOGS / path))  # from the service's working folder
        return "/" / path.relative_to(root) if path.is_relative_to(root) else path

    config = unit_config(config_path)
    cameras, model = config.cameras.values(), config.settings.model
    read = [config_path, config.settings.terrain, *(camera.settings.camera for camera in cameras)]
    read += [Path(camera.source.target) for camera in cameras if camera.source.kind == "watch"]
    read += [Path(model)] if model and model not in BUNDLED_NAMES else []
    folders = dict.fromkeys(map(as_service_sees, filter(None, (config.log.parent, config.keep_frames))))
    if any(len(folder.parts) == 1 or folder.is_relative_to("/etc") for folder in folders):
        raise InputError(config_path, f"log and keep_frames need a folder for data, such as {LOGS}")
    return ServiceNeeds(
        config=as_service_sees(config_path),
        read=[as_service_sees(path) for path in read if path],
        logs=as_service_sees(config.log.parent),
        written=[folder for folder in folders if not folder.is_relative_to(LOGS)],
        argus=any("nvarguscamerasrc" in camera.source.target for camera in cameras),
    )


def fitted_files(unit: ServiceNeeds, label: str, new_folders: Iterable[Path]) -> dict[str, str]:
    """The text of each file to install, by its name in systemd/."""
    files = {name: bundled(name) for name in DESTINATIONS}
    files[SURVEY] = _with_command(
        files[SURVEY], f"run --config {_quoted(unit.config)}", unit.read, unit.written
    )
    if unit.argus:
        reason = "# A Jetson's CSI cameras are reached through /tmp/argus_socket."
        files[SURVEY] = files[SURVEY].replace("PrivateTmp=yes", f"{reason}\nPrivateTmp=no")
    copying = f"offload {_quoted(unit.logs)} --to {DRIVE}"
    files[OFFLOAD] = _with_command(
        files[OFFLOAD], copying, [], [unit.logs] if unit.logs in unit.written else []
    )
    for name in (MOUNT, RULES):
        files[name] = files[name].replace(DRIVE_LABEL, label)
    files[FOLDERS] += f"# It can hold passwords.\nz {_quoted(unit.config)} 0640 - {USER}\n"
    files[FOLDERS] += "".join(f"d {_quoted(folder)} 0750 {USER} {USER}\n" for folder in new_folders)
    return files


def _with_command(unit: str, arguments: str, read: list[Path], written: list[Path]) -> str:
    """A systemd unit with this command, and with openings in its sandbox for the paths that it needs."""
    lines = [f"ExecStart={_quoted(Path(sys.executable))} -I -m treescout {arguments}"]
    needed = dict.fromkeys([Path(sys.prefix), Path(sys.base_prefix), _PACKAGES, *read])
    for path in filter(_is_hidden, needed):
        if not any(path.is_relative_to(other) for other in [*needed.keys() - {path}, *written]):
            lines.append(f"BindReadOnlyPaths=-{_quoted(path)}")
    lines += [f"{'BindPaths' if _is_hidden(path) else 'ReadWritePaths'}={_quoted(path)}" for path in written]
    mounts = "".join(f"RequiresMountsFor={_quoted(path)}\n" for path in written)
    unit = unit.replace("\n[Service]", f"{mounts}\n[Service]")
    return re.sub(r"(?m)^ExecStart=.*$", lambda _: "\n".join(lines), unit)


def _is_hidden(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _HIDDEN)


def _quoted(path: Path) -> str:
    """systemd's settings each have their own rules for escapes, so a path that needs one is refused."""
    text = str(path)
    if not text.isprintable() or re.search(r"""["'\\$%:*?\[]""", text):
        raise InputError(repr(text), "systemd would misread this path: use one without \" ' \\ $ % : * ? [")
    return f'"{text}"' if " " in text else text
