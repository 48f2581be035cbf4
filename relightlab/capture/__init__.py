"""Users' own captures: light tables, the folder layout, calibration and checks."""

from relightlab.capture.chrome import Circle, calibrate, circle_of
from relightlab.capture.delimited import read_numbers
from relightlab.capture.faults import Verdict, examine
from relightlab.capture.filenames import image_files, list_folder
from relightlab.capture.layout import Layout, Take
from relightlab.capture.loading import load_take, read_mask, reads_as_in_format_1
from relightlab.capture.motion import motion_between, motion_of
from relightlab.capture.tables import LightTable, read_light_table
from relightlab.capture.writing import export, write_capture

__all__ = [
    "Circle",
    "Layout",
    "LightTable",
    "Take",
    "Verdict",
    "calibrate",
    "circle_of",
    "examine",
    "export",
    "image_files",
    "list_folder",
    "load_take",
    "motion_between",
    "motion_of",
    "read_light_table",
    "read_mask",
    "read_numbers",
    "reads_as_in_format_1",
    "write_capture",
]
