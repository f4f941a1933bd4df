"""Flags, keywords and stored options all follow from the fields, and the released ones stay."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import refusal

import netc
from netc.cli import command_parser, flags
from netc.driver.options import DECLARED, TARGET_GROUPS, Options, declared_in
from netc.driver.stored import options_from_json, options_to_json
from netc.support.settings import Settings, option
from netc.targets import TARGETS, settings_of

# What release 0.1.0 documents: each keyword with a value, and the flags that say the same.
MODEL_OPTIONS = {
    "weights": ("w.caffemodel", "--weights w.caffemodel"),
    "input_shapes": ({"data": ("N", 3)}, "--input-shape data=N,3"),
    "outputs": (["a", "b"], "--outputs a,b"),
    "phase": ("TRAIN", "--phase TRAIN"),
    "stages": (["a", "b"], "--stage a --stage b"),
    "level": (2, "--level 2"),
    "deploy": (True, "--deploy"),
    "plugins": ("layers", "--plugin layers"),
    "seed": (7, "--seed 7"),
    "allow_missing_weights": (True, "--allow-missing-weights"),
    "ignore_fields": ("a", "--ignore-field a"),
    "implied_crop": (True, "--implied-crop"),
    "mean": ([1, 2, 3], "--mean 1,2,3"),
    "scale": (0.25, "--scale 1/4"),
    "input_order": ("rgb", "--input-order rgb"),
    "input_layout": ("nhwc", "--input-layout nhwc"),
    "image_inputs": ("data", "--image-input data"),
}
BUILD_OPTIONS = {
    "target": ("torch", "--target torch"),
    "opt": (2, "-O2"),
    "passes": (["a", "b"], "--passes a,b"),
    "dtype": ("float16", "--dtype float16"),
    "name": ("net", "--name net"),
    "reinit": ("*", "--reinit"),
    "opset": (18, "--opset 18"),
    "format": ("text", "--format text"),
    "net_type": ("dag", "--net-type dag"),
    "engines": ("Conv=CUDNN", "--engine Conv=CUDNN"),
    "device": ("cuda:1", "--device cuda:1"),
    "tf32": (True, "--tf32"),
    "tune": (True, "--tune"),
    "tuning_file": ("t.json", "--tuning-file t.json"),
}
RELEASED = MODEL_OPTIONS | BUILD_OPTIONS

MODEL = " ".join(words for _, words in MODEL_OPTIONS.values())
MODEL += " -w w.caffemodel -q --quiet --werror --diagnostics json"
BUILD = " ".join(words for _, words in BUILD_OPTIONS.values())
TRIAL = "--input x --against a --tolerance 1"
WATCH = "--list-passes --print-after a --time-passes --remarks"
COMMAND_LINES = [
    f"compile m {MODEL} {BUILD} {TRIAL} {WATCH} -o o --output o --depfile d --manifest m --verify",
    f"run m {MODEL} --input x -o o --output o -O2 --passes a --dtype float16",
    f"dump m {MODEL} --input x -o o --output o --backward --format binaryproto",
    f"verify m {MODEL} {BUILD} {TRIAL} --json",
    f"info m {MODEL} --json",
    f"golden record m {MODEL} {BUILD} {TRIAL} -o o --output o",
    "golden check a b --update -q --werror --diagnostics json",
    f"bench m {MODEL} {BUILD} --input x --rounds 3 --json",
    "completion zsh -q",
]


def target_for(name):
    return next((each for each in TARGETS if name in settings_of(each).declared()), "onnx")


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_option_is_the_same_as_a_flag_a_keyword_and_json(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, words = RELEASED[name]
    base = {"model": "m", "target": target_for(name)}
    options = Options.of(**base | {name: value})
    assert options != Options.of(**base)
    args = command_parser("compile").parse_args(["m", "--target", base["target"], *words.split()])
    assert flags.options(args) == options
    for defaults in (False, True):
        text = json.dumps(options_to_json(options, Path("set"), defaults=defaults))
        assert name in json.loads(text)
        assert options_from_json(json.loads(text), Path("set")) == options


@pytest.mark.parametrize("line", COMMAND_LINES, ids=lambda line: line[:12])
def test_each_command_takes_its_released_flags(line):
    command, *words = line.split()
    assert command_parser(command).parse_known_args(words)[1] == []


def test_a_manifest_has_the_released_keys(cli, lenet):
    assert cli(lenet, "--manifest", "m.json")[0] == 0
    manifest = json.loads(Path("m.json").read_text())
    assert manifest.keys() >= {"format", "version", "netc", "options", "sources", "outputs"}
    assert manifest["options"].keys() == DECLARED.keys() >= {"model", *RELEASED}


def test_every_field_has_a_flag_whose_default_is_the_fields():
    args = command_parser("compile").parse_args(["m"])
    assert vars(args).keys() >= DECLARED.keys()
    assert flags.options(args) == Options.of(model="m")


def test_a_new_field_needs_nothing_else_for_its_flag():
    @dataclass(frozen=True, kw_only=True)
    class Fresh(Settings):
        title = "fresh"

        lanes: int = option(4, "--lanes", type=int)

    flags._add(parser := argparse.ArgumentParser(), Fresh)
    assert Fresh.take(vars(parser.parse_args(["--lanes", "8"]))) == Fresh(lanes=8)


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_takes_its_own_fields_and_only_the_defaults_of_others(target):
    for name in declared_in(*TARGET_GROUPS).keys() & BUILD_OPTIONS.keys() - {"target"}:
        assert Options.of(target=target, **{name: DECLARED[name].default}).target == target
        if name in settings_of(target).declared():
            continue
        with pytest.raises(netc.NetcError, match=f"{DECLARED[name].flags[-1]}` does not apply"):
            Options.of(target=target, **{name: RELEASED[name][0]})


def test_no_engines_is_no_request(lenet):
    assert netc.compile(lenet, engines=[]).outputs == {"prob": (1, 10)}


def test_a_misspelt_keyword_is_a_netc_error(lenet):
    (found,) = refusal(lenet, input_shape={})
    assert (found.code, found.help) == ("bad-option", "did you mean `input_shapes`?")


@pytest.mark.parametrize(
    "keywords",
    [
        {"deploy": "no"},
        {"seed": "one"},
        {"level": 1.5},
        {"name": 3},
        {"outputs": [1]},
        {"opt": "2"},
    ],
    ids=str,
)
def test_a_value_of_the_wrong_type_is_a_netc_error(lenet, keywords):
    (found,) = refusal(lenet, **keywords)
    assert found.code == "bad-option" and f"`{next(iter(keywords))}`" in found.message


def test_a_table_that_holds_no_numbers_is_a_netc_error(lenet):
    (found,) = refusal(lenet, set_blobs={"ip2": [["a"]]})
    assert found.code == "bad-option" and "`ip2`" in found.message
