"""Users' own captures: light tables, the folder layout, calibration and checks. See docs/captures.md."""

from relightlab.capture.chrome import Circle, calibrate, circle_of
from relightlab.capture.layout import Layout, Take
from relightlab.capture.loading import load_take, read_mask
from relightlab.capture.motion import motion_between, motion_of
from relightlab.capture.tables import LightTable, read_light_table
from relightlab.capture.writing import export, write_capture

__all__ = [
    "Circle",
    "Layout",
    "LightTable",
    "Take",
    "calibrate",
    "circle_of",
    "export",
    "load_take",
    "motion_between",
    "motion_of",
    "read_light_table",
    "read_mask",
    "write_capture",
]
