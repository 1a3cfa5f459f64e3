"""Prints each library that journeys runs on, pinned at the minimum that pyproject.toml declares."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
needs = [each for name in extras.keys() - {"test", "lint", "all"} for each in extras[name]]
print("\n".join(each.replace(">=", "==") for each in sorted(project["dependencies"] + needs)))
