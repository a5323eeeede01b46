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


def test_too_many_steps_are_refused_before_anything_is_read(run):
    assert "--steps: must be from 1 to 10,000,000" in run("predict gone.nc --steps 1000000000", 2)


def test_saving_says_that_the_file_holds_the_data(run):
    assert "holds the data" in " ".join(run("fit --help").split())


def test_a_note_never_goes_into_the_table(run, monkeypatch):
    run(f"fit data.csv {MODEL} --save model.nc")
    monkeypatch.setattr(sys, "stderr", None)
    assert "ssmikf" not in run("predict model.nc data.csv")


def gains(path="out.csv"):
    return pd.read_csv(path).groupby("input").estimate.sum().to_dict()


@pytest.mark.parametrize("code", [-9999, -200])
def test_an_undeclared_code_is_named_and_then_missing(run, code):
    coded = DATA.assign(pluie=DATA.pluie.mask(DATA.index.isin([20, 50, 90, 110]), code))
    coded[:100].to_csv("coded.csv", index=False)
    assert f"--missing {code}" in run(f"fit coded.csv {MODEL}", 1)
    for setting in code, f"pluie={code}":
        run(f"fit coded.csv {MODEL} --missing {setting} --table out.csv --save model.nc")
        assert gains()["pluie"] == pytest.approx(EXPECTED.sum().item(), abs=0.05)
    coded.to_csv("later.csv", index=False)  # the model remembers the code
    assert pd.read_csv(io.StringIO(run("predict model.nc later.csv"))).estimate.between(998, 1002).all()
    run(f"fit coded.csv {MODEL} --missing none")
    assert "--missing names 'snow'" in run(f"fit coded.csv {MODEL} --missing snow=1", 1)


def test_smooth_names_a_code_too(run):
    DATA[:12].assign(debit=[10, 11, 13, 12, 14, -9999, 15, 16, 15, 17, 18, 17]).to_csv("coded.csv", index=False)
    assert "--missing -9999" in run("smooth coded.csv --output debit", 1)
    run("smooth coded.csv --output debit --missing -9999 --table out.csv")
    assert pd.read_csv("out.csv").estimate[5] == pytest.approx(14, abs=0.5)
    run("smooth coded.csv --output debit --missing none")


@pytest.mark.parametrize("outputs", ["", "--output twice", "--output twice --correlated"])
def test_predict_can_be_told_that_a_code_is_data(run, outputs):
    DATA.assign(twice=2 * Y + 0.01 * U[::-1]).to_csv("data.csv", index=False)
    run(f"fit data.csv {MODEL} {outputs} --save model.nc")
    pd.DataFrame({"pluie": [0.1, 9999, 0.3]}).to_csv("later.csv", index=False)
    assert "--missing none" in run("predict model.nc later.csv --steps 3", 1)
    for setting in "none", "pluie=none":
        run(f"predict model.nc later.csv --steps 3 --missing {setting} --table out.csv")
        assert pd.read_csv("out.csv").estimate[1] == pytest.approx(1000 + 9999 * EXPECTED[0].item(), rel=0.05)


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize(("names", "option"), [(["none", "face", "house"], ""), ([0, 1, 2], "--categorical event")])
def test_a_category_has_a_response_for_each_level(run, dated, names, option):
    rng = np.random.default_rng(0)
    event = rng.integers(0, 3, 200)
    effect = np.array([0.0, 2.0, -1.0])
    table = pd.DataFrame({"date": pd.date_range("2020", periods=200), "event": np.take(names, event)})
    table["y"] = np.convolve(effect[event], [0.5, 0.5])[:200] + 0.01 * rng.standard_normal(200)
    table = table if dated else table.drop(columns="date")
    table[:190].to_csv("past.csv", index=False)
    table[190:].to_csv("later.csv", index=False)
    run(f"fit past.csv --output y --input event {option} --lags event=3 --kernel tc --table out.csv --save model.nc")
    first, *others = np.argsort(names)
    assert gains() == pytest.approx({f"event[{names[k]}]": effect[k] - effect[first] for k in others}, abs=0.02)
    forecast = pd.read_csv(io.StringIO(run("predict model.nc later.csv --steps 10")))
    assert_allclose(forecast.estimate, table.y[190:], atol=0.05)


@pytest.mark.parametrize("files", ["daily.csv monthly.csv", "both.csv"])
def test_a_coarser_input_needs_a_rule(run, files):
    y, u = record(731)
    days = pd.date_range("2020", periods=731, name="date")
    pump = pd.Series(np.random.default_rng(1).uniform(0, 5, 24), days[days.day == 1], name="pump")
    daily = pd.DataFrame({"u": u, "y": y - 2 * pump.reindex(days).ffill()})
    daily.assign(y=daily.y[:"2021-10"], pump=pump).to_csv("both.csv")
    daily[:"2021-10"].to_csv("daily.csv")
    pump[:"2021-10"].to_csv("monthly.csv")
    line = f"fit {files} --output y --input u --input pump --lags 14D --kernel tc --noise white"
    assert "--between pump=hold" in run(line, 1)
    run(f"{line} --between pump=hold --table out.csv --save model.nc")
    assert gains() == pytest.approx({"u": 1, "pump": -2}, abs=0.05) and pd.read_csv("out.csv").lag.max() == 14
    forecast = pd.read_csv(io.StringIO(run("predict model.nc both.csv")))
    assert_allclose(forecast.estimate, daily.y["2021-11":], atol=0.25)


def test_an_output_of_totals_is_forecast_by_period(run):
    y, u = record(252, g=np.array([1.0, 0.6, 0.4]))
    months = pd.date_range("2000", periods=252, freq="MS", name="date")
    totals = pd.Series(y, months, name="y").resample("QS").sum()
    totals[:-4].to_csv("y.csv")
    pd.Series(u, months, name="u")[:-12].to_csv("u.csv")
    pd.Series(u, months, name="u")[-12:-1].to_csv("later.csv")
    line = "fit y.csv u.csv --output y --input u --lags 5 --kernel tc --noise white"
    run(f"{line} --aggregate sum --table out.csv --save model.nc")
    assert gains()["u"] == pytest.approx(2, abs=0.05)
    forecast = pd.read_csv(io.StringIO(run("predict model.nc later.csv")), parse_dates=["date"])
    assert list(forecast.date) == list(totals.index[-4:-1])
    assert_allclose(forecast.estimate, totals[-4:-1], atol=0.3)


def test_lags_as_a_list(run):
    y, u = record(200, g=np.array([1.0, 0.5, *[0] * 10, -0.7]))
    pd.DataFrame({"u": u, "y": y}).to_csv("listed.csv", index=False)
    run("fit listed.csv --output y --input u --lags 0,1,12 --table out.csv")
    taps = pd.read_csv("out.csv").set_index("lag").estimate
    assert taps[taps != 0].to_dict() == pytest.approx({0: 1, 1: 0.5, 12: -0.7}, abs=0.02)


@pytest.mark.parametrize(("option", "shortest", "longest"), [("", 12, 40), ("--lags 0,1,2,5", 5, 5)])
def test_compare_keeps_to_the_lags_that_matter(run, option, shortest, longest):
    printed = run(f"compare data.csv --output debit --input pluie {option} --noise 0 --kernels tc --table out.csv")
    assert shortest <= int(printed.rpartition("..")[2]) <= longest
    gain = pd.read_csv("out.csv")["gain of pluie"][0]
    assert gain == pytest.approx(0.71 if option else 1, abs=0.1)
