import copy

import numpy as np
import pytest
import torch
from pictures import picture

from fewsight import FewsightError
from fewsight.encoder import Hardware, find_backbone
from fewsight.episodes.data import SPLITS
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.training.inputs import augmentation
from fewsight.training.learner import BackboneLearner
from fewsight.training.plans import plan_training
from fewsight.training.recipe import PretrainingRecipe, TrainingRecipe, recipe_names

CPU = Hardware("cpu", "float32", "torch")
EPISODE = Sampler({"a": range(2), "b": range(2)}, EpisodeShape(2, 1, 1), seed=0).episode(0)
PIXELS = torch.from_numpy(np.stack([picture(kind).resize((224, 224)) for kind in "abcd"]))


def learner_of(source, split=None, **overrides):
    recipe = TrainingRecipe.load("train", source, split, {"ways": 2, "shots": 1} | overrides)
    learner = BackboneLearner(recipe, find_backbone(recipe.backbone), CPU)
    learner.add_head()
    return learner


def moved_by_two_steps(learner):
    start, optimiser = copy.deepcopy(learner.method.state_dict()), learner.optimiser()
    for step in range(2):
        learner.set_learning_rate(optimiser, step)
        learner.loss(PIXELS, EPISODE).backward()
        optimiser.step()
    return {
        name for name, value in learner.method.state_dict().items() if not torch.equal(value, start[name])
    }


def test_the_vit_b_recipe_moves_the_cls_token_and_the_last_two_blocks_and_nothing_else():
    learner = learner_of("imaformer-vit-b")
    last_two = {
        name for name in learner.method.state_dict() if name.startswith(("vit.blocks.10.", "vit.blocks.11."))
    }
    assert (learner.network.vit.embed_dim, len(last_two)) == (768, 24)
    assert moved_by_two_steps(learner) == {"vit.cls_token", *last_two}


@pytest.mark.parametrize("learns", [False, True])
def test_fewtures_temperature_is_learned_only_on_request(tiny, learns):
    learner = learner_of("fewture", backbone=str(tiny), learn_temperature=learns, learning_rate=0.1)
    assert ("log_temperature" in moved_by_two_steps(learner)) == learns


@pytest.mark.parametrize(("tune_cls", "expected"), [(False, [False, False, True]), (True, [True] * 3)])
def test_frozen_blocks_keep_no_graph_unless_the_cls_token_is_tuned(tiny, tune_cls, expected):
    learner, has_graph = (
        learner_of("imaformer-vit-s", backbone=str(tiny), tune_blocks=2, tune_cls=tune_cls),
        [],
    )
    for block in learner.network.vit.blocks:
        block.register_forward_hook(lambda _, __, output: has_graph.append(output.grad_fn is not None))
    learner.loss(PIXELS, EPISODE)
    assert has_graph == expected


def test_a_neutral_head_starts_as_cpes_without_one(tiny):
    learner = learner_of("cpu", backbone=str(tiny), method="cpes")
    tokens = torch.randn(9, 19, 32, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        with_head = learner.method.eval()(tokens[:3], torch.arange(3), tokens[3:])
        learner.method.scorer = None
        without = learner.method(tokens[:3], torch.arange(3), tokens[3:])
    assert np.corrcoef(with_head.flatten(), without.flatten())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("recipe", "split", "rates"),
    [
        ("imaformer-vit-s", "mini-imagenet", {0: 1e-5, 30_000: 5.5e-6, 60_000: 1e-6}),
        ("cpes", "fc100", {0: 1e-5, 54_000: 1e-6}),
        ("cpea", "cub", {499: 1e-5, 500: 5e-6, 1000: 2.5e-6}),
        ("fewture", "cub", {0: 2e-4, 5000: 0, 10_000: 2e-4}),
    ],
)
def test_the_papers_schedules(tiny, recipe, split, rates):
    learner = learner_of(recipe, split, backbone=str(tiny), tune_blocks=1)
    optimiser = learner.optimiser()
    assert {done: learner.set_learning_rate(optimiser, done) for done in rates} == pytest.approx(rates)
    backbone, head = (group["lr"] for group in optimiser.param_groups)
    assert head == pytest.approx(backbone * (25 if recipe == "fewture" else 100))


def test_cpeas_target_is_nine_tenths(tiny):
    learner = learner_of("cpea", backbone=str(tiny), dropout=False, drop_path=0)
    (features,) = learner.graph(PIXELS)
    log_p = learner.method.eval()(features[:2], torch.tensor([0, 1]), features[2:]).log_softmax(1)
    targets = 0.1 + 0.8 * torch.eye(2)[EPISODE.query_labels]
    torch.testing.assert_close(learner.loss(PIXELS, EPISODE), -(targets * log_p).sum(1).mean())


@pytest.mark.parametrize("split", SPLITS)
def test_every_named_recipe_resolves_on_every_benchmark(split, tmp_path):
    for name in recipe_names("train"):
        (plan,) = plan_training(name, split, {}, None, tmp_path)
        assert plan.recipe.method == {"cpu": "imaformer", "default": "imaformer"}.get(
            name, name.partition("-")[0]
        )
        augment = augmentation(plan.recipe.augmentation, 224, (0.5, 0.5, 0.5))
        assert augment(picture("a").resize((50, 30))).shape == (3, 224, 224)
    assert PretrainingRecipe.load("pretrain", "ibot", split, {}).epochs == (
        800 if "tiered" in split else 1600
    )


def test_imaformer_and_vanilla_share_a_scale_whether_or_not_the_method_is_named(tmp_path):
    named = [{}, {"method": "imaformer"}, {"method": "vanilla"}]
    scales = {plan_training(None, None, given, None, tmp_path)[0].recipe.options["scale"] for given in named}
    assert len(scales) == 1


def test_a_users_recipe_as_windows_saves_it(tmp_path):
    text = 'extends = "cpes"\r\nepisodes = 7\r\n[options]\r\nm = 49\r\n[on.cub]\r\nshots = 1\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    recipe = TrainingRecipe.load("train", str(tmp_path / "mine.toml"), "cub", {"queries": 2})
    assert (recipe.method, recipe.episodes, recipe.options, recipe.shots, recipe.queries) == (
        "cpes",
        7,
        {"m": 49},
        (1,),
        2,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epsiodes = 7", "Did you mean 'episodes'"),
        ("[on.cub]\nepsiodes = 7", "Did you mean 'episodes'"),
        ("[on.cifarfs]\nepisodes = 7", "Did you mean 'cifar-fs'"),
        ('extends = "cpse"', "Did you mean 'cpes'"),
        ('augmentation = ["flop"]', "'flip'"),
        ("episodes =", "line 1|end of document"),
        ("m = 4", "options = "),
        ('method = ["cpes"]', "method cannot be"),
        ("on = 3", "must hold tables"),
    ],
)
def test_a_faulty_recipe_is_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(FewsightError, match=message):
        TrainingRecipe.load("train", str(tmp_path / "mine.toml"), None, {})
