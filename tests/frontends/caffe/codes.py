"""Finds the codes of diagnostics in the source."""

import ast
import re

_CODE = re.compile(r"[a-z]+(-[a-z]+)*")


def codes_in(paths, severity=None):
    """All of them, or those that are given as a `warning` or as a `note`."""
    trees = (ast.parse(path.read_text("utf-8")) for path in paths)
    found = (each for tree in trees for parent in ast.walk(tree) for each in _candidates(parent))
    nodes = [node for kind, node in found if severity in (kind, None)]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return {text for text in texts if isinstance(text, str) and _CODE.fullmatch(text)}


def _candidates(node):
    match node:
        case ast.Call(ast.Attribute(attr="warn" | "note" as method), [code, *_]):
            yield {"warn": "warning"}.get(method, method), code
        case ast.Call(ast.Name("Diagnostic"), [severity, code, *_]):
            yield getattr(severity, "value", "error"), code
        case ast.Call(ast.Name("error"), [code, *_]):
            yield "error", code
        case ast.keyword("code", code) | ast.Assign([ast.Name("code")], code):
            yield "error", code
