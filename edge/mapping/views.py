"""A frame as the mapper sees it, and the path that gives frames their local positions."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats, Mask
from edge.frames.frame import Shot
from edge.geometry.earth import positions_at, step_m
from edge.geometry.rotations import about_vertical, world_from_camera
from edge.mapping.edges import Edges, bearing_edges, box_edges
from edge.mapping.sensors import AERIAL, STREET, Sensor
from edge.mapping.sighted import Sighted

STREET_CAMERA_HEIGHT_M = 2.0  # where none is logged: between a windscreen and a van's roof
UNTIMED_SPEED_M_S = 8.0  # stands in for a clock in judging how far errors have drifted
SAME_STATION_M = 0.05  # frames this close were taken together, as a rig's or a panorama's are


@dataclass(frozen=True)
class View:
    shot: Shot
    serial: int
    station: int
    clock_s: float
    travelled_m: float
    antenna_m: Floats
    origin_m: Floats
    world_from_camera: Floats
    first_sighting: int
    score: Floats
    edges: Edges

    def yawed(self, yaw_deg: float) -> "View":
        if not yaw_deg:
            return self
        turn = about_vertical(yaw_deg)
        return replace(self, world_from_camera=turn @ self.world_from_camera, edges=self.edges.turned(turn))

    def shows(self, centres_m: Floats) -> Mask:
        camera = self.shot.camera
        if camera is None:
            return np.ones(len(centres_m), bool)
        pixels = camera.project((centres_m - self.origin_m) @ self.world_from_camera)
        inside: Mask = (pixels > 0) & (pixels < (camera.width, camera.height))
        return inside[:, 0] & inside[:, 1]

    def positions(self, east_north_m: Floats) -> Floats:
        """Latitudes and longitudes of nearby points."""
        pose = self.shot.pose
        return positions_at((pose.latitude, pose.longitude), east_north_m - self.antenna_m[:2])


class Path:
    """Adds up the steps between frames, so that north is true north however far the survey goes.

    Up is altitude in the air. On the ground it is the height above the road: a vehicle pitches with
    the road, and a receiver's altitude wanders by more than a tree's foot is below the camera.
    """

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._last: View | None = None
        self._take_off_m: float | None = None

    def view(self, shot: Shot, sighted: Sighted, first_sighting: int) -> View:
        pose, last = shot.pose, self._last
        antenna, serial, station, clock_s, travelled_m = np.zeros(3), 0, 0, 0.0, 0.0
        if last:
            before = last.shot.pose
            step = step_m(before.latitude, before.longitude, pose.latitude, pose.longitude)
            length = math.hypot(*step)
            antenna[:2] = last.antenna_m[:2] + step
            serial, station = last.serial + 1, last.station + (length > SAME_STATION_M)
            waited = 0.0 if pose.time_s is None or before.time_s is None else abs(pose.time_s - before.time_s)
            clock_s, travelled_m = (
                last.clock_s + (waited or length / UNTIMED_SPEED_M_S),
                last.travelled_m + length,
            )
        antenna[2] = self._up_m(shot)

        origin = antenna
        if shot.camera is None or sighted.xyxy is None:
            rotation, empty = np.eye(3), np.zeros(0)
            bearing = empty if sighted.bearing_deg is None else sighted.bearing_deg
            edges = bearing_edges(
                bearing, np.zeros(len(bearing)) if sighted.range_m is None else sighted.range_m
            )
        else:
            mount = shot.camera.mount
            rotation = world_from_camera(pose.yaw_deg or 0.0, pose.pitch_deg or 0.0, pose.roll_deg or 0.0)
            if mount.yaw or mount.pitch or mount.roll:
                rotation = rotation @ mount.rotation
            if any(mount.lever_arm):
                origin = antenna + about_vertical(pose.yaw_deg or 0.0) @ mount.lever_arm
            edges = box_edges(sighted.xyxy, shot.camera, rotation, self._sensor is AERIAL)
        self._last = View(
            shot,
            serial,
            station,
            clock_s,
            travelled_m,
            antenna,
            origin,
            rotation,
            first_sighting,
            sighted.score,
            edges,
        )
        return self._last

    def _up_m(self, shot: Shot) -> float:
        pose = shot.pose
        if self._sensor is not AERIAL:
            usual = STREET_CAMERA_HEIGHT_M if self._sensor is STREET else 0.0
            return usual if pose.height_m is None or self._sensor is not STREET else pose.height_m
        if pose.height_m is not None and pose.altitude_m is not None and self._take_off_m is None:
            self._take_off_m = pose.altitude_m - pose.height_m
        if pose.height_m is not None:  # a barometer's, and steadier than a receiver's altitude
            return pose.height_m
        if pose.altitude_m is not None:
            return pose.altitude_m - (self._take_off_m or 0.0)
        return float(self._last.antenna_m[2]) if self._last else 0.0
