"""Turning the bytes of a file that a person saved into text."""

from pathlib import Path

from edge.errors import InputError

MAX_FILE_BYTES = 2_000_000_000  # thirty hours of the wordiest subtitles at 30 cues a second
NOT_TEXT = "not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8"


def refuse_huge(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, f"larger than {MAX_FILE_BYTES:,} bytes: split it")


def encoding_of(path: Path, data: bytes) -> str:
    """The encoding in which Excel or Notepad saved a file. Decoding by it keeps a UTF-8 byte-order mark."""
    import charset_normalizer

    # A few accented names are too little to judge a language by: left to its statistics, the library reads
    # "Peña" as Chinese and a UTF-8 minus sign as Windows-1252. With a sample of one character, it takes the
    # first of these encodings that decodes the whole file.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(path, NOT_TEXT)
    return match.encoding
