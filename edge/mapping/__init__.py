"""Sightings in, trees out. Start reading at `mapper`.

A frame's boxes become measurements (`measurement`) and are paired with tracks (`association`). A window of
frames is tracked and adjusted (`tracking`, `adjustment`). Each ended track is summed up as a landmark
(`evidence`, `landmarks`), which joins those of earlier passes (`map`).

A flight with pictures is tracked like that only for its preview. Once its poses are solved, its boxes are
grouped on the measured surface (`grouping`), and `crowns` decides which groups are trees.
"""
