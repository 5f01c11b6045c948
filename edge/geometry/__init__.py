"""Cameras, rotations and positions.

| Frame  | Axes                                             | Unit   |
|--------|--------------------------------------------------|--------|
| pixel  | right, down; (0, 0) is the image's very corner   | pixels |
| camera | right, down, forward                             | metres |
| world  | east, north, up, about some nearby point         | metres |
| earth  | WGS 84 latitude and longitude                    | degrees|

Rotations are matrices named `target_from_source`.
"""
