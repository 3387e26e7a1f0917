"""pyproject.toml names every library that kafa imports, and constraints.txt pins each."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = SETTINGS["project"]["optional-dependencies"].values()
REQUIRED = [
    Requirement(line) for lines in (SETTINGS["project"]["dependencies"], *EXTRAS) for line in lines
]
PARTS_OF_OTHERS = {"llvmlite", "pydantic_core"}  # numba and pydantic choose their versions.
PARTS_OF_OTHERS |= {"PyInstaller"}  # Only it imports our hooks.


def test_every_requirement_is_pinned_within_its_range():
    lines = re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    pins = {canonicalize_name(name): version for name, version in lines}
    for wanted in REQUIRED:
        assert wanted.name == "kafa" or pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_every_imported_library_is_required():
    folders = SETTINGS["tool"]["hatch"]["build"]["only-include"]
    code = "\n".join(
        path.read_text("utf-8") for name in folders for path in (ROOT / name).rglob("*.py")
    )
    imports = re.findall(
        r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", code, re.M
    )
    modules = {"".join(pair) for pair in imports} - {"kafa", *sys.stdlib_module_names}
    required, owners = {canonicalize_name(each.name) for each in REQUIRED}, packages_distributions()
    assert {"torch", "numba"} <= modules
    for module in modules - PARTS_OF_OTHERS:
        assert required & set(map(canonicalize_name, owners[module])), module
