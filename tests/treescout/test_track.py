from click.testing import CliRunner

from treescout.cli import main


def test_a_table_is_printed_in_the_standard_form(tmp_path):
    (tmp_path / "a.csv").write_text("Time;Lat;Lon;Yaw\n14.08.2026 09:30;49,5;8,25;\n14.08.2026 09:31;0;0;5\n")
    result = CliRunner().invoke(main, ["track", str(tmp_path / "a.csv")])
    assert result.stdout.splitlines() == [
        "time,latitude,longitude,altitude,height,yaw,pitch,roll,accuracy,image",
        "2026-08-14T09:30:00.000,49.5,8.25,,,,,,,",
    ]
    assert "Left out 1 of 2" in result.stderr


def test_a_missing_file_is_one_line(tmp_path):
    result = CliRunner().invoke(main, ["track", str(tmp_path / "a.srt")])
    assert (result.exit_code, result.stderr) == (1, f"Error: {tmp_path / 'a.srt'}: no such file or folder\n")


def test_a_video_gives_its_subtitles_in_utc(shared):
    for path in (shared / "data/devices/dji_video").glob("DJI*"):
        rows = CliRunner().invoke(main, ["track", str(path)]).stdout.splitlines()
        assert (len(rows), rows[1]) == (
            94,
            "2025-07-23T07:21:39.692+00:00,51.118062,88.083302,864.309,20,,,,,",
        )


def test_photos_are_named(shared):
    result = CliRunner().invoke(main, ["track", str(shared / "data/street/lund-exif-walk/images")])
    assert result.stdout.splitlines()[1].startswith("2014-06-07T10:24:05.656+00:00,55.6981")
    assert result.stdout.splitlines()[1].endswith(",179.2156,,,,01.jpg")
