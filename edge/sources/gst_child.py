"""A child process that plays the GStreamer pipeline written to its standard input, until that closes.

gst-launch takes a pipeline only as arguments, where every user of the machine could read its passwords.
This file is run as a script, and may import only the standard library.
"""

import json
import select
import signal
import sys
from ctypes import CDLL, POINTER, Structure, byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p

LIBRARY = "libgstreamer-1.0.so.0"
FAULT = "Pipeline fault: "
"""The prefix of this script's error message, which tells it from what plugins print to standard error."""
NULL, PLAYING = 1, 4  # GstStates
END_OR_ERROR = 0b11  # GstMessageTypes
POLL_NS = 100_000_000
STOP_S = 5  # a Jetson's camera takes a second or two to stop


class _GError(Structure):
    _fields_ = (("domain", c_uint32), ("code", c_int), ("message", c_char_p))


def play(words: list[str]) -> bytes | None:
    """Plays the pipeline to its end. Returns the error message, if an error ended it."""
    try:
        gst = CDLL(LIBRARY)
    except OSError:
        return b"GStreamer is not installed: it needs gstreamer1.0-plugins-base and gstreamer1.0-plugins-good"
    for name in ("parse_launchv", "element_get_bus", "bus_timed_pop_filtered", "message_get_structure"):
        getattr(gst, f"gst_{name}").restype = c_void_p
    gst.gst_init(None, None)
    error = POINTER(_GError)()
    arguments = (c_char_p * (len(words) + 1))(*(word.encode() for word in words))
    pipeline = c_void_p(gst.gst_parse_launchv(arguments, byref(error)))
    if error:
        return bytes(error.contents.message)
    gst.gst_element_set_state(pipeline, PLAYING)
    try:
        return _wait_for_end(gst, c_void_p(gst.gst_element_get_bus(pipeline)))
    finally:
        # Only this hands the camera back: a Jetson's camera daemon keeps the session of a killed client.
        signal.alarm(STOP_S)  # ends this process if the pipeline hangs, even with the survey gone
        gst.gst_element_set_state(pipeline, NULL)


def _wait_for_end(gst: CDLL, bus: c_void_p) -> bytes | None:
    while not (message := gst.gst_bus_timed_pop_filtered(bus, c_uint64(POLL_NS), END_OR_ERROR)):
        if select.select([sys.stdin], [], [], 0)[0]:  # the survey has closed it, or was killed
            return None
    if not gst.gst_message_get_structure(c_void_p(message)):  # an end-of-stream message has none
        return None
    error, detail = POINTER(_GError)(), c_char_p()
    gst.gst_message_parse_error(c_void_p(message), byref(error), byref(detail))
    return b" ".join([error.contents.message, *(detail.value or b"").splitlines()[1:2]])


if __name__ == "__main__" and (fault := play(json.loads(sys.stdin.readline()))):
    sys.exit(FAULT + fault.decode(errors="replace"))
