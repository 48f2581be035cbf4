"""Tables of numbers, such as landmarks: a row that is passed over would renumber all after it."""

import pytest

from relightlab import RelightError
from relightlab.capture import read_numbers
from relightlab.capture.tables import read_light_table

POINTS = "10.5,20\n30,40.5\n50,60\n"


@pytest.mark.parametrize("header", ["", "x,y\n"])
@pytest.mark.parametrize(
    "first",
    ["1.5,", ",2.5", ",", "NaN,2.5", "nan,nan", "NA,NA", "#N/A,#N/A", "None,None", "-,-", "about 1,2.5"],
)
def test_a_first_row_with_a_missing_value_is_named(tmp_path, header, first):
    (path := tmp_path / "a.csv").write_text(f"{header}{first}\n{POINTS}")
    with pytest.raises(RelightError, match=rf"a\.csv, line {1 + bool(header)} is not a row of 2 numbers"):
        read_numbers(path)


def test_an_empty_row_between_others_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text(f"{POINTS},\n{POINTS}")
    with pytest.raises(RelightError, match="line 4"):
        read_numbers(path)


@pytest.mark.parametrize(
    "text",
    [
        f"Anna,2021\n,\nx1,y1\n{POINTS},\n,\n",
        f"3\n{POINTS}",
        f"# x, y\n\n{POINTS}\n",
        f"version: 1\nn_points: 3\n{{\n{POINTS.replace(',', ' ')}}}\n",
    ],
)
def test_titles_headers_and_counts_are_passed_over(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    assert read_numbers(path).tolist() == [[10.5, 20], [30, 40.5], [50, 60]]


@pytest.mark.parametrize("header", ["", "x,y,z\n"])
def test_a_first_light_of_nan_is_neither_a_title_nor_units(tmp_path, header):
    (path := tmp_path / "a.csv").write_text(f"{header}NaN,NaN,NaN\n0.6,0,0.8\n0,0.6,0.8\n0,0,1\n")
    with pytest.raises(RelightError, match=f"line {1 + bool(header)}"):
        read_light_table(path)
