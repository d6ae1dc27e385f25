"""Read pickles of arrays and plain values, without letting them run code."""

import pickle
from pathlib import Path
from typing import IO, Any

from fewsight.errors import FewsightError

ALLOWED = {
    ("_codecs", "encode"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # renamed in NumPy 2
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(
                f"it calls {module}.{name}, and only arrays and plain values are read"
            )
        return super().find_class(module, name)


def unpickle(file: IO[bytes], name: object) -> Any:
    """Read the pickled value, and turn a dictionary's keys into text."""
    try:
        # Python 2 wrote array data as strings, which only latin1 gives back byte for byte.
        value = _ArrayUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise FewsightError(f"Cannot read the pickle {name}: {error}.") from error
    return {as_text(key): item for key, item in value.items()} if isinstance(value, dict) else value


def load_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return unpickle(file, path)


def as_text(value: object) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)


def entries(content: Any, name: object, *keys: str) -> list[Any]:
    """Return the values of these keys, or raise an error that names the file."""
    if not isinstance(content, dict) or not content.keys() >= set(keys):
        raise FewsightError(f"{name} should be a pickled dictionary with the keys {', '.join(keys)}.")
    return [content[key] for key in keys]
