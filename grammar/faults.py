"""Turns the parser's complaints into messages that name the cause."""

from __future__ import annotations

import re

from lark import UnexpectedInput, UnexpectedToken

from netc.diagnostics import Label, NetcError, error
from netc.source import Source, Span

_TEMPLATE = "this file is a template: fill in its placeholders first"

# What stands at the fault, what that is, and what to do about it. The first match wins.
_CAUSES = (
    (
        r"\$\{[^}\n]*\}?|\$\(?\w+\)?|\{\{.*?\}\}|\{%.*?%\}|%\(\w+\)\w|%[sdf]\b|@\w+@|<%|\?+",
        "template",
        _TEMPLATE,
    ),
    (r"<{7}.*|={7}|>{7}.*", "merge-conflict", "this file has an unresolved merge conflict"),
    (r"//|/\*", "syntax", "comments start with `#` in this format"),
    (
        "[\u2018\u2019\u201c\u201d]",
        "syntax",
        'this is a typographic quote; strings need a plain `"`',
    ),
    (
        "[\u00a0\u2000-\u200b\u3000\ufeff]",
        "syntax",
        "this is an invisible character, not a plain space",
    ),
    (r"[\"']", "syntax", "this string has no closing quote on its line"),
    (r"=", "syntax", "a field is set with `:`, not `=`"),
    (r"\.?[0-9][\w.]*[A-Za-z_.][\w.]*", "syntax", "this is not a number"),
)

_WANTED = {"COLON": "`:`", "LBRACE": "`{`", "RSQB": "`]`", "RBRACE": "`}`", "RANGLE": "`>`"}


def explain(fault: UnexpectedInput, source: Source) -> NetcError:
    if isinstance(fault, UnexpectedToken) and fault.token.type == "$END":
        return _cut_short(fault, source)
    start = fault.pos_in_stream or 0
    is_token = isinstance(fault, UnexpectedToken)
    for pattern, code, message in _CAUSES:
        # `{{ x }}` is noticed at its second brace.
        matches = (re.compile(pattern).match(source.text, at) for at in (start, start - is_token))
        if (found := next(filter(None, matches), None)) and not (is_token and code == "syntax"):
            return error(code, message, Span(source, *found.span()))
    if not isinstance(fault, UnexpectedToken):
        message = f"`{source.text[start]}` cannot stand outside a string or a comment"
        return error("syntax", message, Span(source, start, start + 1))
    span = Span(source, start, start + len(fault.token))
    if fault.token == "}" and not _open_blocks(source.text[:start]):
        return error("syntax", "this `}` closes no block", span)
    return error("syntax", f"expected {_expectation(fault)}, found `{fault.token[:40]}`", span)


def _expectation(fault: UnexpectedToken) -> str:
    accepted = fault.accepts or fault.expected
    if "NUMBER" in accepted:
        return "a value"
    wanted = ["a field name"] * ("NAME" in accepted) + [
        _WANTED[t] for t in _WANTED if t in accepted
    ]
    return " or ".join(wanted)


def _cut_short(fault: UnexpectedToken, source: Source) -> NetcError:
    end = len(source.text.rstrip())
    last = Span(source, end - 1, end)
    if not (opened := _open_blocks(source.text)):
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
    for found in re.finditer(r"""#[^\r\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}<>]""", text):
        if found[0] in "{<":
            opened.append(found.start())
        elif found[0] in "}>":
            del opened[-1:]
    return opened
