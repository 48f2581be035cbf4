import io

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from relightlab import RelightError
from relightlab.capture import read_light_table
from relightlab.capture.tables import MAX_TABLE_BYTES, light_table_text

CLEAN = "name,x,y,z\na 1.png,0.5,-0.25,0.8\nb.png,-0.5,0.125,1\nc.png,0,0.75,0.5\n"
BARE = "a 1.png 0.5 -0.25 0.8\nb.png -0.5 0.125 1\nc.png 0 0.75 0.5\n"
VECTORS = torch.tensor([[0.5, -0.25, 0.8], [-0.5, 0.125, 1], [0, 0.75, 0.5]])
SEMICOLONS = CLEAN.replace(",", ";").replace("0.", "0,")


def read(folder, content, name="lights.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_light_table(folder / name)


SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "quoted decimal commas": '"' + SEMICOLONS.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": CLEAN.replace(",", "  "),
    "blanks after commas": CLEAN.replace(",", ", "),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "code page": ("Lumières\n" + CLEAN).encode("cp1252"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Dome 2, calibrated 12 March 2026\n" + CLEAN,
    "header's words": CLEAN.replace("name,x,y,z", "File Name,Light X,Y (m),Z"),
    "minus signs": CLEAN.replace("-", "−"),
    "comments": "# x y z are to the right, up and front\n" + CLEAN.replace("0.8", "0.8  # key") + "# end",
    "lp": "3  \n" + BARE + "\n\n",
    "lp with a title": "Dome 2 of 2026 lights\n3\n" + BARE,
    "lp with decimal commas": "3\n" + BARE.replace("0.", "0,"),
    "lp with Windows paths": "3\r\n" + "".join(f"C:\\My RTI 2\\{line}\r\n" for line in BARE.splitlines()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it_gives_the_clean_lights(tmp_path, spelling):
    table = read(tmp_path, SPELLINGS[spelling])
    assert table.names == ("a 1.png", "b.png", "c.png")
    assert torch.equal(table.vectors, VECTORS)
    assert torch.equal(table.colours, torch.ones(3, 3))


@pytest.mark.parametrize(
    "content",
    [
        "90 0\n0 90\n-30 0",
        "index,el,az\n1,0°,90°\n2,90°,0°\n3,0°,-30°",
        "azimuth;elevation\n90°;0°\n0°;90°\n-30°;0°".encode("cp1252"),
        "azimuth (rad) elevation (rad)\n1.5707963 0\n0 1.5707963\n-0.5235988 0",
        "azimuth,elevation\nrad,rad\n1.5707963,0\n0,1.5707963\n-0.5235988,0",
        "0 1 0 0\n1 0 1 0\n2 -0.5 0 0.8660254",
    ],
)
def test_angles_and_numbered_rows(tmp_path, content):
    expected = torch.tensor([[1, 0, 0], [0, 1, 0], [-0.5, 0, 0.75**0.5]])
    torch.testing.assert_close(read(tmp_path, content).vectors, expected)


@pytest.mark.parametrize(
    "content", ["1,200\t0,300\t9", "1.200\t0.3\t9", "1,2000\t0.3\t9", "x;y;z\n1,200;0,3;9,000"]
)
def test_three_decimals_are_no_thousands_where_the_table_shows_its_decimal_mark(tmp_path, content):
    assert read(tmp_path, content).vectors[0].tolist() == pytest.approx([1.2, 0.3, 9])


@pytest.mark.parametrize(
    "content",
    [
        "1 0 0 1\n2 0 1 0\n3 1 0 0",
        "#, x, y, z\n1, 0, 0, 1.000\n2, 0, 1, 0\n3, 1, 0, 0",
        "x;y;z;LED\n0;0;1;1,0\n0;1;0;2\n1;0;0;3",
    ],
)
def test_running_numbers_are_kept(tmp_path, content):
    table = read(tmp_path, content)
    assert table.index == [1, 2, 3] and torch.equal(table.vectors, torch.eye(3).flip(0))


def test_positions_between_blanks_may_follow_a_tab(tmp_path):
    assert read(tmp_path, "a.png\t120 300 900\nb.png\t0 -200 800").vectors[0].tolist() == [120, 300, 900]


def test_intensity_multiplies_colour(tmp_path):
    table = read(tmp_path, "B,G,R,z,y,x,Intensity\n3,2,1,1,0,0,0.5")
    assert table.colours.tolist() == [[0.5, 1, 1.5]]
    assert table.vectors.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no lights"),
        ("4\n" + BARE, "counts 4 lights, but 3"),
        (CLEAN.replace("0.125", "n/a"), "line 3: the y is `n/a`"),
        (BARE.replace("0.8", "nan"), "line 1"),
        ("#DIV/0!,0,1\n0.5,0,1\n0,0.5,1", "line 1"),
        (CLEAN.replace("0.", "0,"), "decimal commas"),
        ("0,5,0,25,0,8\n0,1,0,75,0,5", "commas"),
        (CLEAN + "Total,0,0.625,2.3", "line 5"),
        ("theta,phi\n30,120\n40,50", "azimuth and elevation"),
        ("0.5 0.2\n1.2 0.1", "radians"),
        ("30 20 1\n-45 10 0.9", "two angles and an intensity"),
        ("az,el\n10,120", "elevation is past"),
        ("1,200\t300\t900\n-400\t0\t800", "line 1: the x is `1,200`, which could be 1.2 or 1200"),
        ("x\ty\tz\n0.5\t300\t900\n400\t0\t-1,800", "line 3: the z is `-1,800`"),
        ('x,y,z\n"1,200",300,900', "1.2 or 1200"),
        ("x;y;z\n1.200;300;900", "1.2 or 1200"),
        ("x;y;z\n1.200;30,5;90", "1.2 or 1200"),
        ("az;el;power\n30;10;1,200", "the intensity is `1,200`"),
        ("1 200\t300,5\t900\n1 400\t250\t800", "line 1 has `1 200`"),
        ("index,x,y,z\n1,0,0,1\n2,1,0,1\nTotal,1,0,2", "line 4: this row is no light"),
        ("x,y,z\n0,0,0", "direction is 0"),
        ("x,y,z\n1e99,0,0", "too large"),
        ("x,y,z,intensity\n0,0,1,-1", "not above 0"),
        ("x,y,z,intesity\n0,0,1,2", "Did you mean `intensity`"),
        (CLEAN.replace("b.png", "é.png").encode("cp1252"), "UTF-8"),
        pytest.param("0 0 1\n" * (MAX_TABLE_BYTES // 5), "limit", id="too large"),
    ],
)
def test_a_faulty_or_ambiguous_table_names_the_cause(tmp_path, content, cause):
    with pytest.raises(RelightError, match=f"lights.csv.*{cause}"):
        read(tmp_path, content)


def test_arrays_load_but_pickles_do_not(tmp_path):
    def saved(array):
        np.save(buffer := io.BytesIO(), array)
        return buffer.getvalue()

    assert torch.equal(read(tmp_path, saved(VECTORS.double().numpy()), "lights.NPY").vectors, VECTORS)
    for content in (saved(np.array([[{}, 0, 1]])), saved(np.ones(3)), saved(np.ones((9, 3)))[:-8], b""):
        with pytest.raises(RelightError, match=r"lights\.npy"):
            read(tmp_path, content, "lights.npy")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*',;\t \n"#\0xyz-', "0.5", "1", "0,5", "30", "az", "el", "name", "x,y,z\n"]))
)
def test_any_text_gives_sound_lights_or_a_message(tmp_path_factory, pieces):
    try:
        table = read(tmp_path_factory.getbasetemp(), "".join(pieces))
    except RelightError:
        return
    assert table.vectors.norm(dim=1).min() > 0 and table.colours.min() > 0


def test_a_written_table_reads_back_and_keeps_text_as_text(tmp_path):
    text = light_table_text(VECTORS, ["a,b.png", "=1+1", "c.png"])
    table = read(tmp_path, text)
    torch.testing.assert_close(table.vectors * table.colours, VECTORS)
    assert table.names[0] == "a,b.png" and "\n'=1+1," in text


def test_published_light_files(real_data):
    counts = {path.stem: len(read_light_table(path)) for path in (real_data / "light_files").iterdir()}
    assert sorted(counts.values()) == [20, 47, 60, 63, 142]
