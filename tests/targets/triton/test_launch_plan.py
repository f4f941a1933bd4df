"""No two steps of a plan touch the same bytes, one of them writing, unless one waits for the other.

This reads the generated module alone, and so shares no reasoning with the scheduler.
"""

from functools import partial, reduce
from itertools import combinations
from operator import or_

import numpy as np
import pytest
import torch
from frontends.caffe.random_nets import random_net

import netc

WRITTEN = ("y", "partials")  # the parameters that a kernel stores to


def bytes_of(tensor, plan):
    """A set of bytes of the arena, as the bits of a number."""
    arena = plan.slots[0].untyped_storage()
    if not torch.is_tensor(tensor) or tensor.untyped_storage().data_ptr() != arena.data_ptr():
        return 0
    size = tensor.element_size()
    marks = torch.zeros(arena.nbytes() // size, dtype=torch.bool)
    marks.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).fill_(True)
    return int.from_bytes(np.packbits(marks.numpy().repeat(size)).tobytes())


def accesses(step, plan):
    """What a step reads, and what it writes."""
    if hasattr(step, "kernel"):
        named = list(zip(step.kernel.arg_names, step.arguments, strict=False))
    else:
        named = [("x", step.function), *(("y", result) for result in step.results)]
    read = written = 0
    for name, argument in named:
        tensors = argument.args if isinstance(argument, partial) else [argument]
        touched = reduce(or_, (bytes_of(tensor, plan) for tensor in tensors))
        if name in WRITTEN:
            written |= touched
        else:
            read |= touched
    return read, written


def races(steps, touched, dropped=None):
    """The pairs of steps that conflict in no fixed order, without the wait `dropped`."""
    earlier, last = [], {}
    for number, step in enumerate(steps):
        waits = [other for other in step.after if (number, other) != dropped]
        direct = {*waits, last.get(step.stream)} - {None}
        earlier.append(direct.union(*(earlier[other] for other in direct)))
        last[step.stream] = number

    def conflict(a, b):
        return a[1] & (b[0] | b[1]) or a[0] & b[1]

    pairs = combinations(range(len(steps)), 2)
    return [(i, j) for i, j in pairs if i not in earlier[j] and conflict(touched[i], touched[j])]


@pytest.mark.parametrize("first", range(0, 60, 15))
def test_random_networks_have_no_race_and_need_every_wait(model, first):
    dropped = 0
    for seed in range(first, first + 15):
        options = {"opt": 2 if seed % 3 else 0, "dtype": "float16" if seed % 2 else "float32"}
        compiled = netc.compile(model(random_net(seed, forks=True)), target="triton", **options)
        plan = compiled.load().plan(torch.empty(compiled.inputs["data"]))
        touched = [accesses(step, plan) for step in plan.steps]
        assert races(plan.steps, touched) == [], seed
        for number, (step, (read, written)) in enumerate(zip(plan.steps, touched, strict=True)):
            assert written, seed
            assert not hasattr(step, "kernel") or not read & written, (
                seed
            )  # its programs would race
            for other in step.after:
                assert races(plan.steps, touched, dropped=(number, other)), seed
                dropped += 1
    assert dropped >= 5
