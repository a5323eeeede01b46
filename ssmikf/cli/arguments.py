"""The command's arguments."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

MAX_STEPS = 10_000_000
_ENGINES = "information", "kalman", "iterative", "dense", "statsmodels"
_FILES = "delimited text, Excel, Parquet, Stata, netCDF, MAT or WAV. A column is named as NAME or FILE:NAME"
_SEVERAL = "repeat for several. NAME also stands for NAME.1, NAME.2 and so on, and * for any text"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ssmikf: error: {message}; see {self.prog} --help\n")


def is_wav(path: Path) -> bool:
    """Return whether a file is named as WAV."""
    return path.suffix.lower() == ".wav"


def lags(text: str) -> Any:
    """Read "auto", N, FIRST..LAST, a list such as 0,1,12, or a duration such as 30D."""
    first, dots, last = text.partition("..")
    if dots:
        return range(int(first), int(last) + 1)
    if "," in text:
        return [int(lag) for lag in text.split(",")]
    return text if text == "auto" or text[:1].isdigit() and text[-1].isalpha() else int(text)


def noise(text: str) -> Any:
    """Read a name, P, or P,D,Q."""
    return text if text.isalpha() else tuple(map(int, text.split(","))) if "," in text else int(text)


def alpha(text: str) -> float:
    """Read a probability."""
    if not 0 < float(text) < 1:
        raise ValueError(text)
    return float(text)


def steps(text: str) -> int:
    """Read how many rows to forecast."""
    if not 1 <= int(text) <= MAX_STEPS:
        raise argparse.ArgumentTypeError(f"must be from 1 to {MAX_STEPS:,}, not {int(text):,}")
    return int(text)


def _common(command: argparse.ArgumentParser, table: str, plot: str, save: bool = True) -> Any:
    group = command.add_argument_group("reading")
    group.add_argument(
        "--time", metavar="COLUMN", help="the times, or 'none'; by default a column of dates, or one so named"
    )
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', where a file is ambiguous")
    group.add_argument("--dates", choices=["dmy", "mdy"], help="where a file is ambiguous")
    codes = "a number or word that stands for no value, such as -9999; COLUMN=CODE for one column; none if all are data"
    group.add_argument("--missing", action="append", default=[], metavar="CODE", help=codes)
    group.add_argument("--skip-blank-rows", action="store_true", help="in a file without times, they are no samples")
    group = command.add_argument_group("writing")
    if save:
        group.add_argument(
            "--save", type=Path, metavar="MODEL.nc", help="the fitted model; the file holds the data too"
        )
    group.add_argument("--plot", type=Path, metavar="OUT.png", help=plot)
    group.add_argument("--table", type=Path, metavar="OUT.csv", help=table)
    group.add_argument("--alpha", type=alpha, default=0.05, help="bands cover 1 - ALPHA (0.05)")
    return group


def _sizes(command: Any) -> None:
    command.add_argument("--exposure", metavar="COLUMN", help="for poisson, negbin and gamma")
    command.add_argument("--trials", metavar="COLUMN", help="for binomial")


def _plant(group: Any) -> None:
    process = "a process model's gain, dead time and time constants; ORDER is 1, or 2"
    group.add_argument("--process", type=int, nargs="?", const=1, choices=[1, 2], metavar="ORDER", help=process)
    group.add_argument("--modes", action="store_true", help="the frequency and damping of each resonance")


def _model(command: argparse.ArgumentParser) -> Any:
    command.add_argument("files", nargs="+", type=Path, metavar="FILE", help=_FILES)
    unnamed = "To fit two WAV files needs no names: the first was played, and the second recorded"
    command.add_argument("--output", action="append", metavar="COLUMN", help=_SEVERAL)
    command.add_argument("--input", action="append", metavar="COLUMN", help=f"{_SEVERAL}. {unnamed}")
    group = command.add_argument_group("the model; what is not given is chosen from the data")
    windows = "N for 0..N, FIRST..LAST, a list such as 0,1,12, or a duration such as 30D; INPUT=N for one input"
    group.add_argument("--lags", action="append", default=[], help=windows)
    group.add_argument("--noise", type=noise, default="auto", help="white, an AR order, or P,D,Q")
    group.add_argument("--trend", default="c", choices=["n", "c", "ct", "level", "smooth"], help="(c, a constant)")
    group.add_argument("--seasonal", type=float, action="append", metavar="PERIOD", help="in steps")
    group.add_argument("--exog", action="append", default=[], metavar="COLUMN", help="a regressor without lags")
    group.add_argument("--initial", default="auto", choices=["auto", "nw", "pw", "est"], help="input before the record")
    levels = "an input or regressor whose numbers are levels; a column of a few words needs no such mark"
    group.add_argument("--categorical", action="append", default=[], metavar="COLUMN", help=levels)
    rules = "what an input does between its stamps: hold, spread, zero, linear or unknown; COLUMN=RULE for one"
    group.add_argument("--between", action="append", default=[], metavar="RULE", help=rules)
    periods = "what an output that is coarser than the inputs is of its period"
    group.add_argument("--aggregate", choices=["sum", "mean", "none"], help=periods)
    return group


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the arguments. Of two WAV files alone, the first is the input and the second the output."""
    top = parser()
    arguments = top.parse_args(argv)
    if arguments.command == "fit" and not (arguments.input and arguments.output):
        if arguments.input or arguments.output or list(map(is_wav, arguments.files)) != [True, True]:
            top.error("--output and --input are required, unless the files are a played WAV and a recorded one")
        played, heard = arguments.files
        alike = played.stem.casefold() == heard.stem.casefold()
        arguments.input, arguments.output = ([f"{each}:" * alike + each.stem] for each in (played, heard))
    return arguments


def parser() -> argparse.ArgumentParser:
    """Return the parser."""
    top = _Parser(prog="ssmikf", description="Impulse responses and distributed lags, with bands.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text.capitalize()}.")

    command = add("fit", "estimate the response of outputs to inputs")
    group = _model(command)
    group.add_argument("--kernel", action="append", default=[], help="such as tc or dc+osc; INPUT=NAME for one input")
    group.add_argument("--family", default="gaussian", help="as for FIR, such as t, poisson or gamma")
    _sizes(group)
    group.add_argument("--engine", default="auto", choices=["auto", *_ENGINES])
    group.add_argument("--hac", action="store_true", help="Newey and West's bands, which do not trust the noise model")
    group.add_argument("--groups", metavar="COLUMN", help="the units of a panel, which share the response")
    pools = "whether the inputs share a prior, and are correlated by their order"
    group.add_argument("--pool", default="auto", choices=["auto", "none", "prior", "smooth"], help=pools)
    curves = "input, for a static curve, or surface; INPUT=KIND for one input"
    group.add_argument("--nonlinear", action="append", default=[], metavar="KIND", help=curves)
    group.add_argument(
        "--period", type=int, metavar="STEPS", help="the inputs repeat, and the plant is in steady state"
    )
    group.add_argument("--correlated", action="store_true", help="let several outputs share shapes")
    group = command.add_argument_group("after the summary")
    group.add_argument("--full", action="store_true", help="in it, list every hyperparameter and residual test")
    _plant(group)
    group.add_argument("--baseline", type=float, metavar="LEVEL", help="each input's total part, counted from LEVEL")
    group.add_argument("--backtest", metavar="START", help="the errors of forecasts from a date on, or -N for N rows")
    group.add_argument("--steps", type=steps, default=1, help="of those forecasts (1)")
    group = _common(command, "the impulse response", "an overview")
    group.add_argument("--wav", type=Path, metavar="OUT.wav", help="the impulse response, a channel for each output")

    command = add("predict", "predict from a saved model")
    command.add_argument("model", type=Path, metavar="MODEL.nc")
    files = "new inputs. If their times carry on from the sample, its later rows are forecast; else they stand alone"
    command.add_argument("files", nargs="*", type=Path, metavar="FILE", help=files)
    command.add_argument(
        "--steps", type=steps, help="forecast so many rows; a file without times then follows the sample"
    )
    _sizes(command)
    _common(command, "the prediction, which is otherwise printed", "the prediction", save=False)

    command = add("smooth", "fit a smooth curve")
    command.add_argument("files", nargs="+", type=Path, metavar="FILE", help=_FILES)
    command.add_argument("--output", required=True, metavar="COLUMN")
    command.add_argument("--x", metavar="COLUMN", help="the covariate; by default the time")
    command.add_argument("--order", type=int, default=2, choices=[1, 2], help="of the random walk (2)")
    command.add_argument("--kernel", help="an SDE kernel instead")
    command.add_argument("--smoothing", type=float, help="by default it maximizes the likelihood")
    command.add_argument("--adaptive", action="store_true", help="for jumps and spikes")
    command.add_argument("--family", default="gaussian", help="as for Smoother, such as poisson or gamma")
    command.add_argument("--weights", metavar="COLUMN")
    _sizes(command)
    _common(command, "the curve", "the curve over the data")

    command = add("compare", "compare a saved model with a record; or with --output, kernels and engines")
    group = _model(command)
    group.add_argument("--kernels", nargs="+", default=["tc", "dc", "ss", "ssmis2", "osc"], metavar="NAME")
    group.add_argument("--engines", nargs="+", default=["auto"], choices=["auto", *_ENGINES], metavar="NAME")
    group = command.add_argument_group("if the first FILE is a saved model")
    group.add_argument("--horizon", type=steps, metavar="STEPS", help="predict so far ahead; by default simulate")
    _sizes(group)
    _plant(group)
    _common(command, "the comparison", "the model over the record, or each fit's impulse response", save=False)
    return top
