"""Print pip constraints that hold each dependency in pyproject.toml at its lower bound."""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
for_users = (extras[name] for name in extras if name not in ("test", "dev"))
for requirement in chain(project["dependencies"], *for_users):
    if not (bound := re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)):
        sys.exit(f"Give '{requirement}' a lower bound, such as name>=1.2.")
    sys.stdout.write(f"{bound[1]}=={bound[2]}\n")
