"""What runs on the unit: frames, telemetry, geometry, inference, mapping and the log.

The code uses the words of docs/glossary.md, and these:

    track       In `telemetry`, poses over time. In `mapping`, one tree's sightings during one pass.
    landmark    A possible tree on the map. It is logged as a tree once it is confirmed.
    station     A place from which frames were taken.
    drop        A drone's height above the scene, as against its height above the take-off point.
    tie point   An image feature that was matched between frames.
    votes       A probability for each of a model's classes. A tree's are summed over its views.
    merit       How nearly from above a pixel of the mosaic was seen.
"""
