"""The last word of a variable's name, and the words that libraries use for the same thing."""

from __future__ import annotations

from tf1_restore.core.index import OBJECT_VALUE

KERNEL = ("kernel", "weights", "weight", "w")
BIAS = ("bias", "biases", "b")
SCALE = ("gamma", "scale")
OFFSET = ("beta", "offset")
MEAN = ("moving_mean", "running_mean", "mean")
VARIANCE = ("moving_variance", "running_var", "variance")

# In the order in which layers usually create their variables.
_KINDS = (KERNEL, ("recurrent_kernel",), BIAS, SCALE, OFFSET, MEAN, VARIANCE)
_POSITIONS = {word: position for position, words in enumerate(_KINDS) for word in words}


def last_word(name: str) -> str:
    """Gives what follows the last slash or dot."""
    return name.replace(".", "/").rpartition("/")[2]


def layer_scope(name: str) -> str:
    """Gives what stands before the last word, with its slash or dot."""
    path = name.partition(OBJECT_VALUE)[0]
    return path[: len(path) - len(last_word(path))]


def kind_of(name: str) -> int | None:
    """Gives a number that names share if their last words are synonyms, or None if unknown."""
    return _POSITIONS.get(last_word(name).lower())
