"""Print pip constraints that pin each requirement in pyproject.toml to its lowest version."""

import re
import sys
import tomllib
from pathlib import Path

config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
requirements = [
    *config["build-system"]["requires"],
    *config["dependency-groups"]["build"],
    *config["dependency-groups"]["test-keras"],
    *config["project"]["dependencies"],
    *(each for extra in config["project"]["optional-dependencies"].values() for each in extra),
]
for requirement in requirements:
    floor = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
    if not floor:
        sys.exit(f"pyproject.toml gives no lowest version for {requirement}")
    print(f"{floor[1]}=={floor[2]}")
