"""Downloads an area's street imagery from Panoramax, as a folder that `run` reads.

The folder has a subfolder for each sequence, with its pictures, their poses and a camera.toml. At the top
are an index of the pictures, and the credits that their licences ask for.
"""

import csv
import json
import math
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias
from urllib.parse import unquote, urlencode, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import tomlkit
import urllib3
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError

from edge.errors import InputError, TreeScoutError, first_fault
from edge.files.atomic import written_whole
from edge.files.cells import guarded
from edge.geometry.camera import Camera
from edge.geometry.pose import Pose
from edge.geometry.rotations import wrap_deg
from edge.sources.media import CORRECTED_POSES, JPEG_END, JPEG_START
from edge.telemetry.photo_tags import read_tags
from edge.telemetry.pose_csv import write_pose_csv
from edge.telemetry.track import PoseTable, Track

INDEX, CREDITS = "panoramax.json", "attribution.csv"
MOST_PICTURES = 100_000  # some 50 GB: a town's streets
MAX_PICTURE_BYTES = 100_000_000  # a 100-megapixel panorama takes 40 MB
CONNECTIONS = 4  # enough to hide the round trips, and polite to volunteers' servers
MOST_FAILURES_IN_A_ROW = 12  # the network has gone, not the pictures
WIDEST_PINHOLE_DEG = 170
ROUNDING_DEG = 1.0  # between the azimuth and a copy of it
COMPASS_ERROR_DEG = 20.0  # between the azimuth and a compass's reading of it

PAGE = 1000  # items in one answer. Panoramax allows ten times as many, but each brings 10 kB of EXIF
MAX_PAGE_BYTES = 100_000_000
SMALLEST_BOX_DEG = 1e-5  # a metre: if a box this small is still full, the camera was parked
MOST_REQUESTS = 5000  # ten times what the largest download needs

ATTEMPTS = 5
BACKOFF_S = 1.0  # the waits are 0, 2, 4 and 8 times this, so a server may be away for a quarter of a minute
LONGEST_WAIT_S = 120.0  # that a server may ask for with Retry-After
TIMEOUT_S = 60.0  # of silence. Panoramax gives up a search after 30 s
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
MOST_REDIRECTS = 10

Box: TypeAlias = tuple[float, float, float, float]
"""West, south, east and north."""
Name = Annotated[str, Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z_-]{0,63}$")]
"""An id, which is a UUID in practice. It becomes a file name, so it may not hold a path."""
Pixels = Annotated[int, Field(ge=0, le=1_000_000)]


class CatalogueItem(BaseModel):
    """What the catalogue says of one picture."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    id: Name
    sequence: Name
    time: AwareDatetime
    longitude: float = Field(ge=-180, le=180)
    latitude: float = Field(ge=-90, le=90)
    yaw: float | None = Field(ge=-360, le=360)
    """The azimuth: for a panorama, the direction of travel."""
    pan: float | None = Field(default=None, ge=-360, le=360)
    """How far to the right of a panorama's middle that direction lies."""
    pitch: float | None = Field(ge=-90, le=90)
    roll: float | None = Field(ge=-360, le=360)
    accuracy_m: float | None = Field(ge=0, le=100_000)
    fov: float | None
    """The field of view in degrees, along the longer side."""
    whole_size: tuple[Pixels, Pixels] | None
    cut: tuple[Pixels, Pixels, Pixels, Pixels] | None
    """The pixels that were cut off a panorama's left, top, right and bottom."""
    authors: tuple[str, ...]
    licence: str
    licence_url: str
    source_url: str
    downloads: dict[str, str]
    """The picture's URL for each size."""

    @classmethod
    def from_item(cls, item: Any) -> "CatalogueItem":
        """Parses a STAC item. A malformed one raises one of MALFORMED."""
        properties, links = item["properties"], {link["rel"]: link["href"] for link in item.get("links", [])}
        lens = properties.get("pers:interior_orientation") or {}
        producers = [
            each["name"] for each in item.get("providers", []) if "producer" in each.get("roles", [])
        ]
        return cls(
            id=item["id"],
            sequence=item["collection"],
            time=properties["datetime"],
            longitude=item["geometry"]["coordinates"][0],
            latitude=item["geometry"]["coordinates"][1],
            yaw=properties.get("view:azimuth"),
            pan=properties.get("pers:yaw") if lens.get("field_of_view") == 360 else None,
            pitch=properties.get("pers:pitch"),
            roll=properties.get("pers:roll"),
            accuracy_m=properties.get("quality:horizontal_accuracy"),
            fov=lens.get("field_of_view"),
            whole_size=lens.get("sensor_array_dimensions"),
            cut=lens.get("visible_area"),
            authors=tuple(dict.fromkeys(filter(None, [*producers, properties.get("geovisio:producer")]))),
            licence=properties.get("license") or "",
            licence_url=links.get("license", ""),
            source_url=links.get("self", ""),
            downloads={size: item["assets"][size]["href"] for size in ("sd", "hd") if size in item["assets"]},
        )

    @property
    def folder(self) -> str:
        """There is a folder for each sequence and lens, since a folder has one camera.toml."""
        return f"{self.sequence}-{self.fov:.0f}" if self.fov and 0 < self.fov <= 360 else self.sequence

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.id}.jpg"

    def pose(self, panned: bool) -> Pose:
        """As Panoramax's viewer shows it: turned left by its pan, and level if it states no pitch."""
        yaw = (self.yaw - self.pan) % 360 if panned and self.pan and self.yaw is not None else self.yaw
        angles = {"yaw_deg": yaw, "pitch_deg": self.pitch or 0.0, "roll_deg": self.roll}
        return Pose(
            self.latitude, self.longitude, self.time.timestamp(), True, accuracy_m=self.accuracy_m, **angles
        )

    def lens(self, width: int, height: int) -> Camera | None:
        """The lens for the upright picture, at the size that was downloaded."""
        if self.fov == 360 and self.cut and self.whole_size:
            (whole_width, whole_height), (left, top, right, _) = self.whole_size, self.cut
            if whole_width > left + right:
                scale = width / (whole_width - left - right)
                focal = whole_width * scale / math.tau
                cx, cy = (whole_width / 2 - left) * scale, (whole_height / 2 - top) * scale
                return Camera(
                    width=width, height=height, fx=focal, fy=focal, model="equirectangular", cx=cx, cy=cy
                )
        if self.fov == 360:
            return Camera.from_fov(width, height, 360) if abs(width - 2 * height) <= 2 else None
        if not self.fov or not 1 <= self.fov <= WIDEST_PINHOLE_DEG:
            return None
        focal = max(width, height) / 2 / math.tan(math.radians(self.fov) / 2)
        return Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)


MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_INDEX_FORMAT = TypeAdapter(list[CatalogueItem])


class FetchError(TreeScoutError):
    def __init__(self, url: str, cause: str, transient: bool = False) -> None:
        super().__init__(f"{url[:200]!r}: {cause}")
        self.transient = transient
        """Whether the same request may work later."""


class Client:
    """Fetches from servers that may be busy, slow or cut off.

    A catalogue names pictures on other servers. If it is reached over HTTPS, only HTTPS is followed.
    """

    def __init__(self, server: str) -> None:
        self._schemes = ("https", "http") if server.lower().startswith("http:") else ("https",)
        self._pools: dict[str | None, urllib3.PoolManager] = {}
        self.stop = threading.Event()
        """Set this to end the waits between attempts."""

    def fetch(self, url: str, most_bytes: int) -> bytes:
        # Retry decides whether to try again, and when. Inside urllib3's own loop it would not retry a cut-off
        # body that is read with a size limit, and its sleeps could not be interrupted.
        retry = urllib3.Retry(ATTEMPTS - 1, status_forcelist=TRANSIENT_STATUSES, backoff_factor=BACKOFF_S)
        while True:
            asked_wait_s = None
            try:
                with self._open(url) as response:
                    if 200 <= response.status < 300:
                        return _read_body(url, response, most_bytes)
                    cause = f"HTTP {response.status}"
                    if not retry.is_retry("GET", response.status):
                        raise FetchError(url, cause)
                    with suppress(InvalidHeader):
                        asked_wait_s = retry.get_retry_after(response)
            except ValueError as error:
                raise FetchError(url, "not a valid address") from error
            except HTTPError as error:
                cause = str(error.__cause__ or error)
            given_up = FetchError(url, f"{cause}, after {ATTEMPTS} attempts", transient=True)
            try:
                retry = retry.increment("GET", url)
            except MaxRetryError:
                raise given_up from None
            wait_s = retry.get_backoff_time() if asked_wait_s is None else asked_wait_s
            if self.stop.wait(min(wait_s, LONGEST_WAIT_S)):
                raise given_up

    def _open(self, url: str) -> urllib3.BaseHTTPResponse:
        """Follows redirects one at a time, so that the scheme of each is checked."""
        for _ in range(MOST_REDIRECTS + 1):
            if urlsplit(url).scheme not in self._schemes:
                raise FetchError(url, f"not an {' or '.join(self._schemes)} address")
            response = self._pool(url).request(
                "GET",
                url,
                headers={"User-Agent": "TreeScout"},
                timeout=TIMEOUT_S,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            location = response.get_redirect_location()
            if not location:
                return response
            response.close()
            url = urljoin(url, location)
        raise FetchError(url, f"more than {MOST_REDIRECTS} redirects")

    def _pool(self, url: str) -> urllib3.PoolManager:
        """The connections for a URL. urllib3 does not read `https_proxy` and the like by itself."""
        parts = urlsplit(url)
        proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
        if proxy not in self._pools:
            self._pools[proxy] = _proxy_pool(proxy) if proxy else urllib3.PoolManager(maxsize=CONNECTIONS)
        return self._pools[proxy]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()


def _proxy_pool(proxy: str) -> urllib3.ProxyManager:
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(address.auth or "") or None)
    return urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=login, maxsize=CONNECTIONS)


def _read_body(url: str, response: urllib3.BaseHTTPResponse, most_bytes: int) -> bytes:
    body = bytearray()
    for chunk in response.stream(decode_content=False):
        body += chunk
        if len(body) > most_bytes:
            raise FetchError(url, f"the answer is larger than {most_bytes:,} bytes")
    return bytes(body)


@dataclass
class CatalogueSearch:
    """Lists the pictures in a box, through a STAC API's search."""

    client: Client
    server: str
    interval: str | None
    """The period to search, as STAC writes it."""
    malformed: set[str] = field(default_factory=set)
    """The items that could not be understood."""
    _requests: int = 0

    def pictures(self, box: Box) -> Iterator[CatalogueItem]:
        """Every picture in the box. Some may come more than once.

        STAC pages by `next` links. Panoramax sends none, and cuts its answer short instead: so a box whose
        answer is full is asked for again in quarters.
        """
        west, south, east, north = box
        query = {"bbox": ",".join(map(repr, box)), "limit": PAGE}
        if self.interval:
            query["datetime"] = self.interval
        url: str | None = f"{self.server.rstrip('/')}/search?{urlencode(query)}"
        asked, items = set(), list[Any]()
        while url and url not in asked:
            asked.add(url)
            items, url = self._page(url)
            yield from self._parsed(items)
        if len(asked) == 1 and len(items) >= PAGE and max(east - west, north - south) > SMALLEST_BOX_DEG:
            across, up = (west + east) / 2, (south + north) / 2
            for left, right in ((west, across), (across, east)):
                for bottom, top in ((south, up), (up, north)):
                    yield from self.pictures((left, bottom, right, top))

    def _page(self, url: str) -> tuple[list[Any], str | None]:
        """One page's items, and the URL of the next page if there is one."""
        self._requests += 1
        if self._requests > MOST_REQUESTS:
            raise TreeScoutError(
                f"the search needs more than {MOST_REQUESTS:,} requests: choose a smaller area"
            )
        try:
            page = json.loads(self.client.fetch(url, MAX_PAGE_BYTES))
            following = [
                urljoin(url, link["href"]) for link in page.get("links", []) if link["rel"] == "next"
            ]
            return list(page["features"]), following[0] if following and page["features"] else None
        except (*MALFORMED, RecursionError) as error:
            raise FetchError(url, "not a STAC search result: --server usually ends in /api") from error

    def _parsed(self, items: list[Any]) -> Iterator[CatalogueItem]:
        for item in items:
            try:
                yield CatalogueItem.from_item(item)
            except MALFORMED:
                self.malformed.add(repr(item.get("id") if isinstance(item, dict) else item)[:80])


def read_index(folder: Path) -> list[CatalogueItem]:
    """The pictures that earlier downloads listed. A folder that holds anything else is refused."""
    if (folder / INDEX).is_file():
        try:
            return _INDEX_FORMAT.validate_json((folder / INDEX).read_bytes())
        except ValidationError as error:
            raise InputError(folder / INDEX, f"is damaged ({first_fault(error)}): use a new --out") from error
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(folder, "holds other files: give a new or empty folder as --out")
    return []


def write_tables(folder: Path, pictures: Iterable[CatalogueItem]) -> None:
    """Writes the index, credits and poses. Do this first, so that no picture is ever there without them."""
    ordered = sorted(pictures, key=lambda picture: (picture.folder, picture.time, picture.id))
    with written_whole(folder / INDEX) as part:
        part.write_bytes(_INDEX_FORMAT.dump_json(ordered))
    with (
        written_whole(folder / CREDITS) as part,
        part.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["image", "author", "licence", "licence_url", "source_url"])
        for each in ordered:
            credit = each.name, "; ".join(each.authors), each.licence, each.licence_url, each.source_url
            writer.writerow(map(guarded, credit))
    for name, own in _by_folder(ordered).items():
        panned = not _pans_are_headings(own)
        track = Track.from_poses([each.pose(panned) for each in own])
        table = PoseTable(track, [f"{each.id}.jpg" for each in own])
        target = folder / name / CORRECTED_POSES
        with written_whole(target) as part, part.open("w", encoding="utf-8", newline="") as file:
            write_pose_csv(table, file)


def _pans_are_headings(sequence: Sequence[CatalogueItem]) -> bool:
    """Whether `pers:yaw` only repeats the azimuth, because the camera wrote its heading in that tag.

    A whole sequence is judged, since a true offset equals the azimuth on any street that runs that way.
    """
    pairs = [(each.pan, each.yaw) for each in sequence if each.pan and each.yaw is not None]
    if not pairs:
        return False
    steady = len({pan for pan, _ in pairs}) == 1
    apart_deg = statistics.median(abs(wrap_deg(pan - yaw)) for pan, yaw in pairs)
    return apart_deg <= (ROUNDING_DEG if steady else COMPASS_ERROR_DEG)


def write_lenses(folder: Path, pictures: Iterable[CatalogueItem]) -> list[Path]:
    """Writes each missing camera.toml. Returns the folders whose lens is unknown."""
    unknown = []
    for name, own in _by_folder(pictures).items():
        target = folder / name / "camera.toml"
        first = next((each for each in own if (folder / each.name).is_file()), None)
        if first is None or target.exists():
            continue
        with suppress(InputError):  # `run` names a damaged picture
            if lens := first.lens(*read_tags(folder / first.name).size):
                with written_whole(target) as part:
                    part.write_text(tomlkit.dumps(lens.model_dump(exclude_defaults=True)), "utf-8")
            else:
                unknown.append(target.parent)
    return unknown


def _by_folder(pictures: Iterable[CatalogueItem]) -> dict[str, list[CatalogueItem]]:
    groups = defaultdict(list)
    for picture in pictures:
        groups[picture.folder].append(picture)
    return groups


@dataclass(frozen=True)
class DownloadRequest:
    area: Box | Path
    """A box, or a GIS file's polygons."""
    server: str
    since: date | None = None
    until: date | None = None
    size: str = "sd"


@dataclass(frozen=True)
class Downloaded:
    found: list[CatalogueItem]
    fetched: int
    """How many are new. The others were there already, or failed."""
    failures: list[str]
    """A line for each picture that is still missing."""
    warnings: list[str]


def download(request: DownloadRequest, folder: Path, progress: Callable[[int, int], None]) -> Downloaded:
    """Finds the area's pictures, and fetches those that the folder lacks."""
    known = {picture.id: picture for picture in read_index(folder)}
    with closing(Client(request.server)) as client:
        found, malformed = _find(request, client)
        # A known picture stays where it is, even if the catalogue has since moved it to another sequence.
        found = [known[p.id] if p.id in known and known[p.id].name != p.name else p for p in found]
        write_tables(folder, (known | {picture.id: picture for picture in found}).values())
        missing = [picture for picture in found if not (folder / picture.name).is_file()]
        try:
            failures = _fetch_all(client, missing, request.size, folder, progress)
        finally:
            no_lens = write_lenses(folder, found)
    warnings = [f"{path}: no field of view is stated: `run` may ask for --fov there" for path in no_lens]
    if malformed:
        warnings.append(
            f"{len(malformed):,} of the catalogue's items cannot be used, such as {min(malformed)}"
        )
    return Downloaded(found, len(missing) - len(failures), failures, warnings)


def _find(request: DownloadRequest, client: Client) -> tuple[list[CatalogueItem], set[str]]:
    """The area's pictures in order, and the ids of the items that could not be understood."""
    box, holds = _outline(request.area)
    since = f"{request.since}T00:00:00Z" if request.since else ".."
    until = f"{request.until}T23:59:59Z" if request.until else ".."
    if request.since and request.until and request.since > request.until:
        raise TreeScoutError("--since is later than --until")
    search = CatalogueSearch(
        client, request.server, f"{since}/{until}" if request.since or request.until else None
    )
    found = {}
    for picture in filter(holds, search.pictures(box)):
        found[picture.id] = picture
        if len(found) > MOST_PICTURES:
            raise TreeScoutError(
                f"the area has over {MOST_PICTURES:,} pictures: make it smaller, or give --since"
            )
    if not found:
        raise TreeScoutError(f"{request.server} has no pictures there. A box is west,south,east,north")
    return sorted(found.values(), key=lambda picture: (picture.folder, picture.time)), search.malformed


def _outline(area: Box | Path) -> tuple[Box, Callable[[CatalogueItem], bool]]:
    """The area's bounding box, and a test of whether a picture lies in the area."""
    if isinstance(area, Path):
        import shapely

        from edge.files.gis import read_area  # loads a second GDAL, which a box does not need

        shape = read_area(area)
        shapely.prepare(shape)
        west, south, east, north = shapely.bounds(shape).tolist()

        def in_polygons(picture: CatalogueItem) -> bool:
            return bool(shapely.intersects_xy(shape, picture.longitude, picture.latitude))

        return (west, south, east, north), in_polygons
    west, south, east, north = area
    if not (all(map(math.isfinite, area)) and -180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise TreeScoutError("--bbox: give west,south,east,north in degrees, the smaller of each pair first")
    return area, lambda each: west <= each.longitude <= east and south <= each.latitude <= north


def _fetch_all(
    client: Client,
    pictures: Sequence[CatalogueItem],
    size: str,
    folder: Path,
    progress: Callable[[int, int], None],
) -> list[str]:
    """Returns a line for each picture that failed. Raises if the network seems to have gone."""
    failures, in_a_row = [], 0
    workers = ThreadPoolExecutor(CONNECTIONS)
    try:
        for done, error in enumerate(workers.map(partial(_fetch, client, size, folder), pictures), 1):
            if error:
                failures.append(str(error))
            in_a_row = in_a_row + 1 if error and error.transient else 0
            if in_a_row == MOST_FAILURES_IN_A_ROW:
                raise TreeScoutError(f"{error}. What was fetched is kept: run the same command to go on")
            progress(done, len(pictures))
    finally:
        client.stop.set()
        workers.shutdown(cancel_futures=True)
    return failures


def _fetch(client: Client, size: str, folder: Path, picture: CatalogueItem) -> FetchError | None:
    url = picture.downloads.get(size) or next(iter(picture.downloads.values()), picture.id)
    try:
        content = client.fetch(url, MAX_PICTURE_BYTES)
    except FetchError as error:
        return error
    if not content.startswith(JPEG_START) or JPEG_END not in content[len(content) // 2 :]:
        return FetchError(url, "not a whole JPEG")
    with written_whole(folder / picture.name) as part:
        part.write_bytes(content)
    return None
