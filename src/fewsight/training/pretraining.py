"""Self-supervised pretraining, from unlabelled images to a run."""

import math
from pathlib import Path

import torch
from timm.models import VisionTransformer

from fewsight.encoder import find_backbone
from fewsight.encoder.architecture import GENERIC_VIT, Architecture
from fewsight.encoder.provenance import Provenance
from fewsight.encoder.vit import Network, load_network
from fewsight.episodes.data import ImageSet
from fewsight.errors import FewsightError, warn
from fewsight.features.token_store import TokenStore
from fewsight.images import Preprocessing
from fewsight.methods.vanilla import Vanilla
from fewsight.progress import track
from fewsight.training.ibot import Ibot, MultiCrop
from fewsight.training.inputs import seed_everything
from fewsight.training.learner import cosine
from fewsight.training.metrics import Metrics
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import PretrainingRecipe
from fewsight.training.run import Run, is_run, open_run
from fewsight.training.unlabelled import UnlabelledImages
from fewsight.training.validation import Validation

GRADIENT_NORM = 3.0  # for each tensor on its own
COLLAPSED_BELOW = 0.02  # the spread of the teacher's CLS tokens


def pretrain(
    data: UnlabelledImages,
    held_out: ImageSet | None,
    recipe: PretrainingRecipe,
    folder: Path,
    group: ProcessGroup,
    store: TokenStore,
    workers: int | None,
) -> Metrics:
    """Pretrain a ViT by iBOT into the run `folder`, or resume the run that is there.

    held_out: labelled classes to validate on.
    """
    if len(data.images) < 2 * group.world_size:
        raise FewsightError(
            f"Pretraining needs at least {2 * group.world_size} images, not {len(data.images)}."
        )
    batch = group.check_divisible(
        "batch", min(recipe.batch, len(data.images) // group.world_size * group.world_size)
    )
    recipe = recipe.model_copy(update={"batch": batch})
    settings = recipe.model_dump() | {
        "split": data.split,
        "classes": data.classes,
        "images": len(data.images),
    }
    seed_everything(recipe.seed)
    if name := recipe.backbone:
        backbone = group.main_first(lambda: find_backbone(name, allow_flawed=is_run(folder)))
        network, origin = load_network(backbone, backbone.provenance.size), backbone.provenance
        settings |= {"backbone": backbone.name, "backbone_sha256": backbone.sha256}
    else:
        network = new_network(recipe)
        origin = Provenance(size=recipe.size, pretraining="training classes" if data.split else "not stated")
    classes = sorted({*origin.classes, *data.classes})
    provenance = Provenance(
        size=origin.size, transform=recipe.transform, pretraining=origin.pretraining, classes=classes
    )

    preprocessing = Preprocessing(origin.size, recipe.transform).fitted_to(data.images)
    validation = Validation(held_out, recipe, preprocessing, group, store) if held_out else None
    views = MultiCrop(data.images, recipe, preprocessing, network, group)
    with open_run(folder, settings | {"validated": bool(held_out)}, group) as run:
        return run.finished_metrics() or _loop(run, network, provenance, views, validation, workers)


def new_network(recipe: PretrainingRecipe) -> Network:
    """Build a ViT of the recipe's shape, with random weights."""
    if recipe.width % recipe.heads or recipe.size % recipe.patch or recipe.size < 4 * recipe.patch:
        raise FewsightError(
            "width must be a multiple of heads, and size a multiple of patch, 4 times or more."
        )
    shape = {
        "patch_size": recipe.patch,
        "embed_dim": recipe.width,
        "depth": recipe.depth,
        "num_heads": recipe.heads,
    }
    architecture = Architecture(GENERIC_VIT, shape)
    vit = VisionTransformer(recipe.size, num_classes=0, **architecture.arguments)
    return Network(vit, architecture.mean, architecture.std, None, architecture)


def _loop(
    run: Run,
    network: Network,
    provenance: Provenance,
    views: MultiCrop,
    validation: Validation | None,
    workers: int | None,
) -> Metrics:
    recipe, group, device = views.recipe, views.group, views.group.hardware.device
    model = Ibot(network, recipe, provenance.size).to(device)
    student = list(model.student.parameters())
    decayed = {
        id(p) for name, p in model.student.named_parameters() if p.ndim > 1 and not name.endswith("weight_g")
    }
    param_groups = [
        {"params": [p for p in student if (id(p) in decayed) == decays]} for decays in (True, False)
    ]
    optimiser = torch.optim.AdamW(param_groups, weight_decay=0, fused=True)

    def validate_teacher() -> None:
        """Validate the teacher, and save it as the run's backbone if it is the best yet."""
        network.vit.load_state_dict(model.teacher.encoder.vit.state_dict())
        method = Vanilla(network.vit)
        method.place(group.hardware)
        if validation is None or metrics.add_validation(validation(network, method)):
            run.save_weights(network, {}, provenance)
            metrics.kept_step = metrics.step
        if validation:
            group.say(metrics.latest())

    metrics = run.resume(model.state_dict(), optimiser) or Metrics(list(recipe.shots))
    if not metrics.step:
        validate_teacher()
    per_epoch = len(views.images) // recipe.batch
    total = math.ceil(recipe.epochs * per_epoch)
    steps = range(metrics.step, total)
    for step, batch in zip(
        track(steps, "Pretraining", len(steps)), views.batches(steps, workers), strict=True
    ):
        epoch, progress = step / per_epoch, step / total
        rate = _learning_rate(recipe, epoch)
        optimiser.param_groups[0]["lr"] = optimiser.param_groups[1]["lr"] = rate
        optimiser.param_groups[0]["weight_decay"] = cosine(*recipe.weight_decay, progress)
        first, last = recipe.teacher_temperature
        temperature = first + (last - first) * _ramp(epoch, recipe.teacher_warmup_epochs)

        seed_everything(recipe.seed, step, group.rank)
        with group.hardware.autocast():
            outcome = model(*batch, temperature) / group.world_size
        outcome[0].backward()
        loss, spread = group.sum(outcome.detach().clone())
        if not math.isfinite(loss):
            warn(f"The loss became {loss} at step {step + 1}, so pretraining stops. Lower learning_rate.")
            break
        model.student.head.cancel_last_layer_gradients(int(epoch))
        if epoch < recipe.frozen_backbone_epochs:
            model.student.encoder.vit.zero_grad()
        group.sum_gradients(student)
        for parameter in student:
            torch.nn.utils.clip_grad_norm_(parameter, GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        model.update_teacher(cosine(recipe.teacher_momentum, 1, progress))

        metrics.add_step(loss=loss, spread=spread, learning_rate=rate)
        validates = (step + 1) % math.ceil(total / recipe.validations) == 0 or step + 1 == total
        if validates:
            validate_teacher()
        if validates or run.checkpoint_is_due:
            run.checkpoint(model.state_dict(), optimiser, metrics)
    if metrics.step and metrics.curves["spread"][-1] < COLLAPSED_BELOW:
        warn(
            "The model has collapsed: it gives nearly the same features for every image. Lower learning_rate."
        )
    run.finish(metrics)
    return metrics


def _learning_rate(recipe: PretrainingRecipe, epoch: float) -> float:
    peak = recipe.learning_rate * recipe.batch / 256
    if epoch < recipe.warmup_epochs:
        return peak * _ramp(epoch, recipe.warmup_epochs)
    return cosine(
        peak,
        recipe.final_learning_rate,
        (epoch - recipe.warmup_epochs) / (recipe.epochs - recipe.warmup_epochs),
    )


def _ramp(epoch: float, epochs: float) -> float:
    return epoch / epochs if epoch < epochs else 1.0
