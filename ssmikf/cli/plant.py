"""The command's validation of a saved model, and its process models and modes."""

import argparse
from typing import Any

import ssmikf

from .predict import trust
from .reading import open_files
from .writing import write_plot, write_table

_BAND = ["estimate", "sd", "lower", "upper"]


def print_models(results: Any, arguments: argparse.Namespace) -> None:
    """Print the process model and the modes, if they are asked for."""
    if arguments.process:
        process = results.get_process(arguments.process, arguments.alpha)
        integrator = ", over s where it integrates" * bool(process.integrates.any())
        print(f"\nProcess model{integrator}, with times in {process.time_unit}:")
        print(process[[*_BAND, "fit"]].to_dataframe().to_string(float_format="{:.4g}".format))
    if arguments.modes:
        modes = results.get_modes(arguments.alpha)
        table = modes[[*_BAND, "share"]].to_dataframe().dropna()
        unit = "Hz" if modes.time_unit == "s" else f"cycles per {modes.time_unit.removesuffix('s')}"
        text = table.to_string(float_format="{:.4g}".format)
        print(f"\nModes, with frequencies in {unit}:\n{text}" if len(table) else "\nNo mode oscillates.")


def validate(arguments: argparse.Namespace) -> None:
    """Compare a saved FIR with the record in some files, or without any with the one that it was fitted to."""
    path, *arguments.files = arguments.files
    if path.suffix.lower() != ".nc":
        raise ValueError(f"give --output and --input to compare kernels, or a saved model in place of {path}")
    results = ssmikf.load(path)
    models = [each.model for each in getattr(results, "channels", {"": results}).values()]
    if not hasattr(models[0], "setup"):
        raise ValueError(f"{path} holds no FIR of one unit, so it has no simulation to compare")
    trust(models, arguments.missing)
    data = _record(results, models[0].setup.record, arguments) if arguments.files else {}
    options = data | {"horizon": arguments.horizon, "alpha": arguments.alpha}
    compared = results.compare(**options)
    if arguments.table:
        write_table(compared.drop_vars("fit").to_dataframe(), arguments.table)
    write_plot(lambda: results.plot_compare(**options), arguments.plot)
    what = f"{arguments.horizon} step{'s' * (arguments.horizon > 1)} ahead" if arguments.horizon else "simulated"
    compared = compared if "output" in compared.dims else compared.expand_dims(output=[results.model.endog_names])
    for name in compared.output.values:
        part = compared.sel(output=name)
        print(f"{name}, {what}: fit {float(part.fit):.1f}% on {int(part.error.count()):,} rows")
    print_models(results, arguments)


def _record(results: Any, record: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `compare`, from the columns that have the model's names."""
    conventions = record.conventions
    outputs = results.model.endog_names
    outputs = [outputs] if isinstance(outputs, str) else outputs
    names = {"endog": outputs, "inputs": conventions.sources(record.inputs), "exog": conventions.sources(record.exog)}
    sources, sizes = open_files(arguments, [name for each in names.values() for name in each], arguments.time)

    def column(name: str) -> Any:
        return sources.series(name if sources.has(name) else name.rpartition(":")[2], name in conventions.levels)

    return {key: {name: column(name) for name in each} for key, each in names.items() if each} | sizes
