import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_models import MODELS, table
from scipy.io import savemat, wavfile
from simulated import record

import ssmikf
from ssmikf.cli import main

Y, U = (np.round(each, 4) for each in record(120))
DATA = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=120), "pluie": U, "debit": Y + 1000})
CLEAN = DATA.to_csv(index=False, lineterminator="\n")
MODEL = "--output debit --input pluie --lags 8 --kernel tc --noise white"
EXPECTED = ssmikf.FIR(DATA.debit, DATA.pluie, 8, kernel="tc", noise="white").fit().get_impulse_response().estimate[0]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(CLEAN)

    def run(line, status=0):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        assert not status or (printed.err.startswith("ssmikf: error: ") and printed.err.count("\n") == 1)
        return printed.err if status else printed.out

    return run


def check(run, files, options=MODEL, scale=1.0):
    run(f"fit {files} {options} --table out.csv")
    assert_allclose(pd.read_csv("out.csv").estimate, scale * EXPECTED, atol=1e-4 if scale != 1 else 1e-8)


def spelled(layout):
    return DATA.assign(date=DATA.date.dt.strftime(layout)).to_csv(index=False)


VARIANTS = {
    "semicolons and decimal commas": DATA.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": DATA.to_csv(index=False, decimal=","),
    "thousands": DATA.assign(debit=DATA.debit.map("{:,}".format)).to_csv(index=False),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "typeset minus signs": CLEAN.replace(",-", ",−"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "title and note": f"Debit, and pluie; by day\n\n{CLEAN}\nSource: the gauge\n",
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "units": CLEAN.replace("debit\n", "debit\nday,mm,m3/s\n"),
    "accents and case": CLEAN.replace("date,pluie,debit", "DATE, Pluie (mm) ,Débit").encode("cp1252"),
    "newest first": DATA[::-1].to_csv(index=False),
    "an unnamed index": DATA.set_index("date").rename_axis(None)[::-1].to_csv(),
} | {
    layout: spelled(layout)
    for layout in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00Z"]
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_gives_the_same_result(run, tmp_path, name):
    content = VARIANTS[name]
    (tmp_path / "saved.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    check(run, "saved.csv")


def test_other_formats_and_separate_files(run):
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="about")
        DATA.to_excel(book, sheet_name="data", startrow=2, index=False)
    DATA.set_index("date")[::-1].to_parquet("data.parquet")
    DATA.set_index("date").to_xarray().to_netcdf("classic.nc", engine="scipy")
    DATA.set_index("date").to_xarray().to_netcdf("hdf.nc", engine="h5netcdf")
    savemat("data.mat", {"pluie": U[:, None], "debit": Y, "Ts": 1.0})
    for name in "data.xlsx", "data.parquet", "classic.nc", "hdf.nc", "data.mat":
        check(run, name)
    wavfile.write("pluie.wav", 44_100, np.rint(U / 4 * 2**15).astype(np.int16))
    wavfile.write("debit.wav", 44_100, (Y / 8).astype(np.float32))
    check(run, "pluie.wav debit.wav", scale=0.5)
    DATA[::-1].to_csv("a.csv", columns=["date", "pluie"], header=["day", "value"], index=False, sep=";")
    DATA.to_csv("b.csv", columns=["date", "debit"], header=["when", "value"], index=False)
    check(run, "a.csv b.csv", MODEL.replace("debit", "b:value").replace("pluie", "a:value"))
    assert "say which, as in a:value" in run("fit a.csv b.csv --output value --input b:value", 1)


def test_from_a_table_to_a_picture_a_model_and_a_prediction(run, tmp_path):
    DATA.assign(debit=DATA.debit[:100]).dropna().to_csv("past.csv", index=False)
    assert "gain of pluie" in run("fit past.csv --output debit --input pluie --save model.nc --plot out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    forecast = pd.read_csv(io.StringIO(run("predict model.nc data.csv --plot next.pdf")), parse_dates=["date"])
    assert list(forecast.date) == list(DATA.date[100:])
    assert_allclose(forecast.estimate, DATA.debit[100:], atol=0.2)
    DATA.assign(pluie=-U)[:50].to_csv("other.csv", index=False)
    run("predict model.nc other.csv --table out.csv")
    assert_allclose(pd.read_csv("out.csv").estimate[15:], 1000 - Y[15:50], atol=0.2)
    assert "is known up to 2021-04-10" in run("predict model.nc --steps 3", 1)


def test_smooth_and_predict(run):
    run("smooth data.csv --output debit --x pluie --save curve.nc --table curve.csv --plot curve.svg")
    expected = ssmikf.Smoother(DATA.debit, DATA.pluie).fit()
    assert_allclose(pd.read_csv("curve.csv").estimate, expected.get_curve().estimate)
    assert_allclose(
        pd.read_csv(io.StringIO(run("predict curve.nc data.csv"))).estimate, expected.fittedvalues, rtol=1e-7
    )
    run("smooth data.csv --output debit --order 1 --save level.nc")
    assert "2021-05-02" in run("predict level.nc --steps 2") and "2021-01-01" in run("predict level.nc data.csv")


@pytest.mark.parametrize("name", ["automatic", "outputs", "counts", "additive"])
def test_any_saved_model_predicts(run, name):
    data = table(pd.date_range("2020", periods=80, name="date"))
    res = MODELS[name](data)
    res.save("model.nc")
    data[-4:].shift(4, freq="D").to_csv("new.csv")
    new = data[-4:].shift(4, freq="D")
    expected = (
        res.predict(new)
        if name == "additive"
        else res.forecast(
            4, new[["a", "b é"]] if name == "automatic" else new.a, exog=new.x if name == "automatic" else None
        )
    )
    assert_allclose(pd.read_csv(io.StringIO(run("predict model.nc new.csv"))).estimate, np.ravel(expected.T), rtol=1e-6)


def test_compare(run):
    run(
        "compare data.csv --output debit --input pluie --lags 8 --kernels tc di --engines information dense "
        "--table out.csv --plot out.png"
    )
    rows = pd.read_csv("out.csv")
    assert list(rows.kernel) == ["tc", "tc", "di", "di"] and rows.llf[0] == pytest.approx(rows.llf[1], abs=0.05)


def test_names_cannot_become_formulas(run):
    DATA.rename(columns={"pluie": "=1+1", "date": "@date"}).to_csv("odd.csv", index=False)
    run("fit odd.csv --output debit --input =1+1 --lags 3 --table out.csv --save m.nc")
    assert set(pd.read_csv("out.csv").input) == {"'=1+1"}
    assert run("predict m.nc odd.csv --time none").startswith("output,time")
    run("smooth odd.csv --output =1+1 --save s.nc")
    assert run("predict s.nc --steps 1").startswith("output,'@date,estimate,sd,lower,upper\n'=1+1,")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, "--input snow", "no column 'snow'; the columns are date, pluie, debit"),
        (CLEAN, "--time when", "no column 'when'"),
        (CLEAN, "--table bad.csv", "would be overwritten"),
        (CLEAN, "--save nowhere/m.nc", "folder"),
        (CLEAN, "--plot out.xyz", "picture's suffix"),
        (CLEAN, "--lags many", "--lags must be"),
        (CLEAN, "--kernel xx", "unknown kernel"),
        ("", "", "is empty"),
        (CLEAN.splitlines()[0], "", "no rows of data"),
        (CLEAN.replace(f"{U[5]}", "oops"), "", "'pluie' of bad.csv holds text ('oops'), first at row 7"),
        (CLEAN.replace("2021-01-06", "2021-01-05"), "", "duplicate time stamps"),
        (CLEAN.replace("2021-01-06", "soon"), "", "'soon' at row 7"),
        (CLEAN.replace(".", ","), "", "more cells than its header"),
        ("debit;pluie\n1,234;2\n2,345;1\n", "", "'1,234' at row 2, which is ambiguous; give --decimal"),
        ("date,debit,pluie\n01/02/2021,1,2\n03/04/2021,2,1\n04/04/2021,3,3\n", "", "ambiguous; give --dates"),
        ("PK\x03\x04\0\0\0", "", "is not text"),
    ],
)
def test_errors_are_one_line_that_names_the_cause(run, tmp_path, content, options, message):
    (tmp_path / "bad.csv").write_text(content)
    assert message in run(f"fit bad.csv {MODEL} {options}", 1)
    assert (tmp_path / "bad.csv").read_text() == content


def test_missing_files_and_arguments(run):
    assert "gone.csv: No such file" in run(f"fit gone.csv {MODEL}", 1)
    assert "not saved by ssmikf" in run("predict data.csv --steps 1", 1)
    assert "--input" in run("fit data.csv --output debit", 2)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ssmikf", "fit", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "--output" in done.stdout and "numpy" not in done.stderr
