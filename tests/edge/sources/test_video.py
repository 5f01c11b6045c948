import struct

import av
import numpy as np
import pytest

from edge.errors import InputError
from edge.sources import video as module
from edge.sources.video import Video

COUNT = 36
KINDS = {
    "plain.mp4": {"options": {"g": "10", "bf": "0"}},
    "b-frames.mp4": {"options": {"g": "10", "x264-params": "bframes=3:b-adapt=0"}},
    "open-gop.mp4": {"options": {"g": "10", "x264-params": "bframes=3:b-adapt=0:open-gop=1"}},
    "one-gop.mov": {"options": {"g": "250"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=10:log-level=none:pools=none"}},
    "fragmented.mp4": {
        "options": {"g": "10", "bf": "0"},
        "container": {"movflags": "frag_keyframe+empty_moov"},
    },
    "matroska.mkv": {"options": {"g": "10"}},
    "transport.ts": {"options": {"g": "10"}},
    "mpeg4.mp4": {"codec": "mpeg4", "options": {"g": "10"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "h264.avi": {"options": {"g": "10", "bf": "0"}},
}


def numbered(count=COUNT):
    """A bright bar's place gives each frame's number."""
    pictures = np.random.default_rng(0).integers(0, 60, (count, 64, 4 * COUNT, 3), np.uint8)
    for n, picture in enumerate(pictures):
        picture[:, 4 * n : 4 * n + 4] = 255
    return list(pictures)


def number_of(picture):
    return picture.grey((COUNT, 16)).mean(0).argmax()


@pytest.mark.parametrize("name", KINDS)
def test_any_frame_is_the_right_one_in_any_order(tmp_path, video_writer, name):
    video = Video(video_writer(tmp_path / name, numbered(), **KINDS[name]))
    assert (len(video), video.lost, video.size) == (COUNT, 0, (4 * COUNT, 64))
    assert video.times_s == pytest.approx(np.arange(COUNT) / 10)
    for n in [*range(COUNT), 3, 9, 10, 19, 35, *np.random.default_rng(0).permutation(COUNT)]:
        assert number_of(video.read(n)) == n
    for n in np.flatnonzero(video.is_intra):
        job = video.read_elsewhere(n)
        assert job is None or number_of(job()) == n


class Chip:
    """FFmpeg's own decoder in a hardware one's place. After some packets it fails, or it draws nothing."""

    def __init__(self, codec, fails_after=10**6, blank=False):
        self.codec, self.left, self.blank = av.CodecContext.create(codec, "r"), fails_after, blank
        self.extradata = self.skip_frame = None

    def flush_buffers(self):
        self.codec.flush_buffers()

    def decode(self, packet):
        if not self.codec.is_open:
            self.codec.extradata = self.extradata
        self.left -= 1
        if self.left < 0:
            raise av.error.ExternalError(1, "the device was lost")
        frames = self.codec.decode(packet)
        return [av.VideoFrame.from_ndarray(np.zeros((8, 8), np.uint8), "gray")] if self.blank else frames


@pytest.mark.parametrize("name", ["b-frames.mp4", "hevc.mp4", "transport.ts"])
@pytest.mark.parametrize("fault", [{}, {"fails_after": 0}, {"fails_after": 15}, {"blank": True}, None])
def test_a_hardware_decoder_is_used_while_it_works(tmp_path, video_writer, monkeypatch, name, fault):
    """With no fault given, it is whichever this machine has, or none."""
    chips = []
    if fault is not None:
        monkeypatch.setattr(
            module, "hardware_decoders", lambda codec: chips.append(Chip(codec, **fault)) or chips
        )
    video = Video(video_writer(tmp_path / name, numbered(), **KINDS[name]), hardware=True)
    order = [*range(COUNT), 3, 25, 9]
    assert [number_of(video.read(n)) for n in order] == order
    if fault is not None:
        (chip,) = chips
        assert (0 < chip.left < 10**6 - COUNT) == (not fault)


def test_times_come_from_timestamps(tmp_path, video_writer):
    video = Video(video_writer(tmp_path / "v.mp4", numbered(6), ticks=[20, 21, 22, 30, 31, 45]))
    assert video.times_s == pytest.approx([0, 0.1, 0.2, 1, 1.1, 2.5])


def track_matrix(cos, sin):
    """As an MP4's track header has it: a pixel to the right of the origin goes to (cos, sin), y down."""
    return struct.pack(">9i", *(value << 16 for value in (cos, sin, 0, -sin, cos, 0, 0, 0)), 1 << 30)


@pytest.mark.parametrize(("cos", "sin", "clockwise"), [(0, 1, 1), (-1, 0, 2), (0, -1, 3)])
def test_rotation_is_applied(tmp_path, video_writer, cos, sin, clockwise):
    picture = np.zeros((64, 96, 3), np.uint8)
    picture[:32, :48] = 255
    path = video_writer(tmp_path / "v.mp4", [picture] * 2)
    path.write_bytes(track_matrix(cos, sin).join(path.read_bytes().rsplit(track_matrix(1, 0), 1)))
    video, upright = Video(path), np.rot90(picture, -clockwise)
    assert video.size == upright.shape[1::-1]
    assert np.abs(video.read(1).colour(video.size).astype(int) - upright).mean() < 5


@pytest.mark.parametrize(
    ("name", "bf"), [("v.mp4", "0"), ("v.mp4", "2"), ("v.mkv", "0"), ("v.avi", "0")], ids=str
)
def test_a_truncated_file_keeps_its_whole_frames(tmp_path, video_writer, name, bf):
    path = tmp_path / name
    video_writer(path, numbered(), options={"g": "10", "bf": bf}, container={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = Video(path)
    assert 5 < len(video) < 25
    assert len(video) + video.lost == pytest.approx(COUNT, abs=2)
    assert [number_of(video.read(n)) for n in range(len(video))] == list((video.times_s * 10).round())


def test_damage_costs_only_the_rest_of_its_group_of_pictures(tmp_path, video_writer):
    path = video_writer(tmp_path / "v.mp4", numbered(), **KINDS["plain.mp4"])
    with av.open(str(path)) as container:
        entry = container.streams.video[0].index_entries[10]
        start, size = entry.pos + entry.size // 2, entry.size // 2
    content = bytearray(path.read_bytes())
    content[start : start + size] = bytes(size)
    path.write_bytes(content)
    video = Video(path)
    for read in (video.read_elsewhere(10), lambda: video.read(10), lambda: video.read(15)):
        with pytest.raises(InputError, match=r"v.mp4: damaged frames after 1.0 s"):
            read()
    assert [number_of(video.read(n)) for n in (9, 20, 21)] == [9, 20, 21]


@pytest.mark.parametrize("content", [b"", b"not a video", None], ids=["empty", "text", "no index"])
def test_an_unreadable_file_is_refused_by_name(tmp_path, video_writer, content):
    path = video_writer(tmp_path / "v.mp4", numbered())
    path.write_bytes(path.read_bytes()[:3000] if content is None else content)
    with pytest.raises(InputError, match=r"v\.mp4: not a readable video"):
        Video(path)
