"""Finds the codes of diagnostics in the source."""

import ast
import re

_CODE = re.compile(r"[a-z]+(-[a-z]+)*")


def codes_in(paths):
    trees = (ast.parse(path.read_text("utf-8")) for path in paths)
    nodes = [node for tree in trees for parent in ast.walk(tree) for node in _candidates(parent)]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return {text for text in texts if isinstance(text, str) and _CODE.fullmatch(text)}


def _candidates(node):
    match node:
        case ast.Call(ast.Name("error") | ast.Attribute(attr="warn" | "note"), [code, *_]):
            yield code
        case ast.Call(ast.Name("Diagnostic"), [_, code, *_]):
            yield code
        case ast.keyword("code", code) | ast.Assign([ast.Name("code")], code):
            yield code
