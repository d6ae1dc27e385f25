"""Train and test the rows of the papers' tables. Work that the folder already holds is not repeated."""

import hashlib
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewsight.benchmark.origin import Origin
from fewsight.benchmark.published import CITATIONS, Published, every_figure
from fewsight.benchmark.reproduction import differences
from fewsight.benchmark.reproduction.experiments import Budget, Experiment, Row, catalogue
from fewsight.benchmark.reproduction.report import Report, ReportRow, Result
from fewsight.benchmark.run import Protocol, Record, paired_difference, refuse_seen_classes, run_benchmark
from fewsight.benchmark.tables import describe_episodes
from fewsight.benchmark.variants import Variant
from fewsight.encoder import find_backbone
from fewsight.episodes.data import ImageSet, fingerprint, open_images
from fewsight.episodes.evaluation import Estimate
from fewsight.errors import FewsightError, FewsightWarning, check_name
from fewsight.features.token_store import TokenStore
from fewsight.images import content_hash
from fewsight.storage import atomic_write
from fewsight.training import episodic
from fewsight.training.plans import Plan, plan_training
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import TrainingRecipe

OVERRIDABLE = [key for key in TrainingRecipe.model_fields if key not in ("method", "options")]


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    tables: Sequence[str]
    budget: str
    overrides: Mapping[str, Any]  # recipe keys, for every row that does not set them itself
    test_episodes: int | None
    folder: Path

    def __post_init__(self) -> None:
        for table in self.tables:
            check_name("table", table, catalogue().experiments)
        check_name("budget", self.budget, catalogue().budgets)
        for key in self.overrides:
            check_name("recipe key", key, OVERRIDABLE)


class _Model(NamedTuple):
    """One model of a row: the runs to choose it from, and its test."""

    candidates: list[Plan]  # one for each logit scale
    papers_recipe: TrainingRecipe
    protocol: Protocol


class Reproduction:
    """The tables of one request on one data set. Making it checks every row, before any work."""

    def __init__(
        self,
        request: Request,
        data: Path,
        training: ImageSet,
        group: ProcessGroup,
        store: TokenStore,
        workers: int | None,
    ) -> None:
        if training.part is None:
            raise FewsightError(
                f"{data} is not divided into training, validation and test classes. "
                "Name its benchmark with --split, or give it train/, val/ and test/ folders."
            )
        self._request, self._data, self._training = request, data, training
        self._group, self._store, self._workers = group, store, workers
        self._budget: Budget = catalogue().budgets[request.budget]
        self.name = training.split or data.resolve().name
        self._test = open_images(data, training.split, "test").limited_to(self._budget.test_images_per_class)
        self._test_digests: dict[Protocol, str] = {}
        self._models = {
            table: [self._models_of(row, experiment) for row in experiment.rows]
            for table in request.tables
            for experiment in [catalogue().experiments[table]]
        }
        models = [model for rows in self._models.values() for row in rows for model in row]
        for plan in {plan.folder: plan for model in models for plan in model.candidates}.values():
            plan.check()
            refuse_seen_classes(self._test, [find_backbone(plan.recipe.backbone)])
        for protocol in dict.fromkeys(model.protocol for model in models):
            sampled = protocol.sampler(self._test).images_in(range(protocol.episodes))
            self._test_digests[protocol] = fingerprint([content_hash(image) for image in sampled.values()])

    def report(self, table: str) -> Report:
        """Train and test whatever this table still lacks, and put it together."""
        experiment, rows = catalogue().experiments[table], list[ReportRow]()
        figures, tested, trained = [], [], []
        for row, models in zip(experiment.rows, self._models[table], strict=True):
            results: dict[int, Result] = {}
            for model in models:
                self._group.say(f"{table}, row {len(rows) + 1} of {len(experiment.rows)}: {row.label}")
                with _without_warnings_that_the_table_states():
                    results |= self._results(row, model)
                tested.append((results[model.protocol.shots[0]].record, model.papers_recipe))
                trained += [] if row.untrained else [(model.candidates[0].recipe, model.papers_recipe)]
            is_baseline = row.baseline or not rows
            if is_baseline:
                baseline = results
            for shots, result in {} if is_baseline else results.items():
                result.difference = paired_difference(result.record, baseline[shots].record)
            rows.append(ReportRow(label=_label(row, results), is_baseline=is_baseline, results=results))
            if found := self._published(row, experiment):
                rows[-1].published_on, figure = found
                rows[-1].published = figure.accuracy
                figures.append(figure)

        (first, papers_recipe), start = tested[0], self._models[table][0][0].candidates[0].recipe.backbone
        origin = Origin.of(find_backbone(start)).as_record()
        stated = [
            *differences.backbone_differences(origin, papers_recipe, [each.pretraining for each in figures]),
            *differences.training_differences(trained),
            *differences.protocol_differences(tested),
            *dict.fromkeys(warning for record, _ in tested for warning in record["warnings"]),
            *catalogue().papers[experiment.paper].notes,
        ]
        if not all(row.results for row in rows):
            stated.append("The rows that were not run need --budget paper.")
        return Report(
            table=table,
            title=experiment.title,
            citation=CITATIONS[experiment.paper],
            data=self.name,
            budget=self._request.budget,
            protocol=f"Our {describe_episodes(first)}, in {first['precision']}, "
            f"with the budget “{self._request.budget}”.",
            rows=rows,
            differences=stated,
        )

    def _models_of(self, row: Row, experiment: Experiment) -> list[_Model]:
        budget, overrides, split = self._budget, self._request.overrides, self._training.split
        if row.paper_budget_only and budget.recipe:
            return []
        source, own = row.recipe or experiment.recipe, dict(row.settings)
        if "tune_blocks" in own:  # a plain 2 means no CLS token, whatever the recipe says
            own["tune_cls"] = False
        (papers,) = (plan.recipe for plan in plan_training(source, split, own, None, self._request.folder))
        settings = {"method": papers.method, "backbone": papers.backbone, **budget.settings}
        settings |= {"episodes_per_step": self._group.world_size, **overrides, **own}
        scales: list[dict[str, int]] = [{}]
        if row.best_scale:
            # The best may be the paper's, which another row has trained already.
            alike = (r.settings for r in experiment.rows if r.settings.get("method") == own.get("method"))
            named = [each["scale"] for each in alike if "scale" in each]
            scales = [{"scale": scale} for scale in sorted({*budget.scales, *named})]

        models = []
        for shots in [overrides["shots"]] if "shots" in overrides else budget.models:
            plans = [self._plan(budget.recipe or source, {**settings, "shots": shots, **s}) for s in scales]
            recipe, episodes = plans[0].recipe, self._request.test_episodes
            protocol = Protocol(
                recipe.ways,
                recipe.shots,
                recipe.queries if "queries" in overrides else papers.queries,
                budget.test_episodes if episodes is None else episodes,
                transform=recipe.transform,
            )
            models.append(_Model(plans, papers, protocol))
        return models

    def _plan(self, source: str, settings: Mapping[str, Any]) -> Plan:
        """Plan a run in a folder that is named after its recipe, so that tables can share it."""
        (plan,) = plan_training(source, self._training.split, settings, None, self._request.folder / "runs")
        recipe = plan.recipe.model_dump() | {"backbone": find_backbone(plan.recipe.backbone).sha256}
        name = f"{plan.recipe.method}-{_key(recipe, self._group.hardware.precision)}"
        return plan._replace(folder=plan.folder / self.name / name)

    def _results(self, row: Row, model: _Model) -> dict[int, Result]:
        plan, by_scale = model.candidates[0], {}
        if not row.untrained:
            accuracies = [self._train(candidate) for candidate in model.candidates]
            plan = model.candidates[int(np.argmax(accuracies))]
            if row.best_scale:
                scales = (candidate.recipe.options["scale"] for candidate in model.candidates)
                by_scale = dict(zip(scales, accuracies, strict=True))
        weights = plan.recipe.backbone if row.untrained else str(plan.folder.absolute())
        variant = Variant(plan.recipe.method, weights, plan.recipe.options)
        return {
            record["shots"]: Result(
                accuracy=Estimate(record["accuracy"], record["ci95"]),
                validation_by_scale=by_scale,
                record=record,
            )
            for record in self._group.run_on_main(lambda: self._records(variant, model.protocol))
        }

    def _train(self, plan: Plan) -> float:
        """Train a run, or find it trained, and return the validation accuracy of the weights that it kept."""
        settings = (self._group, self._store, self._workers, plan.recipe_name)
        metrics = episodic.train(self._data, self._training, plan.recipe, plan.folder, *settings)
        return float(np.mean([kept.mean for kept in metrics.kept]))

    def _records(self, variant: Variant, protocol: Protocol) -> list[Record]:
        hardware, weights = self._group.hardware, find_backbone(variant.backbone).sha256
        tested = (
            weights,
            variant.options,
            asdict(protocol),
            self._test_digests[protocol],
            hardware.precision,
        )
        path = self._request.folder / "tests" / self.name / f"{variant.method}-{_key(*tested)}.json"
        with suppress(FileNotFoundError, ValueError):  # not tested yet, or damaged
            return json.loads(path.read_bytes())
        text = json.dumps(run_benchmark(self._test, [variant], protocol, hardware, self._store))
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as partial:
            partial.write_text(text, encoding="utf-8")
        return json.loads(text)

    def _published(self, row: Row, experiment: Experiment) -> tuple[str, Published] | None:
        """Find a row's published figures, and the benchmark that they are for."""
        benchmark = experiment.published_on or self._training.split or ""
        return next(((benchmark, f) for f in every_figure(benchmark) if f.method == row.published), None)


def _label(row: Row, results: Mapping[int, Result]) -> str:
    """Add to a row's label the scale that was chosen, and anything unexpected about its weights."""
    records = [result.record for result in results.values()]
    scales = " and ".join(dict.fromkeys(str(r["options"]["scale"]) for r in records if row.best_scale))
    states = dict.fromkeys(part for record in records for part in record["state"].split("; "))
    remarks = "; ".join(part for part in (scales, *states) if part not in ("", "trained", "untrained"))
    return f"{row.label} ({remarks})" if remarks else row.label


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@contextmanager
def _without_warnings_that_the_table_states() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(where the standard is|was not trained for)", FewsightWarning)
        yield
