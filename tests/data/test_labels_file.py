import openpyxl
import pytest

from pyg_augprop.data.class_names import check_distinct
from pyg_augprop.data.labels_file import read_labels
from pyg_augprop.data.spreadsheet import to_csv

IDS = ["a.jpg", "sub/b.JPG", "sub/c.png", "x/d.png", "y/d.png"]
CLEAN = "file,label\na.jpg,café\nsub/b.JPG,NA\n"
EXPECTED = ["café", "NA", None, None, None]


@pytest.fixture
def read(tmp_path):
    def run(*contents, ids=IDS, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(paths, ids, **options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,\n", ",,\n")),
        "sep=,\nMy labels, March\n\n" + CLEAN + "sub/c.png,\na.jpg,café\n",
        ",Label,note,File Name\n0,café,x,./a.jpg\n1,NA,,C:\\photos\\sub\\b.jpg\n",
        "file,label\n/home/me/photos/a.jpg,café\n/home/me/photos/sub/b.JPG,NA",
        "file,label\nphotos/a.jpg,café\nphotos/sub/b.JPG,NA",
        "file,label\nA,café\nb.jpg,NA",
        CLEAN.removeprefix("file,label\n"),
    ],
)
def test_as_people_save_it(read, content):
    assert read(content) == EXPECTED


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Labels"], [], [None, "ID", "Label"], [None, 2.0, 7.0], [None, 0, "=1+1"]):
        sheet.append(row)
    sheet["C5"].data_type = "s"
    book.save(tmp_path / "labels.xlsx")
    assert read_labels([tmp_path / "labels.xlsx"], ["0", "1", "2"]) == ["=1+1", None, "7"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "gone.jpg,x\n", r"match no example.*'gone.jpg' \(row 4\)"),
        ("file,label\nold/a.jpg,x\nsub/c.png,y\n", r"another folder.*'old/a.jpg' \(row 2\)"),
        ("file,label\ncats/a.jpg,x\ndogs/sub/c.png,y\n", "another folder.*dogs/sub/c.png"),
        ("file,label\n/p/sub/b.JPG,x\n/p/old/a.jpg,y\n/p/x/d.png,y", "another folder.*/p/old/"),
        (CLEAN + "d.png,x\n", "x/d.png or y/d.png"),
        (CLEAN + "a.jpg,dog\n", "'a.jpg'.*'dog', but 'café' in row 2"),
        (CLEAN + "sub/c.png,big, red\n", "Row 4"),
        ('file,label\na.jpg,"cat\nsub/c.png,dog\n', "close every quote"),
        ("picture,kind\na.jpg,x\n", "no header.*picture,kind"),
        ("file,label\na.jpg,-1\nsub/c.png,2\n", "data.unlabelled"),
        ("", "no header"),
    ],
)
def test_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_names_that_differ_by_case_or_spaces(read, caplog):
    for other in ("Big cat", "big  cat", "bigcat"):
        with pytest.raises(ValueError, match=repr(other)):
            check_distinct(["big cat", other, None])
    assert read("file,label\na.jpg,cat\nb,cat \n")[:2] == ["cat", "cat"]
    assert "'cat '" in caplog.text
    assert read("file,label\na.jpg,caf\xe9\nb,cafe\u0301\n")[:2] == ["café", "café"]


def test_numbers(read):
    table = "id,label\n0,3.0\n1.0,3\n2,-1\n"
    assert read(table, ids="012", unlabelled=["-1"]) == ["3", "3", None]
    assert read(table, ids="012", unlabelled=[]) == ["3", "3", "-1"]
    assert read("id,label\n0,007\n1,1.50\n", ids="01") == ["007", "1.50"]


def test_a_later_file_corrects_an_earlier(read):
    assert read(CLEAN, "id,label\na.jpg,tea\nsub/b.JPG,\n")[:2] == ["tea", "NA"]


def test_written_names_are_no_formulas_and_read_back(read):
    names = ["=1+1", "@x", "+ve", "'=y", "a;=b", "-3", 'say "hi", 猫']
    ids = [f"-{number}.jpg" for number in range(len(names))]
    content = to_csv(("id", "label"), zip(ids, names, strict=True))
    assert b"'-0.jpg,'=1+1\n" in content
    assert b'"a;=b"' in content
    assert read(content, ids=ids) == names
