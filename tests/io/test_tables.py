import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ps4_hf.io import tables
from ps4_hf.io.names import safe_name
from ps4_hf.io.tables import read_table, write_table

ROWS = [{"speaker": "005", "start_time": "1.5", "text": "None"}, {"speaker": "李", "start_time": "2", "text": "a b"}]
CLEAN = "speaker,start_time,text\n005,1.5,None\n李,2,a b\n"


def table(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, options.pop("required", ["speaker", "text"]), **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN + "Total,3.5,\n",
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        CLEAN.replace("speaker,start_time,text", ' Speaker ,"Start Time",TEXT'),
        "sep=;\nSpeakers, in order; as of May\n\n" + CLEAN.replace(",", ";"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace("李", "speaker,start_time,text\n李"),
    ],
)
def test_a_table_however_it_was_saved(tmp_path, content):
    assert [row for _, row in table(tmp_path, content)] == ROWS


def test_only_a_row_of_totals_is_taken_for_one(tmp_path):
    assert table(tmp_path, "text,speaker,end\nin,Ann,1\ntotal,Ann,2\n").column("text") == ["in", "total"]
    assert table(tmp_path, "speaker,text,end\nSum,,1\nAnn,,2\nSum,,3\n").column("end") == ["1", "2", "3"]


def test_lines_count_from_the_top_of_the_file(tmp_path):
    read = table(tmp_path, 'Title\nspeaker,text\n\na,"two\nlines, ""quoted"""\nb\n')
    assert list(read) == [(4, {"speaker": "a", "text": 'two\nlines, "quoted"'}), (6, {"speaker": "b", "text": ""})]


def test_quotes_in_tab_separated_text_hide_no_rows(tmp_path):
    assert table(tmp_path, 'speaker\ttext\na\t"So he\nb\tsaid"\n').column("text") == ['"So he', 'said"']
    assert table(tmp_path, 'speaker\ttext\na\t"5"" wide"\n').column("text") == ['5" wide']


def test_an_alias_yields_to_the_real_name(tmp_path):
    assert table(tmp_path, "speaker,words\na,b\n", aliases={"words": "text"}).column("text") == ["b"]
    assert table(tmp_path, "speaker,words,text\na,1,b\n", aliases={"words": "text"}).column("text") == ["b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "the file is empty"),
        ("speaker;start\na;1\n", "no column is named text"),
        ("speaker,text,Text\n", "line 1: there are two columns for text"),
        ("speaker,text\na,b\na,yes, please\n", "line 3: 3 cells"),
        ('speaker,text\na,"open\nb,c\n', "line 2: a double quote is not closed"),
        ('speaker,text\na,"open\nb,"closed" here\n', "line 2: a double quote is not closed"),
        ("speaker,text\nJosé,b\n".encode("cp1252"), "line 2: it is not UTF-8"),
        (CLEAN[:30].encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        table(tmp_path, content)


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than the limit"):
        table(tmp_path, CLEAN)


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    texts = ["=1+1", "+cmd", "-so, well", "@home", 'a "b"\nc', "'tis"]
    write_table(tmp_path / "out.csv", ["text", "score", "absent"], ({"text": text, "score": -0.5} for text in texts))
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = list(csv.reader(file))[1:]
    assert [row[0][0] for row in cells] == [*"''''a'"] and {tuple(row[1:]) for row in cells} == {("-0.5", "")}
    assert read_table(tmp_path / "out.csv", ["text"]).column("text") == texts


@given(
    st.text() | st.sampled_from(["..", "../x", "a/b", "CON", "nul.txt", "-rf", "x" * 300, "语" * 99, "a.", "\udcff"])
)
def test_safe_names_stay_in_their_folder(text):
    name = safe_name(text)
    assert Path("folder", name).parent == Path("folder") and 0 < len(name.encode()) <= 100
    assert name[0] not in ".-" and name[-1] != "." and not set(name) & set("/\\:*?\"'<>| \0$")
    assert safe_name(name) == name and name.upper() != "CON"


def test_safe_names_keep_ids_and_tell_others_apart():
    assert all(safe_name(name) == name for name in ["AISHELL-4_S01_005-F_1.00_7.25", "李雷", "José"])
    assert len({safe_name(name) for name in ["A/B", "A B", "A_B", "A:B"]}) == 4
