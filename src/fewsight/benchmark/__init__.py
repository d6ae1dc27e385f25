"""The front door for researchers: evaluate, compare and sweep methods on seeded episodes."""

from fewsight.benchmark.run import Protocol, run_benchmark
from fewsight.benchmark.variants import Variant, variants_of

__all__ = ["Protocol", "Variant", "run_benchmark", "variants_of"]
