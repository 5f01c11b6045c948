"""The simple properties of an XMP packet."""

import math
import re

MAX_PACKET_BYTES = 200_000  # a JPEG's is limited to 64 kB; editors pad a TIFF's with history
STRUCTURES = ("CameraOrientationNED",)

# Real packets have undeclared prefixes and broken ends, which an XML parser refuses.
_PROPERTY = re.compile(
    r"""(?<![\w-])([\w-]{1,40}):(\w{1,60})(?:\s*=\s*(?:"([^"<]*)"|'([^'<]*)')|>([^<]+)</)"""
)


def read_xmp(packet: bytes) -> dict[str, str]:
    """Each value as `Name` and as `prefix:Name`; a structure's fields as `Structure.Name`. The first wins."""
    text = packet[:MAX_PACKET_BYTES].decode("utf-8", "replace")
    values: dict[str, str] = {}
    for structure in STRUCTURES:
        if found := re.search(rf":{structure}\b(.{{0,2000}}?)(/>|</[\w-]+:{structure}>)", text, re.DOTALL):
            for _, name, *forms in _PROPERTY.findall(found[1]):
                values[f"{structure}.{name}"] = "".join(forms).strip()
    for prefix, name, *forms in _PROPERTY.findall(text):
        values.setdefault(name, "".join(forms).strip())
        values.setdefault(f"{prefix}:{name}", "".join(forms).strip())
    return values


def xmp_number(values: dict[str, str], *names: str) -> float:
    """The first of these that is a real or a rational, or NaN."""
    for name in names:
        numerator, _, denominator = values.get(name, "").partition("/")
        try:
            value = float(numerator) / float(denominator or 1)
        except (ValueError, ZeroDivisionError):
            continue
        if math.isfinite(value):
            return value
    return math.nan
