"""Keeping the passwords in cameras' addresses out of messages and file names.

An address is refused wherever a camera is not expected, and every error's text is cleaned as well.
"""

import re

# `Path` leaves one slash of a URL's two, and on Windows turns it round.
_CAMERA = re.compile(r"rtsp[a-z]?:[/\\]|(?:^|=)gst:", re.IGNORECASE)
_URL = re.compile(r"\b([a-z][a-z0-9+]+):[/\\]{1,2}((?:.*@)?\S*?)(?=['\")]*[:,.]?(?:\s|$))", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"(pwd?|pass[a-z]*|token)=(?:\"[^\"]*\"|'[^']*'|\S+)", re.IGNORECASE)
_LOGIN = re.compile(r"[^/\\]*:.*@")
_HOST = re.compile(r"(?:\[[0-9a-f:.]+\]|[^/\\?#&;:]*)(?::[0-9]{1,5}(?![^/\\?#&;]))?", re.IGNORECASE)


def holds_camera(value: object) -> bool:
    """Whether an option's value has the address of a network camera, or a pipeline, anywhere in it."""
    return bool(_CAMERA.search(str(value)))


def host_only(url: str) -> str:
    """A URL's scheme, host and port. Cameras also take passwords in the path and the query."""
    scheme, _, rest = url.partition("://")
    if re.search(r"[/\\?].*=.*@", rest):  # that @ may end the login, or be in a password in the path
        return f"{scheme}://…"
    host = _HOST.match(rest.rpartition("@")[2])
    return f"{scheme}://{host[0] if host else ''}"


def without_passwords(text: str) -> str:
    """The text with only the host of any camera's URL or any URL with a login, and no `password=` value."""

    def shown(url: re.Match[str]) -> str:
        secret = holds_camera(url[0]) or _LOGIN.match(url[2])
        return host_only(f"{url[1]}://{url[2]}") if secret else url[0]

    return _SECRET_VALUE.sub(r"\1=…", _URL.sub(shown, text))
