"""The C files of this package, and which of them a model needs.

`runtime/` is in every output. A part has its driver in `kernels/`, its inner loops in `simd/`, or
both. The inner loops are written out once for each file of `isa/`, under names of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from netc.targets.c import text

INSTRUCTION_SETS = ("avx512", "avx2", "neon", "portable")
_SKIP_ZEROS = ("avx512", "avx2")  # they load two vectors a cycle, which the sparse kernel needs

# What the vector code defines: functions, types and constants, and then macros.
_DEFINITION = re.compile(
    r"^(?:INLINE|LEAF) \w+ (\w+)\(|^typedef \w+ (\w+)|^} (\w+);|^enum { (\w+) =", re.MULTILINE
)
_MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)

# What each part builds on. One comes after all that it needs.
_NEEDS: dict[str, tuple[str, ...]] = {
    "vectors": (),
    "math": (),
    "epilogue": (),
    "product": ("epilogue",),
    "bands": (),
    "staging": ("bands",),
    "direct": ("product", "staging"),
    "phases": ("direct",),
    "sparse": ("direct",),
    "winograd": ("product", "staging"),
    "linear": ("epilogue",),
    "rows": (),
    "separable": ("rows",),
    "depthwise": ("rows", "epilogue"),
    "spread": ("rows", "epilogue"),
    "pool": ("rows",),
    "max_pool": ("pool",),
    "average_pool": ("pool",),
    "pixels": (),
    "pointwise": ("pixels",),
    "lrn": ("pixels", "math"),
    "softmax": ("pixels", "math"),
    "scalars": (),
    "top_k": (),
    "suppress": ("scalars",),
    "regions": ("scalars",),
}
# The members of `Isa` that each part fills.
_ENTRIES = {
    "vectors": ("copy", "has_nan"),
    "product": ("multiply",),
    "staging": ("scale_line",),
    "sparse": ("mask_nonzeros", "multiply_sparse"),
    "winograd": ("transform_input", "transform_output"),
    "linear": ("add_rows", "store_sums"),
    "depthwise": ("depthwise_row",),
    "spread": ("spread_row",),
    "max_pool": ("max_row",),
    "average_pool": ("average_row",),
    "lrn": ("normalise_pixels",),
    "softmax": ("exponentials",),
}


def source(folder: str, name: str) -> str:
    file = files("netc.targets.c").joinpath(folder, name if "." in name else f"{name}.c")
    return file.read_text(encoding="utf-8").strip() if file.is_file() else ""


def closure(parts: Iterable[str]) -> list[str]:
    wanted = {"vectors", *parts}
    for part in reversed(_NEEDS):
        if part in wanted:
            wanted.update(_NEEDS[part])
    return [part for part in _NEEDS if part in wanted]


def drivers(parts: Sequence[str]) -> list[str]:
    return [code for part in parts if (code := source("kernels", part))]


def instruction_set(name: str, parts: Sequence[str], maps: Iterable[Sequence[str]]) -> str:
    """The inner loops and the model's elementwise functions, and the `Isa` that lists them."""
    parts = [part for part in parts if part != "sparse" or name in _SKIP_ZEROS]
    code = "\n\n".join([source("isa", name), *filter(None, (source("simd", x) for x in parts))])
    renamed = [*dict.fromkeys("".join(found) for found in _DEFINITION.findall(code))]
    macros = dict.fromkeys(_MACRO.findall(code))
    functions = {f"map_{number}_{name}": body for number, body in enumerate(maps, 1)}
    members = {
        "name": text.string(name),
        "lanes": "LANES",
        "panel": "PANEL",
        "maps": f"maps_{name}",
    }
    members |= {entry: f"{entry}_{name}" for part in parts for entry in _ENTRIES.get(part, ())}
    sections = (
        f"#if NETC_{name.upper()}",
        "\n".join(f"#define {each} {each}_{name}" for each in renamed),
        code,
        *(text.function(f"LEAF void {map}(const Span *span)", functions[map]) for map in functions),
        "\n".join(f"#undef {each}" for each in renamed),
        text.wrapped(f"static Map *const maps_{name}[] = {text.braces(['NULL', *functions])};"),
        text.wrapped(f"static const Isa isa_{name} = {text.designated(**members)};"),
        "\n".join(f"#undef {each}" for each in macros),
        "#endif",
    )
    return "\n\n".join(sections)
