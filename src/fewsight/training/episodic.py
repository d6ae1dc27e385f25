"""Episodic training, from a data set to a run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from fewsight.encoder import Backbone, all_tokens, find_backbone
from fewsight.encoder.provenance import Provenance
from fewsight.episodes.data import ImageSet, describe_sizes
from fewsight.episodes.sampling import Episode, EpisodeShape, Sampler
from fewsight.errors import warn
from fewsight.features.stored_features import StoredFeatures
from fewsight.features.token_store import TokenStore
from fewsight.methods.cpes import Cpes
from fewsight.progress import track
from fewsight.training.holdout import hold_out
from fewsight.training.inputs import PixelEpisodes, augmentation, prefetched, seed_everything, token_episodes
from fewsight.training.learner import BackboneLearner
from fewsight.training.metrics import Metrics
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import TrainingRecipe
from fewsight.training.run import Run, is_run, open_run
from fewsight.training.validation import Validation


def train(
    data: Path,
    images: ImageSet,
    recipe: TrainingRecipe,
    folder: Path,
    group: ProcessGroup,
    store: TokenStore,
    workers: int | None,
    recipe_name: str,
) -> Metrics:
    """Meta-train a method into the run `folder`, or resume the run that is there.

    images: the training part of `data`.
    """
    shape = EpisodeShape(recipe.ways, max(recipe.shots), recipe.queries)
    images, held_out, ways = hold_out(data, images, shape, group.say)
    images, held_out = (part.limited_to(recipe.images_per_class) for part in (images, held_out))
    per_step = group.check_divisible("episodes_per_step", recipe.episodes_per_step or group.world_size)
    recipe = recipe.model_copy(update={"ways": ways, "episodes_per_step": per_step})
    sampler = Sampler(images.classes, replace(shape, ways=ways), recipe.seed + 1)
    backbone = group.main_first(lambda: find_backbone(recipe.backbone, allow_flawed=is_run(folder)))
    learner = BackboneLearner(recipe, backbone, group.hardware)
    trainer = Trainer(learner, backbone, images, held_out, sampler, group, store, workers)

    settings = recipe.model_dump() | {"options": learner.method.options, "backbone": backbone.name}
    settings |= {"backbone_sha256": backbone.sha256, "split": images.split, "classes": images.names}
    settings |= {"images": sum(map(len, images.classes.values())), "stored_size": trainer.stored_size}
    settings |= {"validation_classes": held_out.names}
    with open_run(folder, settings, group, recipe_name) as run:
        return run.finished_metrics() or trainer.train(run)


class Trainer:
    """Runs the episodic loop, with its validations and checkpoints."""

    def __init__(
        self,
        learner: BackboneLearner,
        backbone: Backbone,
        images: ImageSet,
        held_out: ImageSet,
        sampler: Sampler,
        group: ProcessGroup,
        store: TokenStore,
        workers: int | None,
    ) -> None:
        self.learner, self.recipe, self.backbone = learner, learner.recipe, backbone
        self.images, self.sampler, self.group, self.store, self.workers = (
            images,
            sampler,
            group,
            store,
            workers,
        )
        self.per_step = self.recipe.episodes_per_step or 1
        self.steps = math.ceil(self.recipe.episodes / self.per_step)
        self.sampled = sampler.images_in(range(self.steps * self.per_step))
        self.stored_size = describe_sizes(list(self.sampled.values()))
        self.preprocessing = backbone.preprocessing(self.recipe.transform).fitted_to(self.sampled.values())
        self.validation = Validation(held_out, self.recipe, self.preprocessing, group, store)
        if overlap := held_out.among(backbone.provenance.classes):
            warn(
                f"{backbone.name} was trained on {len(overlap)} of the validation classes, "
                "so its validation accuracy will be too high."
            )

    def train(self, run: Run) -> Metrics:
        learner, group, per_step = self.learner, self.group, self.per_step
        if (blocks_left := learner.blocks_left) is not None:
            group.main_first(lambda: self.validation.start_from_tokens(self.backbone, blocks_left))

        # "Before" is the method as it is without training: with no head, if it can do without.
        seed_everything(self.recipe.seed)
        if learner.method.needs_training:
            learner.add_head()
        metrics = Metrics(list(self.recipe.shots))
        if not run.has_checkpoint():
            if self.recipe.vanilla_floor:
                # With no patches CPES is Vanilla, and it can start from tokens at any depth.
                vanilla = Cpes(learner.network.vit, m=0)
                vanilla.place(group.hardware)
                metrics.control = self.validation(learner.network, vanilla).tolist()
            self.validate(run, metrics)
        seed_everything(self.recipe.seed)
        learner.add_head()
        tuned, optimiser = learner.tuned(), learner.optimiser()
        metrics = run.resume(tuned, optimiser) or metrics

        steps = range(metrics.step, self.steps if tuned else 0)
        steps_between_validations = max(1, self.recipe.validate_every // per_step)
        # Episode i belongs to step i // per_step, whichever process takes it.
        own_episodes = range(steps.start * per_step + group.rank, steps.stop * per_step, group.world_size)
        results = learner.steps(optimiser, self.episodes(own_episodes), steps, group)
        for step, mean_loss, rate in track(results, "Training", len(steps)):
            metrics.add_step(loss=mean_loss, learning_rate=rate)
            validates = (step + 1) % steps_between_validations == 0 or step + 1 == self.steps
            if validates:
                self.validate(run, metrics)
            if validates or run.checkpoint_is_due:
                run.checkpoint(tuned, optimiser, metrics)
        run.finish(metrics)
        return metrics

    def episodes(self, indices: Sequence[int]) -> Iterator[tuple[Tensor, Episode]]:
        for index, inputs in zip(indices, self.inputs(indices), strict=True):
            seed_everything(self.recipe.seed, index)
            yield inputs, self.sampler.episode(index)

    def inputs(self, indices: Sequence[int]) -> Iterator[Tensor]:
        """Yield each episode's stored tokens or, where those cannot be used, its pixels."""
        if not indices:
            return iter(())
        if self.learner.blocks_left is not None:
            readout = all_tokens(self.learner.blocks_left)
            settings = (self.backbone, self.preprocessing, self.group.hardware, self.store)
            features = self.group.main_first(lambda: StoredFeatures(self.sampled, [readout], *settings))
            return token_episodes(features, readout, self.sampler, indices)
        steps, size = self.recipe.augmentation, self.preprocessing.size
        augment = augmentation(steps, size, self.learner.network.mean) if steps else None
        pixels = PixelEpisodes(self.sampler, self.preprocessing, augment)
        return prefetched(pixels, indices, self.group, self.workers)

    def validate(self, run: Run, metrics: Metrics) -> None:
        """Measure the present weights, and save them if they are the best yet."""
        network, method = self.learner.network, self.learner.method
        if metrics.add_validation(self.validation(network, method)):
            head, provenance = method.head_parameters(), self.provenance(trained=metrics.step > 0)
            if metrics.keeps_vanilla:
                head, provenance = {}, replace(provenance, method="vanilla", options={}, ready=False)
            run.save_weights(network, head, provenance)
        self.group.say(metrics.latest())

    def provenance(self, trained: bool) -> Provenance:
        """Describe the present weights, for the metadata of the saved file."""
        origin, tuned = self.backbone.provenance, self.learner.tuned_blocks
        # A neutral head scores sensibly from the start, which is all that such a method lacked.
        began_ready = self.learner.method.needs_training and self.recipe.neutral_head
        began_ready |= origin.ready and origin.method == self.recipe.method
        return replace(
            origin,
            transform=self.recipe.transform,
            classes=sorted({*origin.classes, *self.images.names}),
            method=self.recipe.method,
            options=self.learner.method.options,
            ready=trained or began_ready,
            base_name=None if tuned is None else self.backbone.name,
            base_sha256=None if tuned is None else self.backbone.sha256,
            tuned_blocks=tuned,
        )
