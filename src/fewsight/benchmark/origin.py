"""What a row's weights are, and how they were trained, for its record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fewsight.encoder import Backbone
from fewsight.encoder.provenance import read_provenance
from fewsight.encoder.vit import load_network
from fewsight.episodes.data.splits import FROM_IMAGENET, IMAGES_PER_CLASS
from fewsight.methods import Method
from fewsight.methods.registry import is_trainable, trained_options
from fewsight.training.run import is_run, read_metrics, read_run_settings

RUN_SETTINGS_LEFT_OUT = ("format_version", "made_with", "classes", "validation_classes")


@dataclass(frozen=True)
class Origin:
    """A backbone's architecture and history."""

    backbone: Backbone
    architecture: str
    trained_for: str | None  # the method that its weights or head suit
    trained_with: Mapping[str, Any]  # that method's options
    training: dict[str, Any] | None  # from the run's folder, if it is in one
    warnings: list[str]

    @classmethod
    def of(cls, backbone: Backbone) -> "Origin":
        network = load_network(backbone, backbone.provenance.size)
        vit, head = network.vit, network.head
        architecture = (
            f"ViT with {len(vit.blocks)} blocks of width {vit.embed_dim} "
            f"and {vit.patch_embed.patch_size[0]} px patches"
        )
        options = trained_options(head.method, backbone, head) if head else {}
        return cls(backbone, architecture, head.method if head else None, options, *_training(backbone))

    def as_record(self) -> dict[str, Any]:
        return {
            "backbone": self.backbone.name,
            "architecture": self.architecture,
            "weights_sha256": self.backbone.sha256,
            "pretraining": self.backbone.provenance.pretraining,
            "training": self.training,
        }

    def state_of(self, name: str, method: Method) -> str:
        """Say whether and for what the weights that a method runs on were trained."""
        provenance, run = self.backbone.provenance, self.training or {}
        was_discarded = provenance.method and (run.get("kept_after") == 0 or not provenance.ready)
        if was_discarded:
            meant_for = run.get("method", provenance.method)
            notes = ["training discarded" if meant_for == name else f"training for {meant_for} discarded"]
        elif self.trained_for == name:
            options = {key: value for key, value in self.trained_with.items() if key != "scale"}
            changed = [f"{key}={value}" for key, value in options.items() if method.options[key] != value]
            notes = [f"trained with {' and '.join(changed)}" if changed else "trained"]
        elif self.trained_for and provenance.tuned_blocks != 0:
            notes = [f"on weights tuned for {self.trained_for}"]
        else:
            notes = ["untrained"] if is_trainable(name) else []
        if name == "cpes" and method.options["m"] and getattr(method, "scorer", None) is None:
            notes.append("mean similarity in place of its MLP")
        if getattr(method, "transductive", False):
            notes.append("uses the other queries")
        return "; ".join(notes)


def data_warnings(kind: str, split: str | None, classes: int, images: int, stored_size: str) -> list[str]:
    """Say how some images fall short of the standard benchmark. kind: such as "training"."""
    warnings = []
    if split and images < classes * (standard := IMAGES_PER_CLASS[split][0]):
        warnings.append(
            f"The {kind} classes had {images / classes:.0f} images on average, where {split} has "
            f"{standard}{'' if standard == IMAGES_PER_CLASS[split][1] else ' or more'}."
        )
    if split in FROM_IMAGENET and stored_size == "84x84":
        warnings.append(f"The {kind} images are 84 px copies, where the papers start from full size.")
    return warnings


def _training(backbone: Backbone) -> tuple[dict[str, Any] | None, list[str]]:
    """Read a run's recipe and length from its folder, with any warnings about the run."""
    folder = backbone.weights.parent
    if not (is_run(folder) and read_provenance(backbone.weights)):
        return None, []
    settings, metrics = read_run_settings(folder), read_metrics(folder)
    per_step = settings.get("episodes_per_step") or 1
    training = {
        "method": settings.get("method", "pretraining"),
        "started_from": settings["backbone"],
        "recipe": settings.get("made_with", {}).get("recipe"),
        "unit": "episodes" if "method" in settings else "steps",
        "length": metrics.step * per_step if metrics else 0,
        "kept_after": metrics.kept_step * per_step if metrics else 0,
        "settings": {name: value for name, value in settings.items() if name not in RUN_SETTINGS_LEFT_OUT},
    }
    size = settings.get("stored_size", "")
    warnings = data_warnings(
        "training", settings["split"], len(settings["classes"]), settings["images"], size
    )
    if not (metrics and metrics.finished):
        warnings.append(f"The run {backbone.name} has not finished.")
    return training, warnings
