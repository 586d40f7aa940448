import csv

import pandas as pd
import pytest

from pysleep.errors import InputError
from pysleep.tables.rows import read_tables, to_number, write_table

FORMULAS = ["=1+1", "+cmd", "-x", "@SUM(A1)", "\t=1"]


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_is_never_written_as_a_formula(tmp_path, suffix, separator, dtype):
    frame = pd.DataFrame({"=name": pd.Series(FORMULAS, dtype=dtype), "value": -1.5})
    path = write_table(frame, tmp_path / f"table{suffix}")
    with path.open(newline="") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert rows == [["'=name", "value"], *([f"'{text}", "-1.5"] for text in FORMULAS)]
    assert [row[0] for row in read_tables(path)[""][:5]] == ["=name", *FORMULAS[:4]]
    assert frame["=name"].tolist() == FORMULAS


def test_a_file_is_replaced_only_when_asked(tmp_path):
    path = write_table(pd.DataFrame({"a": [1]}), tmp_path / "new" / "table.csv")
    with pytest.raises(InputError, match="overwrite=True"):
        write_table(pd.DataFrame({"a": [2]}), path)
    assert path.read_text() == "a\n1\n"
    assert write_table(pd.DataFrame({"a": [2]}), path, overwrite=True).read_text() == "a\n2\n"


@pytest.mark.parametrize(
    ("cell", "number"),
    [("1,5", 1.5), ("-2e1", -20), ("\uff11\uff12", 12), ("inf", None), ("1e999", None), ("1_0", None), ("", None)],
)
def test_numbers(cell, number):
    assert to_number(cell) == number


@pytest.mark.parametrize("cell", ["1,320.0", "1.320,0", "1 320", "1\xa0320,0", "1'320"])
def test_thousands_that_leave_no_doubt(cell):
    assert to_number(cell) == 1320
