import json
from datetime import datetime

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet
from pydantic import BaseModel

from schemalint.data import formats, tables
from schemalint.errors import SchemalintError
from tests.data.reading import load_dataset


class Bill(BaseModel):
    amount_due: int
    paid: bool
    tags: list[str]


ROWS = [
    {"text": "Café, for two", "amount_due": 1200, "paid": True, "tags": ["a", "b"]},
    {"text": '"Tea" at noon', "amount_due": -7, "paid": False, "tags": []},
]
LINES = [json.dumps(row) for row in ROWS]
HEADER = "text,amount_due,paid,tags\n"
BODY = '"Café, for two",1200,true,"[""a"", ""b""]"\n"""Tea"" at noon",-7,false,[]\n'
COLUMNS = {key: [row[key] for row in ROWS] for key in ROWS[0]}
FORMS = {
    "plain.csv": HEADER + BODY,
    "windows.CSV": "\ufeff" + (HEADER + BODY).replace("\n", "\r\n"),
    "mac.csv": (HEADER + BODY).replace("\n", "\r"),
    "unicode.txt": (HEADER + BODY).encode("utf-16"),
    "excel.csv": (HEADER + BODY).replace("\n", "\r\n").encode("cp1252"),
    "title.csv": "Bills, March\nPaid,all\n\n Text ,Amount Due,PAID,Tags\n" + BODY + ",,,\n \n",
    "joined.csv": HEADER + BODY.replace('"\n"', '"\n' + HEADER + '"') + "Total,1193,,\n",
    "fenced.csv": "```csv\n" + HEADER + BODY + "```\n",
    "semicolons.csv": "sep=;\ntext;amountDue;paid;tags;\nCafé, for two;1,200;yes;a|b;\n"
    '"""Tea"" at noon";\u22127;NO;;\n',
    "unquoted.tsv": "text\tamount_due\tpaid\ttags\nCafe\u0301, for two\t$1200.00\t1\t['a', 'b']\n"
    '"Tea" at noon\t-7\t0\t[]\n',
    "lines.jsonl": "\n\n".join(LINES),
    "lines.json": "// bills\n" + ",\n".join(LINES) + ",\n",
    "cases.jsonl": LINES[0] + "\n" + LINES[1].replace("paid", "Paid"),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "bills", "examples": ROWS}),
    "keyed.json": json.dumps({"first": ROWS[0], "second": ROWS[1]}),
    "lists.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({key: dict(enumerate(cells)) for key, cells in COLUMNS.items()}),
    "split.json": json.dumps({"columns": [*COLUMNS], "data": [[*row.values()] for row in ROWS]}),
}


def write(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_is_the_rows(path):
    loaded, clean = load_dataset(path, Bill), load_dataset(ROWS, Bill)
    assert [{"text": item.input, **item.labels} for item in loaded.items] == ROWS
    assert (loaded.items, loaded.fingerprint) == (clean.items, clean.fingerprint)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_items(tmp_path, name):
    assert_is_the_rows(write(tmp_path, name, FORMS[name]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("words", ["naïve £5", "25°C ½", "“Größe” €5…", "€", "+AGE- ~{ab~}", ""])
def test_text_is_read_as_it_was_saved(tmp_path, encoding, words):
    path = write(tmp_path, "prompt.txt", f"{words}\r\n".encode(encoding))
    assert formats.read_text(path) == f"{words}\n"


@pytest.mark.parametrize(
    ("words", "encoding"),
    [("Где мой заказ", "cp1251"), ("注文はどこですか", "cp932"), ("Moja płatność", "cp1250")],
)
def test_another_code_page_is_refused_and_not_garbled(tmp_path, words, encoding):
    path = write(tmp_path, "a.csv", f"text,paid\n{words},1\n".encode(encoding))
    with pytest.raises(SchemalintError, match="save it as UTF-8"):
        load_dataset(path, Bill)


def test_a_workbook_with_notes_first_and_an_offset_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Bills")
    for row in [["March"], [], [None, *COLUMNS]]:
        sheet.append(row)
    for row in ROWS:
        sheet.append([None, row["text"], row["amount_due"], row["paid"], json.dumps(row["tags"])])
    book.save(tmp_path / "bills.xlsx")
    assert_is_the_rows(tmp_path / "bills.xlsx")
    sheet["C5"] = "many"
    book.save(tmp_path / "bills.xlsx")
    with pytest.raises(SchemalintError, match="sheet 'Bills', row 5, column 'amount_due'"):
        load_dataset(tmp_path / "bills.xlsx", Bill)


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!"])
def test_an_error_in_a_workbook_is_no_label_and_no_input(tmp_path, error):
    class Note(BaseModel):
        owner: str | None

    def load(rows):
        book = openpyxl.Workbook()
        for row in [["text", "owner"], *rows]:
            book.active.append(row)
        book.save(tmp_path / "notes.xlsx")
        return load_dataset(tmp_path / "notes.xlsx", Note)

    rows = [["Case 0", error], [error, "Al"], *([f"Case {n}", None] for n in range(1, 60))]
    with pytest.raises(SchemalintError, match=r"row 2, column 'owner'.*an error"):
        load(rows[:5])
    dataset = load(rows)
    assert [item.input for item in dataset.items] == [text for text, _ in rows[2:]]
    assert "row 3, with no input" in dataset.notices[1]
    assert "row 2, with a label in 'owner' that does not fit" in dataset.notices[2]


def test_parquet(tmp_path):
    parquet.write_table(pyarrow.table(COLUMNS), tmp_path / "bills.parquet")
    assert_is_the_rows(tmp_path / "bills.parquet")


def test_parquet_floats_of_32_bits_keep_their_decimals_at_any_depth(tmp_path):
    class Line(BaseModel):
        price: float

    class Receipt(BaseModel):
        tip: float | None
        lines: list[Line]
        taxes: dict[str, float]

    narrow = pyarrow.float32()
    schema = {
        "text": pyarrow.string(),
        "tip": narrow,
        "lines": pyarrow.list_(pyarrow.struct({"price": narrow})),
        "taxes": pyarrow.map_(pyarrow.string(), narrow),
    }
    rows = [
        {"text": "Lunch", "tip": 0.1, "lines": [{"price": 19.99}], "taxes": {"city": 0.07}},
        {"text": "Water", "tip": None, "lines": [], "taxes": {}},
    ]
    table = pyarrow.Table.from_pylist(rows, pyarrow.schema(schema))
    parquet.write_table(table, tmp_path / "receipts.parquet")
    loaded = load_dataset(tmp_path / "receipts.parquet", Receipt)
    assert [{"text": item.input, **item.labels} for item in loaded.items] == rows


def test_parquet_times_in_nanoseconds_are_cut_to_microseconds(tmp_path):
    class Visit(BaseModel):
        at: datetime

    columns = {
        "text": ["Called late in the evening"],
        "at": pyarrow.array([1_700_000_000_123_456_789], pyarrow.timestamp("ns")),
        "took": pyarrow.array([1_001], pyarrow.duration("ns")),
        "clock": pyarrow.array([[1_001]], pyarrow.list_(pyarrow.time64("ns"))),
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "visits.parquet")
    [item] = load_dataset(tmp_path / "visits.parquet", Visit).items
    assert item.labels == {"at": "2023-11-14T22:13:20.123456"}


def test_a_parquet_date_past_the_year_9999_is_refused(tmp_path):
    ends = pyarrow.array([0, 2**31 - 1], pyarrow.date32())
    parquet.write_table(pyarrow.table(COLUMNS | {"ends": ends}), tmp_path / "bills.parquet")
    with pytest.raises(SchemalintError, match=r"not a readable Parquet file: .*(date|days)"):
        load_dataset(tmp_path / "bills.parquet", Bill)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", HEADER, "no rows"),
        ("a.json", "[]", "no rows"),
        ("a.csv", HEADER + BODY + "Tea,1,200,true,[]\n", "row 4: 5 cells under 4"),
        ("a.csv", HEADER + '"Tea,1,true,[]\nJam,2,true,[]\n', "row 2: a quote"),
        ("a.csv", "text,paid,paid\nTea,1,0\n", "more than one column is called 'paid'"),
        ("a.csv", "text,paid,Paid\nTea,1,0\n", "both 'paid' and 'Paid'"),
        ("a.jsonl", f"{LINES[0]}\n{LINES[1][:-1]}\n{LINES[0]}", "line 2: invalid JSON"),
        ("a.jsonl", f"{LINES[0][:-1]}\n{LINES[1]}", "line 1: invalid JSON"),
        ("a.json", '{\n"rows": [\n{"a": 1},\n{"a" 2}]}', "line 4: invalid JSON"),
        ("a.jsonl", f"{LINES[0]}\n[1]", "row 2: expected an object"),
        ("a.json", "[" * 2_000_000, "too long or deep"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
        ("a.xlsx", HEADER, "not a readable workbook"),
        ("a.parquet", HEADER, "not a readable Parquet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_the_place(tmp_path, name, content, message):
    with pytest.raises(SchemalintError, match=message):
        load_dataset(write(tmp_path, name, content), Bill)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "none.csv", tmp_path):
        with pytest.raises(SchemalintError, match="cannot read"):
            load_dataset(path, Bill)


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl", "array.jsonl"])
@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, name, limit):
    for module in [formats] if limit == "MAX_BYTES" else [formats, tables]:
        monkeypatch.setattr(module, limit, 1)
    with pytest.raises(SchemalintError, match="pass a sample"):
        load_dataset(write(tmp_path, name, FORMS[name]), Bill)
