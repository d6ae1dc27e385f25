"""Which backbones a preset chooses. Miniature ones stand in for the hub's, so nothing is downloaded."""

import shutil

import numpy as np
import pytest
from pictures import picture
from tiny import write_tiny_vit

from fewsight import Classifier, FewsightError, FewsightWarning
from fewsight.classifier import model
from fewsight.encoder import DEFAULT_BACKBONE, find_backbone
from fewsight.encoder.hub import BackboneUnavailable
from fewsight.features import presets
from fewsight.features.presets import PRESETS, SECOND_BACKBONE

EXAMPLES = (
    [picture(kind, number) for kind in ("cat", "dog") for number in range(2)],
    ["cat"] * 2 + ["dog"] * 2,
)


@pytest.fixture
def hub(tiny, siglip, monkeypatch):
    """The backbones that can be had, by name."""
    available = {DEFAULT_BACKBONE: tiny, SECOND_BACKBONE: siglip}

    def find(name):
        if name not in available:
            raise BackboneUnavailable(f"{name} cannot be downloaded.")
        return find_backbone(available[name])

    monkeypatch.setattr(presets, "find_backbone", find)
    monkeypatch.setattr(presets, "has_been_found", lambda _: True)
    return available


def backbones_of(classifier):
    return [spec.backbone for spec in classifier.settings_.features]


def test_the_first_run_announces_its_download_and_names_fast(hub, monkeypatch, tmp_path, capsys):
    Classifier(precision="float32").fit(*EXAMPLES)
    assert "download" not in capsys.readouterr().err

    monkeypatch.setattr(presets, "has_been_found", lambda _: False)
    monkeypatch.setattr("fewsight.encoder.hub._hub_cache", lambda: tmp_path)
    megabytes = sum(map(presets.download_size, hub)) / 1e6
    hub.clear()
    with pytest.raises(BackboneUnavailable):  # so the notice comes before the first download
        Classifier().fit(*EXAMPLES)
    said = " ".join(capsys.readouterr().err.split())
    assert megabytes > 88
    for part in (
        f"downloads {megabytes:,.0f} MB",
        DEFAULT_BACKBONE,
        SECOND_BACKBONE,
        "Apache",
        "--preset fast",
    ):
        assert part in said


def test_fast_needs_only_the_small_backbone(hub):
    del hub[SECOND_BACKBONE]
    assert backbones_of(Classifier(preset="fast", precision="float32").fit(*EXAMPLES)) == ["tiny"]


def test_without_the_second_backbone_a_fit_goes_on_and_names_alone_are_refused(hub, tiny):
    del hub[SECOND_BACKBONE]
    with pytest.warns(FewsightWarning, match="Going on with tiny alone.*cannot be downloaded"):
        classifier = Classifier().fit(*EXAMPLES)
    alone = Classifier(backbone=tiny).fit(*EXAMPLES)
    np.testing.assert_array_equal(*(each.predict_proba(picture("x")) for each in (classifier, alone)))
    with pytest.warns(FewsightWarning), pytest.raises(FewsightError, match="cannot read class names"):
        Classifier.from_names(["cat", "dog"])


def test_a_saved_classifier_never_gains_a_backbone(hub, siglip, tmp_path):
    del hub[SECOND_BACKBONE]
    with pytest.warns(FewsightWarning):
        Classifier().fit(*EXAMPLES).save(tmp_path / "saved")
    hub[SECOND_BACKBONE] = siglip
    assert backbones_of(Classifier.load(tmp_path / "saved").add([picture("elk")], "elk")) == ["tiny"]


def test_a_saved_classifier_never_loses_a_backbone(hub, tiny, siglip, tmp_path, monkeypatch):
    def without_siglip(name, *more, **named):
        if name == "siglip":
            raise BackboneUnavailable("siglip cannot be downloaded.")
        return find_backbone(name, *more, **named)

    classifier = Classifier(precision="float32").fit(*EXAMPLES)
    classifier.save(tmp_path / "saved")
    monkeypatch.setattr(model, "find_backbone", without_siglip)
    for given in (None, tiny):
        with pytest.raises(FewsightError, match="siglip"):
            Classifier.load(tmp_path / "saved", backbone=given)
    moved = Classifier.load(tmp_path / "saved", backbone=siglip)
    np.testing.assert_array_equal(*(each.predict_proba(picture("x")) for each in (classifier, moved)))
    assert [spec.backbone for spec in moved.fit(*EXAMPLES).settings_.features] == ["tiny", "siglip"]


def test_a_new_fit_with_another_preset_asks_for_that_presets_backbones(hub, tiny, tmp_path):
    Classifier(preset="fast", precision="float32").fit(*EXAMPLES).save(tmp_path / "chosen by the preset")
    Classifier(backbone=tiny, preset="fast").fit(*EXAMPLES).save(tmp_path / "chosen by the user")
    for file, expected in (("chosen by the preset", ["tiny", "siglip"]), ("chosen by the user", ["tiny"])):
        classifier = Classifier.load(tmp_path / file, precision="float32").set_params(preset="best")
        assert backbones_of(classifier.fit(*EXAMPLES)) == expected
        assert classifier.fitted().fit.cascade.quick is None


@pytest.mark.parametrize("name", PRESETS)
def test_a_local_copy_of_the_default_weights_gets_the_defaults_sizes(
    tiny, siglip, tmp_path, monkeypatch, name
):
    monkeypatch.setitem(presets.HASHES, DEFAULT_BACKBONE, find_backbone(tiny).sha256)
    copy, second = find_backbone(shutil.copytree(tiny, tmp_path / "copy")), find_backbone(siglip)
    preset = PRESETS[name]
    assert (preset.sizes([copy]), preset.sizes([copy, second])) == ([preset.size], [preset.paired_size, 224])
    namesake = find_backbone(write_tiny_vit(tmp_path / DEFAULT_BACKBONE, seed=1, depth=1))
    assert preset.sizes([namesake]) == [112 if name == "fast" else 224]


def test_the_presets_know_the_real_default_by_its_hash():
    assert find_backbone(DEFAULT_BACKBONE).sha256 == presets.HASHES[DEFAULT_BACKBONE]


def test_fast_works_with_a_trained_cpes_run(cli, tiny, saved_pairs, tmp_path):
    brief = ["--ways", 3, "--episodes", 2, "--set", "validation_episodes=2", "--precision", "float32"]
    run, data = tmp_path / "run", saved_pairs / "unlabelled"
    outcome = cli("train", data, "--method", "cpes", "--backbone", tiny, *brief, "-o", run)
    assert outcome.status == 0, outcome.err
    command = ["predict", saved_pairs / "examples", saved_pairs / "queries", "--backbone", run]
    fast = cli(*command, "--preset", "fast")
    assert (fast.status, len(fast.out.splitlines())) == (0, 21), fast.err
    assert fast.out == cli(*command).out


@pytest.mark.parametrize(
    ("method", "count", "message"), [("cpes", 2, "takes one backbone"), ("auto", 3, "one backbone or two")]
)
def test_too_many_backbones_are_refused(tiny, method, count, message):
    with pytest.raises(FewsightError, match=message):
        Classifier(method, [tiny] * count).fit(*EXAMPLES)
