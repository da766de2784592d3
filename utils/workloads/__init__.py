"""The shapes that the bench, the GPU kit and the tests run, with their programs and inputs."""

from . import attention, decoding, elements, embedding, moe, ranges, sampling, tables, top_k
from .shape import Shape

FAMILIES = (top_k, sampling, embedding, tables, moe, attention, decoding, elements)

# The shapes of real models, with their budgets.
BENCH: list[Shape] = [shape for family in FAMILIES for shape in family.BENCH]
# Between them, with aligned and shifted pointers, these launch every kernel.
SMALL: list[Shape] = [shape for family in FAMILIES for shape in family.SMALL]
CORNERS = top_k.CORNERS
# Each has more than 2^31 elements.
LARGE: list[Shape] = [shape for family in FAMILIES for shape in family.LARGE]
# Each op's range, by its name.
RANGES = {each.name: each.for_a_card() for each in ranges.RANGES}
ALL = SMALL + BENCH + CORNERS + LARGE + [shape for each in RANGES.values() for shape in each]
