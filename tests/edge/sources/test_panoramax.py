"""Against a server on loopback that answers as Panoramax's API does."""

import base64
import csv
import io
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edge.geometry.camera import read_rig
from edge.inference.predictor import Predictor
from edge.settings import Settings
from edge.sources import panoramax
from edge.sources.card import find_recordings
from edge.sources.recording import open_recording
from edge.telemetry.formats import read_telemetry
from treescout.cli import main

BOX = "2,48,2.01,48.01"


def jpeg(seed):
    """With a position of its own, which the catalogue has corrected."""
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (10.0, 0.0, 0.0), 3: "E", 4: (10.0, 0.0, 0.0)}
    pixels = np.random.default_rng(seed).integers(0, 255, (64, 128, 3), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", exif=exif)
    return content.getvalue()


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        server.asked[url.path] += 1
        server.proxied.add((bool(url.netloc), self.headers["Proxy-Authorization"]))
        trouble = server.troubles[url.path].pop(0) if server.troubles.get(url.path) else None
        if isinstance(trouble, int):
            return self.answer(trouble, b"", {"Retry-After": "0"})
        if isinstance(trouble, tuple):
            return self.answer(trouble[0], b"", trouble[1])
        if url.path == "/api/search":
            return self.answer(200, trouble or json.dumps(self.search(parse_qs(url.query))).encode())
        if url.path.startswith("/api/pictures/"):  # the catalogue sends one on to the picture's own instance
            return self.answer(302, b"", {"Location": f"/store/{url.path.split('/')[3]}.jpg"})
        body = jpeg(list(url.path.encode()))
        if trouble == "cut":
            return self.answer(200, body[:500], {"Content-Length": len(body)})
        return self.answer(200, trouble or body)

    def search(self, query):
        query = {name: values[0] for name, values in query.items()}
        west, south, east, north = map(float, query["bbox"].split(","))
        since, until = query.get("datetime", "../..").split("/")
        items = [
            item
            for item in self.server.items
            if west <= item["bbox"][0] <= east and south <= item["bbox"][1] <= north
            if since <= item["properties"]["datetime"] <= until.replace("..", "9")
        ]
        start = int(query.get("after", 0))
        end, links = start + int(query.get("limit", 10)), [{"rel": "root", "href": "/api"}]
        if self.server.pages and end < len(items):
            links.append(
                {"rel": "next", "href": f"{self.server.url}/search?{urlencode(query | {'after': end})}"}
            )
        return {"type": "FeatureCollection", "features": items[start:end], "links": links}

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def item(url, sequence, n, fov, year, longitude):
    name, place = f"{sequence}{n}", [longitude, 48.001 + n * 5e-5]
    return {
        "type": "Feature",
        "id": name,
        "collection": sequence,
        "bbox": place + place,
        "geometry": {"type": "Point", "coordinates": place},
        "providers": [{"name": f"=author of {sequence}", "roles": ["producer"]}],
        "properties": {
            "datetime": f"{year}-06-01T09:00:{n:02}+00:00",
            "license": "CC-BY-SA-4.0",
            "view:azimuth": 3,
            "pers:interior_orientation": {"field_of_view": fov, "sensor_array_dimensions": [5760, 2880]},
        },
        "links": [
            {"rel": "self", "href": f"{url}/collections/{sequence}/items/{name}"},
            {"rel": "license", "href": f"{url}/licence"},
        ],
        "assets": {size: {"href": f"{url}/pictures/{name}/{size}.jpg"} for size in ("hd", "sd", "thumb")},
    }


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(panoramax, "BACKOFF_S", 0.001)
    monkeypatch.setattr(panoramax, "PAGE", 5)
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.url = url = f"http://127.0.0.1:{server.server_port}/api"
        server.asked, server.troubles, server.pages = Counter(), {}, False
        server.proxied = set()
        server.items = [item(url, "round", n, 360, 2025, 2.002) for n in range(8)]
        server.items += [item(url, "flat", n, 90, 2020, 2.007) for n in range(6)]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(api, tmp_path):
    def fetch(*options, area=("--bbox", BOX)):
        return CliRunner().invoke(
            main, ["panoramax", *area, "--server", api.url, "--out", str(tmp_path / "out"), *options]
        )

    return fetch


def pictures(tmp_path):
    return sorted(path.stem for path in (tmp_path / "out").rglob("*.jpg"))


def credits(tmp_path):
    return list(csv.DictReader((tmp_path / "out/attribution.csv").read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("pages", [False, True], ids=["by quarters", "by next links"])
def test_every_picture_comes_once_with_its_credit(api, fetch, tmp_path, pages):
    api.pages = pages
    assert "14 in" in fetch().stderr
    assert pictures(tmp_path) == sorted(each["id"] for each in api.items)
    assert {count for path, count in api.asked.items() if "store" in path} == {1}
    assert list(credits(tmp_path)[0].values()) == [
        "flat-90/flat0.jpg",
        "'=author of flat",
        "CC-BY-SA-4.0",
        f"{api.url}/licence",
        f"{api.url}/collections/flat/items/flat0",
    ]


def test_run_reads_each_sequence_with_the_catalogues_poses_and_lens(fetch, tmp_path):
    fetch()
    predictor, shots = Predictor("street"), []
    for files in find_recordings(tmp_path / "out").recordings:
        shots.append(next(open_recording(files, Settings()).frames(predictor, {}.get)).posed)
    assert [(s.pose.latitude, s.pose.longitude, s.pose.yaw_deg) for s in shots] == [
        (48.001, 2.007, 3),
        (48.001, 2.002, 3),
    ]
    assert [(s.camera.model, round(s.camera.fx)) for s in shots] == [("pinhole", 64), ("equirectangular", 20)]
    result = CliRunner().invoke(main, ["run", str(tmp_path / "out"), "--log", str(tmp_path / "a.db")])
    assert "14 used" in result.stderr


@pytest.mark.parametrize(
    ("azimuths", "pans", "yaws"),
    [
        ([3, 3, 3], [90, 90, 90], [273, 273, 273]),  # the road ahead is on the picture's right
        ([100, 180, 260], [180, 180, 180], [280, 0, 80]),
        ([100, 100, 100], [100.4, 100.4, 100.4], [100, 100, 100]),
        ([100, 180, 260], [108, 171, 266], [100, 180, 260]),
        ([3, 3, 3], [0, None, 0], [3, 3, 3]),
    ],
)
def test_a_panoramas_own_yaw_turns_it_unless_that_repeats_the_azimuth(
    api, fetch, tmp_path, azimuths, pans, yaws
):
    api.items = api.items[:3] + api.items[-3:]
    for each, azimuth, pan in zip(api.items, azimuths * 2, pans * 2, strict=True):
        each["properties"] |= {"view:azimuth": azimuth, "pers:yaw": pan}
    fetch()
    for folder, expected in ("round-360", yaws), ("flat-90", azimuths):
        table = read_telemetry(tmp_path / "out" / folder / "corrected-poses.csv")
        assert table.track.yaw_deg.tolist() == expected


def test_a_cropped_panorama_keeps_its_horizon(api, fetch, tmp_path):
    for each in api.items:
        each["properties"]["pers:interior_orientation"]["visible_area"] = [1440, 1000, 1440, 440]
    fetch()
    lens = read_rig(tmp_path / "out/round-360/camera.toml").camera()
    assert (lens.fx, lens.cx, lens.cy) == pytest.approx((128 / np.pi, 64, 440 * 128 / 2880))


def test_transient_trouble_is_retried(api, fetch, tmp_path):
    api.troubles = {"/api/search": [503, 429], "/store/flat1.jpg": ["cut", 502]}
    assert fetch().exit_code == 0
    assert (tmp_path / "out/flat-90/flat1.jpg").read_bytes() == jpeg(list(b"/store/flat1.jpg"))


@pytest.mark.parametrize(
    ("asked", "waits_s"), [("7", [7] * 4), ("9999", [120] * 4), ("soon", [0, 2, 4, 8]), (None, [0, 2, 4, 8])]
)
def test_it_waits_as_long_as_asked_within_a_limit_or_else_backs_off(api, monkeypatch, asked, waits_s):
    monkeypatch.setattr(panoramax, "BACKOFF_S", 1.0)
    api.troubles = {"/a.jpg": [(503, {"Retry-After": asked} if asked else {})] * 5}
    client, waited_s = panoramax.Client(api.url), []
    client.stop.wait = waited_s.append
    with pytest.raises(panoramax.FetchError, match="HTTP 503, after 5 attempts"):
        client.fetch(api.url.replace("/api", "/a.jpg"), 100)
    assert waited_s == waits_s


def test_a_redirect_may_not_loop_or_lead_to_a_file(api, fetch, tmp_path):
    (tmp_path / "own.jpg").write_bytes(jpeg(0))
    api.troubles = {
        "/store/flat1.jpg": [(302, {"Location": "flat1.jpg"})] * 20,
        "/store/flat2.jpg": [(302, {"Location": (tmp_path / "own.jpg").as_uri()})],
    }
    said = fetch().stderr
    assert "more than 10 redirects" in said
    assert "not an https or http address" in said
    assert len(pictures(tmp_path)) == 12


def test_the_proxy_variables_are_honoured(api, fetch, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:p%40ss@127.0.0.1:{api.server_port}")
    fetch("--since", "2024-01-01")
    assert api.proxied == {(False, None)}
    api.proxied.clear()
    monkeypatch.setenv("no_proxy", "")
    fetch()
    assert api.proxied == {(True, f"Basic {base64.b64encode(b'me:p@ss').decode()}")}
    assert len(pictures(tmp_path)) == 14


def test_a_second_run_fetches_only_what_failed(api, fetch, tmp_path):
    api.troubles = {"/store/flat1.jpg": [404], "/store/flat2.jpg": [b"<html>"], "/store/flat3.jpg": [500] * 5}
    result = fetch()
    assert (result.exit_code, len(pictures(tmp_path))) == (1, 11)
    assert "3 could not be fetched" in result.stderr
    api.asked.clear()
    assert "3 of them new" in fetch().stderr
    assert sum("store" in path for path in api.asked) == 3


def test_it_gives_up_when_the_pictures_server_has_gone(api, fetch, tmp_path):
    api.troubles = {f"/store/{each['id']}.jpg": [503] * 5 for each in api.items}
    assert "run the same command" in fetch().stderr
    assert len(credits(tmp_path)) == 14


def test_dates_and_polygons_choose_and_add_up(fetch, tmp_path):
    fetch("--since", "2024-01-01")
    assert len(pictures(tmp_path)) == 8
    ring = [[2.006, 48], [2.008, 48], [2.007, 48.00112], [2.006, 48]]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    fetch(area=("--area", str(tmp_path / "a.geojson")))
    assert len(pictures(tmp_path)) == len(credits(tmp_path)) == 11


def test_a_bad_item_cannot_name_a_file(api, fetch, tmp_path):
    (tmp_path / "own.jpg").write_bytes(jpeg(0))
    api.items[0]["id"], api.items[1]["collection"], api.items[2]["geometry"] = "../x", "..", None
    api.items[3]["assets"]["sd"]["href"] = (tmp_path / "own.jpg").as_uri()
    result = fetch()
    assert "3 of the catalogue's items" in result.stderr
    assert "not an https or http address" in result.stderr
    assert (len(pictures(tmp_path)), len(list(tmp_path.iterdir()))) == (10, 2)


def test_a_secure_catalogue_cannot_name_plain_addresses(api):
    with pytest.raises(panoramax.FetchError, match="not an https address"):
        panoramax.Client(api.url.replace("http", "https")).fetch(f"{api.url}/search", 100)
    assert not api.asked


@pytest.mark.parametrize(
    ("box", "answer", "message"),
    [
        ("3,48,2,49", None, "smaller of each pair"),
        ("1,2,3", None, "four numbers"),
        ("48,2,48.01,2.01", None, "no pictures there"),
        (BOX, b"<html>", "not a STAC search result"),
        (BOX, 404, "HTTP 404"),
    ],
)
def test_refusals_leave_nothing(api, fetch, tmp_path, box, answer, message):
    api.troubles = {"/api/search": [answer]}
    result = fetch(area=("--bbox", box))
    assert message in result.stderr
    assert result.exit_code
    assert not (tmp_path / "out").exists()


def test_limits_and_other_peoples_folders(fetch, tmp_path, monkeypatch):
    monkeypatch.setattr(panoramax, "MOST_PICTURES", 10)
    assert "over 10 pictures" in fetch().stderr
    monkeypatch.setattr(panoramax, "MAX_PICTURE_BYTES", 100)
    assert "larger than 100 bytes" in fetch("--until", "2021-01-01").stderr
    (tmp_path / "out/panoramax.json").unlink()
    assert "holds other files" in fetch().stderr
