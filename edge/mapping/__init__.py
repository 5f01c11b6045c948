"""Sightings in, trees out. Start reading at `mapper`.

A frame's boxes become measurements (`measurement`) and are paired with tracks (`association`). A window of
frames is tracked and adjusted (`tracking`, `adjustment`). Each ended track is summed up as a landmark
(`evidence`, `landmarks`), which joins those of earlier passes (`map`).
"""
