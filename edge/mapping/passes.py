"""Sums up each track as a landmark of one pass."""

from collections.abc import Callable

import numpy as np

from edge.arrays import Floats, Ints
from edge.mapping.landmarks import FEWEST_VIEWS, FRAME_BITS, Landmarks
from edge.mapping.looks import Looks, pooled_votes
from edge.mapping.sensors import AERIAL, BEARINGS, STREET, Sensor
from edge.mapping.tracker import Followed

GPS_ERROR_M = 1.0  # standard error of a fix that states none: an uncorrected receiver on a street
OPTIMISM = 1.5  # the covariance takes a tree's box errors for independent
SLIDING_SWEEP_RAD = 0.08  # rays that turn only this much leave the range in doubt by a crown's width
TALLEST_M = 120.0  # no tree is taller: past this, the altitude and the terrain disagree on where zero is

Ground = Callable[[Floats], Floats]
"""The terrain's altitude at rows of latitude and longitude."""


def summed_up(
    followed: Followed, looks: Looks, sensor: Sensor, survey: int, ground: Ground | None
) -> tuple[Landmarks, Looks]:
    """Also returns the tracks' own looks."""
    tracks, newest = followed.tracks, followed.frames[-1].view
    looks = _of_tracks(followed, looks)
    count, row = len(tracks), np.searchsorted(tracks.track, looks.track)
    spaced = np.bincount(row, looks.spaced, count)
    first, last = _greatest(-looks.sighting, row, count), _greatest(looks.sighting, row, count)
    best = _greatest(looks.quality * looks.photographed, row, count)
    lag = looks.frame[last][row] - looks.frame

    positions = newest.positions(tracks.state[:, :2])
    up, half_height, radius = tracks.state[:, 2:].T
    top_altitude = (
        up + half_height + np.bincount(row, looks.ground_m, count) / np.bincount(row, minlength=count)
    )
    height = crown = np.full(count, np.nan)
    fewest_views = np.full(count, float(FEWEST_VIEWS))
    chances, spread = spaced, OPTIMISM * tracks.covariance
    if sensor is AERIAL:
        chances = np.maximum(_frames_showing(followed), spaced)
        fewest_views[(chances <= FEWEST_VIEWS) & tracks.near_canopy] = 2
        chances = np.where(spaced > 1, chances, spaced)  # a lone box is no evidence against the tree it joins
        crown = 2 * radius
        if ground:
            height = top_altitude - ground(positions)
            height[~((height > 0) & (height < TALLEST_M))] = np.nan
    elif sensor is STREET:
        height, crown = np.maximum(up + half_height, 2 * half_height), 2 * radius
        spread[:, :2, :2] += _range_doubt(looks.ray[first, :2], looks.ray[last, :2], crown)
    else:
        top_altitude = height

    # Where the adjustment moves positions, its own doubt includes the GPS's.
    unadjusted_m = 0.0 if sensor.position_m else newest.shot.pose.accuracy_m or GPS_ERROR_M
    landmarks = Landmarks(
        landmark=looks.sighting[first].astype(float),
        latitude=positions[:, 0],
        longitude=positions[:, 1],
        variance_east=spread[:, 0, 0],
        variance_north=spread[:, 1, 1],
        covariance=spread[:, 0, 1],
        gps_variance=unadjusted_m**2 + tracks.pose_variance,
        top_altitude_m=top_altitude,
        height_m=height,
        crown_m=crown,
        size_weight=1 / (spread[:, 4, 4] + 0.01),
        views=spaced,
        support=np.bincount(row, looks.score * looks.spaced, count),
        chances=chances,
        fewest_views=np.where((spaced > 1) | (sensor is BEARINGS), fewest_views, np.inf),
        passes=(spaced > 1).astype(float),
        first_seen_s=looks.time_s[first],
        last_seen_s=looks.time_s[last],
        utc=np.full(count, float(newest.shot.pose.utc)),
        survey=np.full(count, float(survey)),
        clock_s=looks.clock_s[last],
        frame=looks.frame[last].astype(float),
        frame_bits=np.bincount(
            row, np.where(looks.spaced & (lag < FRAME_BITS), 2.0 ** np.minimum(lag, FRAME_BITS), 0), count
        ),
        photo=np.where(looks.photographed[best], looks.sighting[best], np.nan),
        photo_quality=looks.quality[best] * looks.photographed[best],
        votes=pooled_votes(looks, row, count),
    )
    return landmarks, looks


def _of_tracks(followed: Followed, looks: Looks) -> Looks:
    """The tracker has the last word on whose a sighting is, since steering can make it start again."""
    track = np.where(looks.spaced, -1, looks.track)
    held_ids = np.concatenate(
        [held.view.first_sighting + np.arange(len(held.track)) for held in followed.frames]
    )
    track[np.searchsorted(looks.sighting, held_ids)] = np.concatenate(
        [held.track for held in followed.frames]
    )
    own = np.isin(track, followed.tracks.track)
    looks = looks[own]
    looks.track = track[own]
    return looks


def _frames_showing(followed: Followed) -> Floats:
    """Those in an unbroken run with a track's sightings: the next strip's have a track of their own."""
    tracks = followed.tracks
    shown = np.array([held.corrected().shows(tracks.state[:, :3]) for held in followed.frames])
    reached = np.array([np.isin(tracks.track, held.track, assume_unique=True) for held in followed.frames])
    for frame in range(1, len(shown)):
        reached[frame] |= reached[frame - 1] & shown[frame]
    for frame in reversed(range(len(shown) - 1)):
        reached[frame] |= reached[frame + 1] & shown[frame]
    frames: Floats = (reached & shown).sum(0, float)
    return frames


def _range_doubt(first_ray: Floats, last_ray: Floats, crown_m: Floats) -> Floats:
    """However many views agree, a box that slides over its crown fakes a parallax. Far down a row, where
    rays hardly turn and boxes slide from tree to tree, that is all the parallax there is."""
    sweep_rad = np.maximum(np.linalg.norm(last_ray - first_ray, axis=1), 0.02)
    along = last_ray * (crown_m * (SLIDING_SWEEP_RAD / sweep_rad) ** 2)[:, None]
    doubt: Floats = along[:, :, None] * along[:, None]
    return doubt


def _greatest(values: Floats, group: Ints, groups: int) -> Ints:
    """The index of each group's greatest value."""
    greatest: Ints = np.lexsort((values, group))[np.bincount(group, minlength=groups).cumsum() - 1]
    return greatest
