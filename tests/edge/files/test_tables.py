import pytest

from edge.files.tables import read_table, stream_table
from edge.files.toml import parse_toml, read_toml_text

WESTERN = ["Björk", "Müller", "café", "Peña", "Ösp", "Ærø", "São João", "10 °C", "Å", "Chêne pédonculé"]
NAMES = [
    *[(name, encoding) for name in WESTERN for encoding in ("cp1252", "utf-8", "utf-8-sig", "utf-16")],
    *[(name, encoding) for name in ("Łódź", "松", "\N{MINUS SIGN}8.25°") for encoding in ("utf-8", "utf-16")],
]


@pytest.mark.parametrize(("name", "encoding"), NAMES)
def test_a_short_file_keeps_its_accents(tmp_path, name, encoding):
    path, wanted = tmp_path / "a.csv", {"name": ("name",)}
    path.write_bytes(f'"name";lat;lon\r\n{name};52,1;1,1\r\n'.encode(encoding))
    assert read_table(path, wanted)[0].texts("name") == [name]
    assert next(stream_table(path, wanted)).texts("name") == [name]
    path.write_bytes(f'name = "{name}"\r\n'.encode(encoding))
    assert parse_toml(path, read_toml_text(path)) == {"name": name}


def test_one_accent_far_down_a_long_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(("name,lat,lon\n" + "Oak,52.1,1.1\n" * 5000 + "Björk,52.1,1.1\n").encode("cp1252"))
    names = [name for table in stream_table(path, {"name": ("name",)}) for name in table.texts("name")]
    assert names == ["Oak"] * 5000 + ["Björk"]


@pytest.mark.parametrize("ruled", ["```", "---,---,---", "=========="])
def test_a_ruled_line_is_no_row(tmp_path, ruled):
    path, wanted = tmp_path / "a.csv", {"name": ("name",)}
    path.write_text(f"name,lat,lon\n{ruled}\nOak,52.1,1.1\n{ruled}\n")
    assert read_table(path, wanted)[0].texts("name") == ["Oak"]
    assert next(stream_table(path, wanted)).texts("name") == ["Oak"]
