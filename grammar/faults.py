"""Turns the parser's complaints into messages that name the cause."""

from __future__ import annotations

import re

from lark import UnexpectedToken

from netc.support.diagnostics import Label, NetcError, error
from netc.support.source import Source, Span

STRAY = "STRAY"  # the token for a character that starts no other

_PLACEHOLDER = r"\$\{[^}\n]*\}?|\$\(?\w+\)?|\{\{.*?\}\}|\{%.*?%\}|%\(\w+\)\w|%[sdf]\b|@\w+@|<%|\?+"

# What stands at the fault, the code for that, and the cause. The first match wins.
PASTING_CAUSES = (
    (_PLACEHOLDER, "template", "this file is a template: fill in its placeholders first"),
    (r"<{7}.*|={7}|>{7}.*", "merge-conflict", "this file has an unresolved merge conflict"),
    (r"//|/\*", "syntax", "comments start with `#` in this format"),
    (r"```", "syntax", "this is a Markdown fence; keep only what stands between the two"),
    (r"\.{3}|\u2026", "syntax", "this file is an excerpt: something was left out here"),
    (r"[\u2018\u2019\u201c\u201d]", "syntax", 'this is a typographic quote, not a plain `"`'),
    (r"[\u00a0\u2000-\u200b\u3000\ufeff]", "syntax", "this is an invisible character, not a space"),
    (r"[\uff01-\uff5e]", "syntax", "this is a full-width character, not the ASCII one"),
    (r"&(quot|#34|lt|gt|amp|nbsp);", "syntax", "this is HTML; download the raw file"),
    (r"[\udc80-\udcff]", "syntax", "this is neither ASCII nor UTF-8, and is outside a comment"),
    (r"\x1b\[[\d;]*m", "syntax", "this is a terminal's colour code"),
    (r"[\0-\x08\x0e-\x1f]+", "syntax", "this is a control character; delete it"),
)
_CAUSES = (*PASTING_CAUSES, (r"=", "syntax", "a field is set with `:`, not `=`"))
_STRAY_CAUSES = (
    (r"[\"']", "syntax", "this string has no closing quote on its line"),
    (r"[0-9][\w.]*", "syntax", "this is not a number"),
)

# Comments and strings are matched too, since a brace inside one is none.
_BRACES = re.compile(r"""#[^\r\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}<>]""")

_WANTED = {"COLON": "`:`", "LBRACE": "`{`", "RSQB": "`]`", "RBRACE": "`}`", "RANGLE": "`>`"}


def explain(fault: UnexpectedToken, source: Source, text: str) -> NetcError:
    """Turns a parser's fault in `text` into an error.

    `text` is the source, or a `remainder` of it.
    """
    if (token := fault.token).type == "$END":
        return _cut_short(fault, source, text)
    start = token.start_pos or 0
    for pattern, code, message in _CAUSES + _STRAY_CAUSES * (token.type == STRAY):
        # `{{ x }}` is noticed at its second brace.
        for at in (start, start - 1) if code == "template" else (start,):
            if found := re.compile(pattern).match(text, at):
                return error(code, message, Span(source, *found.span()))
    span = Span(source, start, start + len(token))
    if token.type == STRAY:
        return error("syntax", f"`{token}` cannot stand outside a string or a comment", span)
    if token == "}" and not _open_blocks(text[:start]):
        return error("syntax", "this `}` closes no block", span)
    is_second_number = re.fullmatch(r"(?s).*\d, ?\d", text[max(start - 3, 0) : start + 1])
    advice = "write a decimal with a point, and a list as `[1, 2]`" * bool(is_second_number)
    message = f"expected {_expectation(fault)}, found `{token[:40]}`"
    return error("syntax", message, span, help=advice)


def remainder(fault: UnexpectedToken, text: str) -> str | None:
    """Returns the text to parse on from the next outer block. Blanks keep the offsets.

    Braces cannot be trusted after a fault, so that block is known by the name of the last one.
    """
    if fault.token.type == "$END":
        return None
    start = fault.token.start_pos or 0
    depth, name = 0, None
    for found in _BRACES.finditer(text, 0, start):
        if found[0] in "{<" and not depth:
            name = re.search(r"(\w+)\s*:?\s*\Z", text[max(found.start() - 64, 0) : found.start()])
        depth = max(depth + (found[0] in "{<") - (found[0] in "}>"), 0)
    resumed = name and re.compile(rf"(?m)^[ \t]*{name[1]}\s*:?\s*[{{<]").search(text, start + 1)
    return " " * resumed.start() + text[resumed.start() :] if resumed else None


def _expectation(fault: UnexpectedToken) -> str:
    accepted = fault.accepts or fault.expected
    if "NUMBER" in accepted:
        return "a value"
    signs = [sign for name, sign in _WANTED.items() if name in accepted]
    return " or ".join(["a field name"] * ("NAME" in accepted) + signs)


def _cut_short(fault: UnexpectedToken, source: Source, text: str) -> NetcError:
    end = len(text.rstrip())
    last = Span(source, end - 1, end)
    if not (opened := _open_blocks(text)):
        return error("syntax", f"expected {_expectation(fault)}, but the file ends", last)
    return error(
        "unclosed-block",
        "the file ends before the closing `}` of a block",
        Span(source, opened[-1], opened[-1] + 1),
        label="this block is still open",
        related=[Label(last, "the file ends here")],
        help="a `}` is missing, or the file is truncated",
    )


def _open_blocks(text: str) -> list[int]:
    opened: list[int] = []
    for found in _BRACES.finditer(text):
        if found[0] in "{<":
            opened.append(found.start())
        elif found[0] in "}>":
            del opened[-1:]
    return opened
