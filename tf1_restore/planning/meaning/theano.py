"""Theano convolves, and TensorFlow correlates. So a kernel of Theano's lies back to front."""

from __future__ import annotations

from dataclasses import replace

from tf1_restore.core.index import Shape
from tf1_restore.core.plan.rows import Step
from tf1_restore.graph.layers.uses import Use
from tf1_restore.planning.meaning.derived import take_step
from tf1_restore.planning.meaning.sides import Outcomes, Sides


def flipped_kernels(sides: Sides) -> Outcomes:
    for name, value in sides.values.items():
        if name in sides.tensors and sides.source.entries[sides.tensors[name]].hints.flipped:
            place = sides.target.place(name)
            if place and place.member.use not in (Use.CONVOLUTION, Use.DECONVOLUTION):
                continue
            if name not in sides.by_hand:
                yield name, value.then(*flips(value.shape))
            elif value.shape != sides.target.shape(name):  # the user's rule moves its window
                yield name, replace(value, last_steps=flips(sides.target.shape(name)))


def flips(shape: Shape) -> tuple[Step, ...]:
    """Gives the steps that reverse a kernel's window."""
    axes = [axis for axis, size in enumerate(shape[:-2]) if size > 1]
    summary = "flipped, as the file says that Theano wrote it"
    return tuple(
        take_step(
            shape,
            axis,
            [(shape[axis] - 1, 0, shape[axis], -1, 1)],
            summary if axis == axes[-1] else "",
        )
        for axis in axes
    )
