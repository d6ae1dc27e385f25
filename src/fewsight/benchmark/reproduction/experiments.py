"""The papers' tables and the budgets to run them on, as experiments.toml defines them."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ConfigDict


class _Definition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Row(_Definition):
    """One variant in a table."""

    label: str
    settings: dict[str, Any] = {}  # recipe keys and options, which no budget and no user overrides
    recipe: str | None = None  # the paper's, if it is not the table's
    published: str | None = None
    baseline: bool = False  # for the rows below it, as a table's first row is
    best_scale: bool = False  # train with each logit scale, and test the one that validates best
    untrained: bool = False
    paper_budget_only: bool = False


class Experiment(_Definition):
    """One of the papers' tables."""

    title: str
    paper: str
    recipe: str  # the paper's
    rows: list[Row]
    published_on: str | None = None  # the benchmark, if the paper has these figures for only one


class Budget(_Definition):
    """How much training and testing a table gets. The defaults are the papers'."""

    recipe: str | None = None  # in place of the paper's, though with its backbone and method
    settings: dict[str, Any] = {}
    models: list[list[int]] = [[1, 5]]  # the numbers of shots that each model is trained and tested for
    scales: list[int] = [5, 20, 50]  # to try for `best_scale`, beside those that its table names
    test_episodes: int = 1000
    test_images_per_class: int | None = None


class Paper(_Definition):
    notes: list[str]  # how every run departs from it, whatever the budget


class Catalogue(_Definition):
    budgets: dict[str, Budget]
    papers: dict[str, Paper]
    experiments: dict[str, Experiment]


@cache
def catalogue() -> Catalogue:
    text = files(__package__).joinpath("experiments.toml").read_text(encoding="utf-8")
    return Catalogue(**tomllib.loads(text))
