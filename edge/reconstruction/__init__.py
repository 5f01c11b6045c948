"""Geometry from the pictures themselves: camera poses, the surface and the mosaic. Start reading at `poses`.

A flight's keyframes get features (`features`), which are matched into tie points (`ties`). Bundle adjustment
solves the poses from those (`poses`, `bundle`). Each tile of ground then gets a surface and a picture
(`scene`, `surface`, `mosaic`), and `relief` measures what stands on it. `motion` and `pitch` give a flight's
first scale and tilt, and `odometry` serves streets.
"""
