"""Flights over endless parkland whose trees, surface and poses are known. Their boxes need no detector."""

from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

import treescout
from edge.geometry.camera import Camera
from edge.geometry.geodesy import offsets_m, positions_at
from edge.geometry.pose import Pose, PosedFrame
from edge.geometry.rotations import world_from_camera
from edge.inference.detections import Sightings
from edge.inference.model_folder import GRADES, Label
from edge.log.writer import SurveyPlan, writing_survey
from edge.mapping.registration import match_trees
from edge.reconstruction.features import VIDEO_EFFORT, find_features
from edge.reconstruction.imagery import take_imagery
from edge.settings import Settings

ORIGIN = (47.0, 8.0)
PERIOD_M, PIXEL_M, SPACING_M = 256.0, 0.25, 16.0  # the ground repeats, but far beyond any picture
CAMERA = Camera.from_fov(320, 240, 70)
HEIGHT_M, SPEED_M_S = 55.0, 8.0
PAVED_M = 32.0  # east and north of a grey patch in the lawn
LABELS = [Label(name=grade, health=grade) for grade in GRADES]


@cache
def _ground():
    """Colours, the surface, and each tree's east, north, height and radius. A crown is half a sphere."""
    rng, side = np.random.default_rng(0), round(PERIOD_M / PIXEL_M)
    grid = np.stack(np.meshgrid(*[np.arange(SPACING_M / 2, PERIOD_M, SPACING_M)] * 2), -1).reshape(-1, 2)
    sizes = rng.uniform((7, 2.5), (13, 4), (len(grid), 2))
    trees = np.hstack([grid + rng.uniform(-3, 3, grid.shape), sizes])
    up_m = np.zeros((side, side), np.float32)
    for east, north, height, radius in trees:
        for share in np.linspace(1, 0.1, 10):
            centre, level = (round(east / PIXEL_M), round(north / PIXEL_M)), np.sqrt(1 - share**2) - 1
            cv2.circle(up_m, centre, round(share * radius / PIXEL_M), height + radius * level, -1)
    noise = cv2.GaussianBlur(rng.normal(0, 150, (side, side)).astype(np.float32), (0, 0), 1.3)
    colours = noise[..., None] + np.where(up_m[..., None] > 0, (70, 120, 80), (100, 150, 130))
    paved = (np.hypot(*(np.indices(up_m.shape) * PIXEL_M - PAVED_M)) < 3) & (up_m == 0)
    colours[paved] = noise[paved, None] + 130
    return colours.clip(0, 255).astype(np.uint8), up_m, trees


def trees_near(east_north_m, reach_m):
    trees = _ground()[2].copy()
    trees[:, :2] += np.rint((east_north_m - trees[:, :2]) / PERIOD_M) * PERIOD_M
    return trees[np.hypot(*(trees[:, :2] - east_north_m).T) < reach_m]


@cache
def _rays(camera):
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1) + 0.5
    return camera.unproject(pixels.reshape(-1, 2)).reshape(camera.height, camera.width, 3).astype(np.float32)


def picture(position_m, rotation, camera=CAMERA):
    colours, up_m, _ = _ground()
    rays = cv2.transform(_rays(camera), rotation)
    slope = rays[..., :2] / (-rays[..., 2:] * np.float32(PIXEL_M))
    at_ground = slope * np.float32(position_m[2]) + (position_m[:2] % PERIOD_M / PIXEL_M).astype(np.float32)
    met_m = np.zeros(slope.shape[:2], np.float32)
    for level_m in range(3, 14):
        at = cv2.scaleAdd(slope, -level_m, at_ground)
        surface_m = cv2.remap(up_m, at, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
        np.copyto(met_m, surface_m, where=abs(surface_m - level_m - 0.4) < 0.8)
    return cv2.remap(
        colours, at_ground - slope * met_m[..., None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )


def boxes_of(crowns, position_m, rotation, camera=CAMERA):
    """For rows of east, north, height and radius. Also returns which are wholly in the picture."""
    centres = (np.column_stack([crowns[:, :2], crowns[:, 2] - 0.6 * crowns[:, 3]]) - position_m) @ rotation
    middle, half = camera.project(centres), crowns[:, 3:] / centres[:, 2:] * camera.fx
    xyxy = np.hstack([middle - half, middle + half])
    return xyxy, (xyxy[:, :2] > 0).all(1) & (xyxy[:, 2:] < (camera.width, camera.height)).all(1)


def strips(count=3, length=7, step_m=11.0, gap_m=20.0):
    """Each photo's east, north and yaw."""
    rows = [
        [(n * step_m, strip * gap_m, 90 + 180 * (strip % 2)) for n in range(length)][:: (-1) ** strip]
        for strip in range(count)
    ]
    return np.concatenate(rows)


def healthy(number, trees):
    """The boxes that a faultless detector gives: crowns, scores, and grades or votes."""
    return trees, np.full(len(trees), 0.8), np.zeros(len(trees), int)


@dataclass
class Flight:
    stations: np.ndarray = field(default_factory=strips)
    pitch_deg: float = -90.0
    lag_s: float = 0.0
    lens: Camera = CAMERA
    """The true one. CAMERA is what the photos state."""
    logged_yaw: object = lambda yaw_deg: yaw_deg + 3
    detect: object = healthy
    blank: tuple = ()
    """The photos that show only fog."""
    seed: int = 0

    def frames(self):
        rng = np.random.default_rng(self.seed)
        for number, (east, north, yaw) in enumerate(self.stations):
            position_m = rng.normal((east, north, HEIGHT_M), 0.2)
            rotation = world_from_camera(*rng.normal((yaw, self.pitch_deg, 0), (1.5, 0.5, 0.5)))
            image = picture(position_m, rotation, self.lens)
            crowns, scores, grades = self.detect(number, trees_near(position_m[:2], 70))
            xyxy, whole = boxes_of(crowns, position_m, rotation, self.lens)
            votes = grades if grades.ndim == 2 else np.eye(3)[grades]
            if number in self.blank:
                image[:], whole[:] = 180, False
            ahead = np.array([np.sin(np.radians(yaw)), np.cos(np.radians(yaw))])
            fix_m = rng.normal(position_m[:2] - self.lag_s * SPEED_M_S * ahead, 0.2)
            time_s = 1.78e9 + 1e4 * self.seed + number * 11 / SPEED_M_S
            angles = self.logged_yaw(yaw), self.pitch_deg, 0.0
            pose = Pose(
                *positions_at(ORIGIN, fix_m[None])[0].tolist(),
                time_s,
                True,
                300 + HEIGHT_M,
                HEIGHT_M,
                *angles,
            )
            features = find_features(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), VIDEO_EFFORT.features)
            yield (
                PosedFrame(f"{self.seed}-{number}", str(number), pose, CAMERA, keyframe=True),
                Sightings(scores[whole], votes[whole], xyxy=rng.normal(xyxy[whole], 0.5)),
                None,
                take_imagery(features, image, HEIGHT_M / CAMERA.fx, still=False),
            )

    def survey(self, log, after=lambda writer: None, live=False):
        with writing_survey(
            log, SurveyPlan(f"{self.seed:010}", "park", "aerial", LABELS, Settings(), {}, live)
        ) as writer:
            for frame, *rest in self.frames():
                if not writer.holds(frame):
                    writer.add(frame, *rest)
                    writer.commit_if_due()
                    after(writer)
            writer.finish(0)
        return treescout.read_trees(log)

    def errors(self, logged):
        """Of the trees under the flight: the logged ones' distances and height errors, and the misses."""
        found_m = places_m(logged)
        known = trees_near(self.stations[:, :2].mean(0), 120)
        pairs = match_trees(found_m, known[:, :2], 3.0, optimal=True)
        apart_m, height_m = np.full((2, len(logged)), np.inf)
        apart_m[pairs.first] = pairs.distance_m
        height_m[pairs.first] = (
            np.array([tree.height_m for tree in logged], float)[pairs.first] - known[pairs.second, 2]
        )
        missed = self.over(np.delete(known, pairs.second, 0)).sum()
        return apart_m[self.over(found_m)], height_m[self.over(found_m)], missed

    def over(self, places_m, margin_m=12):
        low, high = self.stations[:, :2].min(0) - margin_m, self.stations[:, :2].max(0) + margin_m
        return ((places_m[:, :2] > low) & (places_m[:, :2] < high)).all(1)


def places_m(trees):
    return offsets_m(ORIGIN, np.reshape([(tree.latitude, tree.longitude) for tree in trees], (-1, 2)))
