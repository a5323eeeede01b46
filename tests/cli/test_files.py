"""Files as weather services, gauges, loggers and spreadsheets write them."""

import datetime
import warnings
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat, wavfile
from simulated import record

import ssmikf
from ssmikf.cli import main
from ssmikf.cli.files.cells import Spelling, declared_codes
from ssmikf.cli.files.sources import Sources
from ssmikf.cli.reading import missing_codes

V = np.round(10 + record(72)[1], 2)
DAYS = pd.date_range("2019-12-01", periods=72)
HOURS = pd.date_range("2019-12-30 01:00", periods=72, freq="h")
MINUTES = pd.date_range("2019-12-31 20:00", periods=72, freq="10min")
MONTHS = pd.date_range("1998-01-01", periods=72, freq="MS")
WEEKS = pd.date_range("2020-06-01", periods=72, freq="7D")
QUARTERS = pd.date_range("1998-01-01", periods=72, freq="QS")
BEFORE = HOURS - pd.Timedelta("1h")  # the day that an hour from 1 to 24 belongs to
CLEAN = pd.DataFrame({"date": DAYS, "u": V[::-1], "v": V}).to_csv(index=False, lineterminator="\n")
UNTIMED = pd.DataFrame({"u": V[::-1], "v": V}).to_csv(index=False, lineterminator="\n")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(file, name="v", time=None, missing=()):
    codes, words = missing_codes(missing)
    return Sources([Path(file)], [name], time, Spelling(missing=words), codes).series(name)


def read_text(text, *args, **options):
    Path("data.txt").write_text(text, "utf-8")
    return read("data.txt", *args, **options)


def write_book(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("data.xlsx")
    return "data.xlsx"


def write_hdf_mat(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(np.transpose(values))
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "note" else "double")
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def gapped(rows):
    return np.where(np.isin(np.arange(72), rows), np.nan, V)


def serial(stamps):
    return np.round((stamps - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"), 5)


TIMES = {
    "year and month": (MONTHS, {"year": MONTHS.year, "month": MONTHS.month}),
    "month by name, then year": (MONTHS, {"Month": MONTHS.strftime("%B"), "Year": MONTHS.year}),
    "a year given once": (MONTHS, {"Jahr": MONTHS.year.where(MONTHS.month == 1), "Monat": MONTHS.month}),
    "year and quarter": (QUARTERS, {"year": QUARTERS.year, "quarter": [f"Q{q}" for q in QUARTERS.quarter]}),
    "year and week": (WEEKS, {"site": "a", "year": WEEKS.strftime("%G"), "week": WEEKS.strftime("%V")}),
    "year, month and day": (DAYS, {"id": 7, "YEAR": DAYS.year, "MO": DAYS.month, "DY": DAYS.day}),
    "day of year": (DAYS, {"year": DAYS.year, "doy": DAYS.day_of_year}),
    "a buoy": (MINUTES, {k: MINUTES.strftime(f"%{f}") for k, f in zip(["#YY", "MM", "DD", "hh", "mm"], "ymdHM")}),
    "an old logger": (MINUTES, {"Year": MINUTES.year, "Day": MINUTES.day_of_year, "Time": MINUTES.strftime("%H%M")}),
    "date and time": (HOURS, {"Datum": HOURS.strftime("%d-%m-%Y"), "Tijd": HOURS.strftime("%X")}),
    "time and date": (HOURS, {"Time": HOURS.strftime("%I:%M %p"), "Date": HOURS.strftime("%m/%d/%Y")}),
    "a time of any name": (HOURS, {"giorno": HOURS.date, "orario": HOURS.strftime("%H:%M")}),
    "hours 1 to 24": (HOURS, {"date": BEFORE.date, "hour": BEFORE.hour + 1}),
    "compact, with hours": (HOURS, {"STN": 260, "YYYYMMDD": BEFORE.strftime("%Y%m%d"), "HH": BEFORE.hour + 1}),
    "24:00": (HOURS, {"date": BEFORE.date, "time": [f"{h + 1}:00" for h in BEFORE.hour]}),
    "24:00 in a stamp": (HOURS, {"when": [f"{t:%Y-%m-%d} {t.hour + 1:02}:00" for t in BEFORE]}),
    "dotted times": (HOURS, {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H.%M.%S")}),
    "intervals": (HOURS, {"date": HOURS.date, "hour": [f"{h:02}:00-{(h + 1) % 24:02}:00" for h in HOURS.hour]}),
    "dated intervals": (BEFORE, {"MTU": BEFORE.strftime("%d.%m.%Y %H:%M") + HOURS.strftime(" - %d.%m.%Y %H:%M")}),
    "days of an experiment": (HOURS - HOURS[0].normalize(), {"day": np.arange(1, 73) // 24, "hour": HOURS.hour}),
    "a year and a month's name": (MONTHS, {"Title": MONTHS.strftime("%Y %b").str.upper()}),
    "compact hours": (HOURS, {"id": 44, "MESS_DATUM": HOURS.strftime("%Y%m%d%H")}),
    "compact minutes": (MINUTES, {"TIMESTAMP_START": MINUTES.strftime("%Y%m%d%H%M")}),
    "a colon after the digits": (MINUTES, {"obs": MINUTES.strftime("%Y%m%d:%H%M")}),
    "underscores": (DAYS, {"obs": DAYS.strftime("%Y_%m_%d")}),
    "an underscore before the time": (HOURS, {"Times": HOURS.strftime("%Y-%m-%d_%H:%M:%S")}),
    "Japanese dates": (DAYS, {"obs": [f"{t.year}年{t.month}月{t.day}日" for t in DAYS]}),
    "compact months": (MONTHS, {"": MONTHS.strftime("%Y%m")}),
    "months as decimals": (MONTHS, {"Date": MONTHS.year + MONTHS.month / 100}),
    "compact weeks": (WEEKS, {"week": WEEKS.strftime("%G%V")}),
    "ISO weeks": (WEEKS, {"period": WEEKS.strftime("%G-W%V")}),
    "compact, day first": (DAYS, {"date": DAYS.strftime("%d%m%Y")}),
    "compact, short year": (DAYS, {"date": DAYS.strftime("%y%m%d")}),
    "month names": (DAYS, {"when": DAYS.strftime("%d %b %Y")}),
    "serial days": (MONTHS, {"Date": serial(MONTHS)}),
    "serial minutes": (MINUTES, {"DateTime": serial(MINUTES)}),
    "a serial day and its fraction": (HOURS, {"date": serial(HOURS) // 1, "time": np.round(HOURS.hour / 24, 6)}),
    "past midnight": (MINUTES - MINUTES[0].normalize(), {"time": MINUTES.strftime("%H:%M:%S")}),
}


@pytest.mark.parametrize("name", TIMES)
@pytest.mark.parametrize("newest_first", [False, True])
def test_times_however_they_are_split_or_spelled(name, newest_first):
    stamps, columns = TIMES[name]
    table = pd.DataFrame(columns | {"v": V})
    if newest_first and name not in ("a year given once", "past midnight"):
        table = table[::-1]
    found = read_text(table.to_csv(index=False)).sort_index()
    assert list(found.index) == list(stamps)
    assert_array_equal(found, V)


@pytest.mark.parametrize("time", [None, "YYYYMMDD"])
def test_compact_dates_under_a_commented_header_and_a_blank_line(time):
    rows = "".join(f"  260,{day:%Y%m%d},  {v}\n" for day, v in zip(DAYS, V))
    found = read_text(f"# v : daily sum of rain (-1 for a trace)\n# STN,YYYYMMDD,   v\n\n{rows}", time=time)
    assert list(found.index) == list(DAYS)


def test_a_named_time_is_refined_too():
    assert list(read_text(pd.DataFrame(TIMES["hours 1 to 24"][1] | {"v": V}).to_csv(), time="date").index) == list(
        HOURS
    )


@pytest.mark.parametrize(
    "columns",
    [{"sunrise": "07:15"}, {"min": np.arange(72) % 9}, {"hour": np.arange(72) % 5}, {"year": DAYS.year, "mm": 3}],
)
def test_other_columns_do_not_move_distinct_dates(columns):
    assert list(read_text(pd.DataFrame({"date": DAYS, **columns, "v": V}).to_csv(index=False)).index) == list(DAYS)


@pytest.mark.parametrize("name", ["T", "time"])
def test_a_temperature_or_a_reaction_time_is_not_the_clock(name):
    assert isinstance(read_text(UNTIMED.replace("u,v", f"{name},v"), name), np.ndarray)


@pytest.mark.parametrize("columns", [{"Q": V}, {"mm": V}, {"month": np.arange(72) % 12 + 1}])
def test_other_columns_do_not_move_distinct_years(columns):
    table = pd.DataFrame({"year": range(1900, 1972), **columns, "v": V})
    assert list(read_text(table.to_csv(index=False)).index) == list(table.year)


@pytest.mark.parametrize(("name", "step"), [("sample", 1), ("Elapsed (s)", 0.1), ("countdown", -20)])
def test_a_count_that_skips_rows_is_not_passed_over(name, step):
    table = pd.DataFrame({name: step * np.arange(72), "v": V})
    assert_array_equal(read_text(table.to_csv(index=False)), V)
    text = table.drop([20, 21]).to_csv(index=False)
    with pytest.raises(ValueError, match="jumps at row 22; give --time"):
        read_text(text)
    assert_allclose(read_text(text, time=name).index, table[name].drop([20, 21]))
    assert len(read_text(text, time="none")) == 70


def test_row_numbers_in_parquet_show_absent_rows():
    pd.DataFrame({"v": V}).drop([20, 21]).to_parquet("data.parquet")
    with pytest.raises(ValueError, match="give --time 'index'"):
        read("data.parquet")


def test_a_time_with_a_unit_keeps_its_gaps():
    assert list(read_text("v,Time(s)\n1,0\n2,0.5\n3,2\n").index) == [0, 0.5, 2]


def test_a_date_that_does_not_exist_is_named():
    with pytest.raises(ValueError, match="row 3 of data.txt has year 2021, month 2, day 30, which is no date"):
        read_text("year,month,day,v\n2021,2,28,1\n2021,2,30,2\n")


@pytest.mark.parametrize(("start", "zone"), [("2021-10-30", "Europe/Paris"), ("2021-11-06", "America/Chicago")])
def test_offsets_across_a_clock_change(start, zone):
    stamps = pd.date_range(start, periods=72, freq="h", tz=zone)
    assert list(read_text(pd.DataFrame({"time": stamps, "v": V}).to_csv(index=False)).index) == list(stamps)


def test_a_workbook_with_a_date_and_a_time_of_day():
    rows = [[t.date(), datetime.timedelta(hours=t.hour + 1), v] for t, v in zip(BEFORE, V)]
    assert list(read(write_book([["date", "time", "v"], *rows])).index) == list(HOURS)
    rows = [[t.date(), t.time(), v] for t, v in zip(HOURS, V)]
    assert list(read(write_book([["date", "time", "v"], *rows])).index) == list(HOURS)


@pytest.mark.parametrize("index", [MONTHS.to_period("M"), MONTHS, pd.Index(np.arange(72) / 4)])
def test_an_unnamed_index_in_parquet_keeps_its_gaps(index):
    table = pd.DataFrame({"v": V}, index).drop(index[5:9])
    table.to_parquet("data.parquet")
    assert list(read("data.parquet").index) == list(table.index)


BODY = CLEAN.partition("\n")[2]
LAYOUTS = {
    "a logger": '"TOA5","x","CR1000"\n"TIMESTAMP","u","v"\n"TS","RN","Deg C"\n"","","Avg"\n' + BODY,
    "a gauge": "# made up\n" * 300 + f"datetime,u,v\n20d,14n,14n\n{BODY}".replace(",", "\t"),
    "units that are numbers": f"date,u,v\nunit,1,m3/s\n{BODY}",
    "a name in merged cells": f"Date,Readings,\n,u,v\n{BODY}",
    "a total": f"{CLEAN}Total,1,{V.sum()}\n",
    "statistics": f"{CLEAN}\nMean,1,2\nStd dev,1,2\n",
    "a total with no label": f"{CLEAN},{V.sum():.2f},{V.sum():.2f}\n",
    "subtotals": CLEAN.replace("2020-01-01", "Total 2019,5,5\n2020-01-01"),
    "footnotes": f'{CLEAN},,latest is an estimate\n"a","b"\nSource: one, two, three, four, five, six\n(1) 2020 only\n',
    "joined files": f"date,u,v\nday,mm,mm\n{BODY}".replace("2020-01-01", "date,u,v\nday,mm,mm\n2020-01-01"),
    "a row of NA": CLEAN.replace("2020-01-01", "NA,NA,NA\n2020-01-01"),
    "spaces under a comment mark": "# " + CLEAN.replace(",", "  "),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_rows_that_are_not_data_are_skipped(name):
    found = read_text(LAYOUTS[name])
    assert list(found.index) == list(DAYS)
    assert_array_equal(found, V)


@pytest.mark.parametrize("last", ["Total,{0},{0}", ",{0},{0}", "Average,1,2", "see the notes,,"])
def test_a_total_is_no_sample_in_a_file_without_times(last):
    rows = "".join(f"s{k},{v},{v}\n" for k, v in enumerate(V))
    assert_array_equal(read_text(f"sample,u,v\nid,-,m\n{rows}{last.format(round(V.sum(), 2))}\n"), V)


def test_dots_that_may_group_thousands_are_left_to_the_decimal_mark():
    Path("data.csv").write_text("date;v\n01.02.2020;1.250\n02.02.2020;980\n")
    assert list(Sources([Path("data.csv")], ["v"], None, Spelling(","), {}).series("v")) == [1250, 980]


def test_a_footnote_in_a_workbook():
    rows = [["Date", "v"], *([1950 + k, v] for k, v in enumerate(V)), [None, "latest is an estimate"]]
    assert read(write_book(rows)).to_dict() == dict(enumerate(V, 1950))


def test_doubtful_rows_are_reported():
    with pytest.warns(UserWarning, match=r"row 74 of data.txt \('tomorrow'\) is skipped"):
        read_text(f"{CLEAN}tomorrow,1,2\n")
    with pytest.warns(UserWarning, match="row 3 of data.txt has fewer cells"):
        read_text("u v w\n1 2 3\n4   6\n7 8 9\n")
    with pytest.raises(ValueError, match=r"holds text \('about 1'\), first at row 2"):
        read_text(UNTIMED.replace("\n", "\n2,about 1\n", 1))


@pytest.mark.parametrize("mark", ["NA", "#N/A", "NaN", "***", "#DIV/0!", "."])
def test_a_row_of_marks_is_a_missing_sample_where_there_are_no_times(mark):
    rows = [["u", "v"], *([mark, mark] if k in (0, 30, 31) else [v, v] for k, v in enumerate(V))]
    assert_array_equal(read_text("\n".join(f"{u},{v}" for u, v in rows)), gapped([0, 30, 31]))
    assert_array_equal(read(write_book(rows)), gapped([0, 30, 31]))


@pytest.mark.parametrize("columns", [["v"], ["u", "v"]])
@pytest.mark.parametrize("rows", [[30], [k for k in range(1, 71) if k % 7 not in (0, 3)]])
def test_a_blank_row_that_could_be_a_missing_sample_is_refused(columns, rows):
    grid = [columns, *([None if np.isnan(v) else v] * len(columns) for v in gapped(rows))]
    Path("data.csv").write_text("\n".join(",".join(str(cell or "") for cell in row) for row in grid))
    for file in "data.csv", write_book(grid):
        with pytest.raises(ValueError, match=f"row {rows[0] + 2} is blank; give --missing '' .* --skip-blank-rows"):
            read(file)
        assert_array_equal(read(file, missing=("",)), gapped(rows))
        skipping = Sources([Path(file)], ["v"], None, Spelling(skip_blanks=True), {})
        assert_array_equal(skipping.series("v"), np.delete(V, rows))


def test_a_lone_column_keeps_its_first_blanks():
    assert_array_equal(read_text("v\n\n1\n2\n", missing=("",)), [np.nan, 1, 2])


def test_an_empty_line_among_rows_with_separators_is_no_sample():
    with pytest.warns(UserWarning, match="row 3 is blank; such rows are skipped"):
        assert_array_equal(read_text(UNTIMED.replace(f",{V[0]}\n", f",{V[0]}\n\n", 1)), V)
    assert_array_equal(read_text(UNTIMED.replace("\n", "\n\n")), V)


@pytest.mark.parametrize(
    ("note", "codes"),
    [
        ("# Missing value: -999.9", [-999.9]),
        ("NODATA_value -9999", [-9999]),
        ("99.99 = no data; lowest reading -12.5", [99.99]),
        ("Fehlwerte sind mit -999,0 gekennzeichnet.", [-999]),
        ("_FillValue = 1e+20", [1e20]),
        ("Missing values: 0", []),
        ("12 days missing in 1999, from 1999-03-01; 99% complete", []),
    ],
)
def test_codes_that_a_note_declares(note, codes):
    assert declared_codes([note]) == codes


@pytest.mark.parametrize(
    ("layout", "code", "missing"),
    [
        ("# missing data are -200\n{}", "-200.0", ()),
        ("{}-99.9 means not available\n", "-99.9", ()),
        ("TOA5,station\n{}", "-7999", ()),
        ("{}", "-9999.00", ("-9999",)),
        ("{}", "Ice", ("-1", "Ice")),
    ],
)
def test_declared_codes_are_missing(layout, code, missing):
    table = pd.DataFrame({"date": DAYS, "v": gapped([3, 40])}).to_csv(index=False, na_rep=code)
    assert_array_equal(read_text(layout.format(table), missing=missing), gapped([3, 40]))


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize(
    ("dtype", "cell", "attributes"),
    [
        ("f4", 9.969209968386869e36, {}),
        ("f8", 9.969209968386869e36, {}),
        ("i2", -32767, {"scale_factor": 0.01}),
        ("f8", -5, {"valid_range": [0.0, 50.0]}),
        ("f8", 51, {"valid_max": 50.0}),
        ("i2", 5001, {"scale_factor": 0.01, "valid_range": np.int16([0, 5000])}),
        ("i2", 5001, {"scale_factor": 0.01, "valid_range": [0.0, 50.0]}),
        ("f4", -99.9, {"missing_value": np.float32(-99.9)}),
    ],
)
def test_netcdf_cells_that_hold_no_value(engine, dtype, cell, attributes):
    stored = np.nan_to_num(np.round(gapped([3, 40]) / attributes.get("scale_factor", 1), 2), nan=cell).astype(dtype)
    data = xr.Dataset({"v": ("time", stored, attributes)}, {"time": DAYS})
    data.to_netcdf("data.nc", engine=engine, encoding={"v": {"_FillValue": None}})
    assert_allclose(read("data.nc"), gapped([3, 40]), rtol=1e-6)


@pytest.mark.parametrize("stations", [3, 72, 100])
@pytest.mark.parametrize("dim", ["time", "valid"])
def test_netcdf_is_read_by_dimension(stations, dim):
    wide = V + np.arange(stations)[:, None]
    grid = (("x", "y", dim), np.zeros((2, 2, 72)))
    xr.Dataset({"v": (dim, V), "w": (("station", dim), wide), "grid": grid}, {dim: DAYS}).to_netcdf("data.nc")
    assert_array_equal(read("data.nc"), V)
    assert read("data.nc", "w.3").to_dict() == dict(zip(DAYS, wide[2]))
    with pytest.raises(ValueError, match="'grid' of data.nc has the dimensions"):
        read("data.nc", "grid")


def test_netcdf_months():
    xr.Dataset({"v": ("T", V)}, {"T": ("T", 456.5 + np.arange(72), {"units": "months since 1960-01-01"})}).to_netcdf(
        "m.nc"
    )
    assert list(read("m.nc").index) == list(MONTHS)


@pytest.mark.parametrize(("calendar", "step"), [("360_day", "D"), ("noleap", "D"), ("noleap", "MS")])
def test_netcdf_calendars_keep_their_gaps(calendar, step):
    y, u = record(150)
    time = xr.date_range("2000-01-01", periods=150, freq=step, calendar=calendar, use_cftime=True)
    y[70:75] = u[70:75] = np.nan
    xr.Dataset({"y": ("time", y), "u": ("time", u)}, {"time": time}).dropna("time").to_netcdf("data.nc")
    line = "fit data.nc --output y --input u --lags 9 --kernel tc --noise 0 --table out.csv --save m.nc --plot p.png"
    assert main(line.split()) == 0
    expected = ssmikf.FIR(y, u, 9, kernel="tc", noise=0).fit().impulse_responses(9)
    assert_allclose(pd.read_csv("out.csv").estimate, expected)
    xr.Dataset({"u": ("time", u[:3])}, {"time": time[-3:].shift(3, step)}).to_netcdf("new.nc")
    assert main(["predict", "m.nc", "new.nc", "--table", "out.csv"]) == 0
    assert list(pd.read_csv("out.csv").time.str[:10]) == list(time[-3:].shift(3, step).strftime("%Y-%m-%d"))


def test_netcdf_dates_written_as_digits():
    digits = HOURS.strftime("%Y%m%d").astype(float) + HOURS.hour / 24
    xr.Dataset({"v": ("time", V)}, {"time": ("time", digits, {"units": "day as %Y%m%d.%f"})}).to_netcdf("data.nc")
    assert list(read("data.nc").index) == list(HOURS)


def test_stata_labels_make_a_category_only_if_every_value_has_one():
    table = pd.DataFrame(
        {"month": MONTHS, "v": np.arange(72.0) % 5, "kind": pd.Categorical(["b", "a"] * 36, ["b", "a"])}
    )
    table.to_stata("data.dta", write_index=False, convert_dates={"month": "tm"}, value_labels={"v": {4: "refused"}})
    sources = Sources([Path("data.dta")], ["v", "kind"], None, Spelling(), {})
    assert sources.is_categorical("kind") and not sources.is_categorical("v")
    assert list(sources.series("kind", True).cat.categories) == ["b", "a"]
    with pytest.raises(ValueError, match="holds text .'refused'.*--missing"):
        sources.series("v")
    found = read("data.dta", missing=["refused"])
    assert list(found.index) == list(MONTHS)
    assert_array_equal(found, table.v.where(table.v < 4))


def test_both_kinds_of_mat_file_hold_structs_and_matrices():
    matrix = np.column_stack([V, -V])
    savemat("old.mat", {"run": {"v": V}, "m": matrix})
    write_hdf_mat("new.mat", {"run/v": V, "m": matrix, "note": np.ones(72)})
    for file in "old.mat", "new.mat":
        assert_array_equal(read(file, "run.v"), V)
        assert_array_equal(read(file, "m.2"), -V)
    with pytest.raises(ValueError, match="no column 'note'"):
        read("new.mat", "note")


def test_a_name_stands_for_all_channels():
    y, u = record(300, sd=0.001)
    wavfile.write("mic.wav", 8000, np.column_stack([y, -2 * y]).astype(np.float32))
    wavfile.write("sweep.wav", 8000, u.astype(np.float32))
    for pattern in "mic", "mic.*":
        line = f"fit mic.wav sweep.wav --output {pattern} --input sweep --lags 20 --kernel tc --noise 0 --table t.csv"
        assert main(line.split()) == 0
        gains = pd.read_csv("t.csv").groupby("output").estimate.sum()
        assert gains.to_dict() == pytest.approx({"mic.1": 1, "mic.2": -2}, abs=0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_survive_each_encoding(encoding):
    Path("data.csv").write_text(CLEAN.replace(",v", ",Débit m³/s €"), encoding)
    assert_array_equal(read("data.csv", "Débit m³/s €"), V)


WRITERS = {
    "data.csv": lambda table, path: table.to_csv(path, index=False, na_rep="NA"),
    "data.txt": lambda table, path: table.to_csv(path, index=False, na_rep="-", sep=";", decimal=","),
    "data.tsv": lambda table, path: table.to_csv(path, index=False, na_rep="NaN", sep="\t", encoding="utf-16"),
    "data.xlsx": lambda table, path: table.to_excel(path, index=False, na_rep="#N/A"),
    "data.parquet": lambda table, path: table.to_parquet(path),
    "data.dta": lambda table, path: table.to_stata(path, write_index=False),
    "data.cdf": lambda table, path: table.to_xarray().to_netcdf(path, engine="scipy"),
    "data.nc": lambda table, path: table.to_xarray().to_netcdf(path, engine="h5netcdf"),
    "old.mat": lambda table, path: savemat(path, table.to_dict("list")),
    "new.mat": lambda table, path: write_hdf_mat(path, table.to_dict("list")),
    "data.wav": lambda table, path: wavfile.write(path, 100, table.to_numpy()),
}


@pytest.mark.parametrize(("seed", "step"), list(enumerate([None, None, "D", "MS", "15min", "B"])))
def test_one_record_gives_one_answer_in_every_format(seed, step):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-7, 7)
    y, u = record(80, seed)
    untimed = pd.DataFrame({"u": u, "y": scale * y})
    untimed.iloc[rng.integers(1, 79, 3)] = np.nan
    timed = untimed.assign(date=pd.date_range("2001", periods=80, freq=step or "D")).dropna()[::-1]
    with warnings.catch_warnings(action="ignore"):
        expected = ssmikf.FIR(untimed.y, untimed.u, 5, kernel="tc", noise=0).fit().get_impulse_response().estimate[0]
    for file, write in WRITERS.items():
        write(timed.reset_index(drop=True) if step and file[-3:] not in ("mat", "wav") else untimed, file)
        columns = "--input data.1 --output data.2" if file == "data.wav" else "--input u --output y"
        assert main(f"fit {file} {columns} --lags 5 --kernel tc --noise 0 --table out.csv".split()) == 0
        assert_allclose(pd.read_csv("out.csv").estimate, expected, atol=1e-6 * scale, err_msg=file)
