"""Every constant that was chosen by measurement. `benchmarks/tune.py` refits them.

They are used only while fitting. A fitted head keeps what it needs of them, so changing one never changes
a saved classifier's answers.
"""

from dataclasses import dataclass, replace

from fewsight.methods import auto
from fewsight.methods.auto import BlendTuning, mixture


@dataclass(frozen=True)
class SeparationTuning:
    """The inverse temperature that held-out scores suggest, as in linear discriminant analysis.

    It grows with the margin of the right class, and falls with the scores' deviation.
    """

    usual: float = 2.41
    per_class: float = -1.32  # in its logarithm, divided by the number of classes
    margin_power: float = 0.58
    deviation_power: float = -1.08
    prior_examples: float = 1.72  # how many examples the prior counts for beside it
    width: float = 0.1  # the deviation of its logarithm


@dataclass(frozen=True)
class CalibrationTuning:
    """The prior on the inverse temperature, for scores in units of the examples' own margin."""

    usual: float
    classes_power: float  # it grows with this power of the number of classes
    # It falls where the examples are so few and so alike that chance decides between them.
    alike_power: float
    alike_spread: float
    width: float  # the deviation of its logarithm
    adapted_power: float  # adapting a head widens the examples' own margin a little more than other images'
    separation: SeparationTuning | None = None


@dataclass(frozen=True)
class NoveltyTuning:
    distance_weight: float  # in the outlier score, against the best class score
    edge: float  # novelty is 1 at this many deviations above the held-out examples' mean
    usual_deviation: float
    prior_examples: float  # how many examples the usual deviation counts for
    # A class's only example, when held out, is of an unknown class. A picture of a known class scores this
    # much lower, and varies less.
    lone_excess: float
    lone_deviation: float
    single_variance: float  # to expect of a second picture of the thing, when there is one example in all


@dataclass(frozen=True)
class NameTuning:
    """The constants that weigh class names. Cosines between images and names are in hundredths."""

    bare_share: float = 0.55  # of a name's embedding. The rest is that of "a picture showing NAME".
    # The prior on the weight of the names: a chance that they say nothing, and else a normal distribution.
    chance_of_none: float = 0.75
    usual_weight: float = 0.05
    weight_deviation: float = 0.0375
    caution: float = 0.4  # the larger, the more examples it takes to move the weight from its prior
    claim_per_cosine: float = 0.0675  # in novelty, as far as the names are trusted
    # For classes that have no examples:
    inverse_temperature: float = 1.37
    # The log odds that the names tell the classes apart, from the best cosine and its margin over the mean.
    telling_bias: float = -0.43
    telling_per_cosine: float = -0.48
    telling_per_margin: float = 1.84
    usual_cosine: float = 12.0  # of an image with the name of its class, where novelty is 0
    lowest_cosine: float = 7.6  # where novelty is 1
    # The log odds that an image is of a class without examples, where other classes have some.
    unshown_bias: float = -0.4
    unshown_per_novelty: float = 0.82
    unshown_per_excess: float = 0.12  # of its cosine over the examples' cosine with that name
    unshown_per_margin: float = 0.7  # of that name over the other classes' names, as far as those are trusted


@dataclass(frozen=True)
class QuickTuning:
    most_margin: float = 0.9  # an image is never passed on if its two best probabilities differ by more
    share_passed_on: float = 0.075  # once it has been taught
    enough_per_class: float = 15  # unlabelled images. With fewer, it passes more on.
    # It learns `log(probability + floor)`, which spends no effort on classes that are out of the race.
    floor: float = 0.045
    penalty: float = 0.04


@dataclass(frozen=True)
class CopyTuning:
    """What makes two pictures near copies."""

    least_cosine: float = 0.9  # between the descriptors of two keypoints that match
    fewest_keypoints: float = 6  # that match, and that one affine map carries over
    least_share: float = 0.15  # of the keypoints
    sure_share: float = 0.45  # which is enough even in a class whose pictures all have much in common
    nearness: float = 0.2  # or else: their squared distance, as a share of the usual one in their class


@dataclass(frozen=True)
class ShareTuning:
    """How the classes' shares are estimated from unlabelled images."""

    prior_images: float = 4  # shared among the classes, so that a class that was missed keeps a share
    # The gain in log likelihood for each image, over even shares, that a head's own bias can give.
    # The estimate counts in full from twice this gain.
    usual_gain: float = 0.09
    # A power of the shares, since the head's mistakes make them look more even than they are.
    emphasis: float = 1.4


@dataclass(frozen=True)
class DefectTuning:
    """Scores here are logarithms of patch distances."""

    blur: float = 0.5  # in patches
    worst_share: float = 0.007  # of the patches, which make an image's score
    usual_deviation: float = 0.18  # of good parts' scores
    prior_parts: float = 4  # how many parts the usual deviation counts for
    # Good parts' mean score, against the score of a picture's patches among themselves:
    lone_excess: float = 0.68  # it is this much higher where there is one example
    floor_below: float = 0.2  # and it is never more than this much lower
    usual_odds: float = 3.5  # the log odds against a defect at that mean
    # The weight of the whole image's novelty. Among very alike parts, any change of light raises it.
    alike_weight: float = 0.3
    varied_weight: float = 0.9
    varied_spread: float = 0.4  # of the pooled descriptor


@dataclass(frozen=True)
class SuggestionTuning:
    neighbours: float = 6  # of each image in the graph
    reach: float = 0.8  # how much of a label spreads on at each step
    spread_share: float = 0.6  # of the kernel. The rest is the images' direct likeness.
    levelling: float = 0.5  # at 1, every image is equally far from the centre
    noise: float = 0.2  # of a label, as a share of the images' variance
    floor: float = 0.1  # the doubt that every image has


@dataclass(frozen=True)
class Tuning:
    blend: BlendTuning
    calibration: CalibrationTuning
    novelty: NoveltyTuning
    names: NameTuning = NameTuning()
    quick: QuickTuning = QuickTuning()
    copies: CopyTuning | None = CopyTuning()
    shares: ShareTuning = ShareTuning()
    defects: DefectTuning = DefectTuning()
    suggestions: SuggestionTuning = SuggestionTuning()


ONE_BACKBONE = Tuning(
    auto.ONE_BACKBONE,
    CalibrationTuning(
        usual=4.2,
        classes_power=0.48,
        alike_power=1.43,
        alike_spread=0.3,
        width=0.6,
        adapted_power=0.85,
        separation=SeparationTuning(),
    ),
    NoveltyTuning(
        distance_weight=1.2,
        edge=1.63,
        usual_deviation=0.37,
        prior_examples=6,
        lone_excess=0.12,
        lone_deviation=0.29,
        single_variance=2.0,
    ),
)

SECOND_VIEW = {
    "second/pooled": 0.67,
    "second/late attended mean": 0.67,
    "second/late attended deviation": 2.25,
    "second/middle deviation": 1.65,
}
SECOND_SHARE = 0.69
SECOND_SPREADS = dict(zip(SECOND_VIEW, (0.3, 0.3, 0.02, 0.008), strict=True))


def two_backbone_views(second: auto.View, share: float) -> dict[str, auto.View]:
    """Join each of the first backbone's views with the second's, and add each backbone alone."""

    def unit(view: auto.View) -> auto.View:
        return mixture([(view, 1 / sum(view.values()))])

    first = {title: unit(view) for title, view in auto.ONE_BACKBONE.views.items()}
    joined = {title: mixture([(view, 1 - share), (unit(second), share)]) for title, view in first.items()}
    return {**joined, "first alone": mixture([(view, 1) for view in first.values()]), "second alone": second}


TWO_BACKBONES = Tuning(
    replace(
        auto.ONE_BACKBONE,
        views=two_backbone_views(SECOND_VIEW, SECOND_SHARE),
        one_shot_blend={"object": 1.5, "scene": 1, "detail": 1, "first alone": 0.45, "second alone": 2.25},
        selectivity=10,
        one_shot_penalty=0.5,
        usual_spreads={**auto.ONE_BACKBONE.usual_spreads, **SECOND_SPREADS},
    ),
    replace(ONE_BACKBONE.calibration, alike_power=1.0, width=0.35),
    replace(ONE_BACKBONE.novelty, single_variance=1.65),
)

BY_BACKBONE_COUNT = {1: ONE_BACKBONE, 2: TWO_BACKBONES}
