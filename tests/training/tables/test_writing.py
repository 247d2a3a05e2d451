import csv

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clipsize.errors import ClipsizeError
from clipsize_training.tables import check_output, read_table, write_table

TABLE = pl.DataFrame(
    {
        "time": pl.Series([1706736600123456789, 1706736601000000000]).cast(pl.Datetime("ns", "UTC")),
        "=name": ["=1+1", "@ES"],
        "x": [-0.1 - 0.2, None],
    }
)


@pytest.mark.parametrize("name", ["t.csv", "t.CSV.GZ", "t.csv.zst", "t.parquet"])
@pytest.mark.parametrize("batches", [1, 3])
def test_what_is_written_is_read_back(name, batches, tmp_path):
    write_table(iter([TABLE] * batches), tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), pl.concat([TABLE] * batches), check_exact=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    write_table(TABLE, tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row[1] for row in rows] == ["'=name", "'=1+1", "'@ES"]
    assert float(rows[1][2]) < 0


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_an_error_midway_leaves_the_old_file(name, tmp_path):
    def batches():
        yield from (TABLE, TABLE)
        raise ClipsizeError("cut off")

    (tmp_path / name).write_text("old")
    with pytest.raises(ClipsizeError, match="cut off"):
        write_table(batches(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_or_a_name_that_is_no_tables_is_refused(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(ClipsizeError, match="also an input"):
        check_output(tmp_path / "link.csv", [tmp_path / "in.csv"])
    with pytest.raises(ClipsizeError, match="must end in"):
        check_output(tmp_path / "out.xlsx")
