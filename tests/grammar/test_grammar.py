import pytest

from netc import NetcError
from netc.grammar import Block, List, parse
from netc.support import limits
from netc.support.source import Source


def plain(node):
    if isinstance(node, Block):
        return [(field.name, plain(field.value)) for field in node.fields]
    return tuple(map(plain, node.elements)) if isinstance(node, List) else node.text


def faults(text):
    with pytest.raises(NetcError) as failure:
        parse(Source("f", text))
    return failure.value.diagnostics


@pytest.mark.parametrize(
    "text",
    [
        "m { a: 1 b: x }",
        "m: { a: 1, b: x; }",
        "m<a:1 b:x>;",
        "# {\nm # }\r\n{\ta\n:\n1\fb: x } # no newline",
        "# a comment ends at a lone return\rm { a: 1 b: x }",
    ],
)
def test_spellings_of_a_block(text):
    assert plain(parse(Source("f", text))) == [("m", [("a", "1"), ("b", "x")])]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: - 1.e-1f", "-1.e-1f"),
        ("a: -Infinity", "-Infinity"),
        ("a: 0x1F", "0x1F"),
        ("a: '#\"{'", '#"{'),
        ("a: []", ()),
        ("a: [1, -b, 'c']", ("1", "-b", "c")),
        ("a [{}, <b: 1>]", ([], [("b", "1")])),
    ],
)
def test_values(text, value):
    assert plain(parse(Source("f", text))) == [("a", value)]


def test_offsets_cover_the_name_and_the_value():
    text = "# é\nouter {\n  name : 'a' 'b'\n  [pkg.ext]: - 2 }"
    (outer,) = parse(Source("f", text)).fields
    parts = [part for field in outer.value.fields for part in (field, field.value)]
    assert [text[part.start : part.end] for part in parts] == [
        "name",
        "'a' 'b'",
        "[pkg.ext]",
        "- 2",
    ]


@pytest.mark.parametrize(
    ("text", "words", "column"),
    [
        ("a 1", "expected `:` or `{`", 3),
        ("a: +1", "`+` cannot stand", 4),
        ("a: 1stride: 2", "not a number", 4),
        ("a: [1,]", "expected a value", 7),
        ("a: 'open", "no closing quote", 4),
        ("a { b: 1 >", "`}`, found `>`", 10),
        ("a: 1 }", "closes no block", 6),
        ("a:", "the file ends", 2),
        ("a { b { c: '}' }", "before the closing `}`", 3),
        ("a = 1", "set with `:`", 3),
        ("// a", "start with `#`", 1),
        ("a: \u201cb\u201d", "typographic quote", 4),
        ("a:\u00a01", "invisible character", 3),
        ("a\uff1a1", "full-width", 2),
        ("a: 1\x1a", "control character", 5),
        ("```protobuf", "Markdown", 1),
        ("a: 1 ...", "excerpt", 6),
        ("a: &quot;b&quot;", "HTML", 4),
        ("<<<<<<< HEAD", "merge conflict", 1),
        *((f"a: {hole}", "template", 4) for hole in ("${N}", "$N", "{{ n }}", "%d", "@N@")),
    ],
)
def test_a_fault_names_its_cause_and_its_place(text, words, column):
    (found,) = faults(text)
    assert words in found.message
    assert found.span.position == (1, column)


def test_each_outer_block_reports_its_first_fault():
    text = "layer {\np {\na 1\n}\nq {\nb 1\n}\n}\nlayer {\n}\nlayer {\n}}\nlayer {\nc: 'x\n}\n"
    assert [found.span.position[0] for found in faults(text)] == [3, 12, 14]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_with_any_ending(end):
    assert faults(f"a: 1{end}{end} b 2{end}")[0].span.position == (3, 4)


def test_nesting_is_allowed_up_to_its_limit():
    def nested(depth):
        return "a {" * depth + "}" * depth

    assert parse(Source("f", nested(limits.NESTING))).fields[0].name == "a"
    assert [found.code for found in faults(nested(limits.NESTING + 1))] == ["limit"]
