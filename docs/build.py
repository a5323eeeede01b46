"""Write the reference from the docstrings, and draw the tutorial's pictures by running it."""

import inspect
import os
import re
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).resolve().parent


def blocks(page):
    """Return the language and text of each block of code on a page."""
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def _entry(name, member):
    text = (inspect.getdoc(member) or "").split("\n\n")[0].replace("\n", " ")
    if callable(member):
        source = inspect.signature(member.__init__ if inspect.isclass(member) else member)
        parameters = [
            p.replace(annotation=p.empty) for p in source.parameters.values() if p.name not in ("self", "cls")
        ]
        name += str(inspect.Signature(parameters))
    return f"- `{name}`: {text}"


def _members(kind, listed):
    """Yield the public members that this package defines, but for those `listed` already."""
    for name in dir(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base)) if name[0] != "_" else object
        member = vars(owner).get(name)
        if owner.__module__.startswith("ssmikf") and (owner, name) not in listed:
            listed.add((owner, name))
            member = getattr(member, "__func__", member)
            documented = inspect.isfunction(member) or isinstance(member, property | cached_property)
            if documented and not (member.__doc__ or "Not available").startswith("Not available"):
                yield _entry(name, member)


def reference():
    """Return the text of api.md."""
    import ssmikf
    from ssmikf.results.generalized import CountFIRResults
    from ssmikf.results.panel import PanelResults
    from ssmikf.results.particle_filter import ParticleFilter
    from ssmikf.sklearn import FIRRegressor

    lines = ["# Reference", "", "`help()` gives each one's parameters in full. `docs/build.py` writes this page."]
    names = "FIR", "Additive", "Smoother", "fit_many", "load", "cross_check"
    lines += ["", "## ssmikf", "", *(_entry(name, getattr(ssmikf, name)) for name in names)]
    lines.append(_entry("sklearn.FIRRegressor", FIRRegressor))
    for module in ssmikf.terms, ssmikf.kernels, ssmikf.databank:
        members = [(name, getattr(module, name)) for name in module.__all__]
        lines += ["", f"## {module.__name__}", "", *(_entry(*pair) for pair in members if callable(pair[1]))]
    listed = set()
    kinds = ssmikf.FIR, ssmikf.FIRResults, ssmikf.Additive, ssmikf.AdditiveResults, ssmikf.SmootherResults
    kinds += CountFIRResults, PanelResults
    for kind in *kinds, ParticleFilter, ssmikf.MultiFIR, ssmikf.MultiFIRResults, ssmikf.kernels.Kernel:
        shared = any((base, name) in listed for base in kind.__mro__ for name in vars(base))
        lines += ["", f"## {kind.__name__}", "", *["Members that it shares are listed above.", ""] * shared]
        lines += _members(kind, listed)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (HERE / "api.md").write_text(reference(), "utf-8")
    os.chdir(HERE)
    exec("\n".join(code for language, code in blocks(HERE / "tutorial.md") if language == "python"), {})
