"""`--help`, which shows the options that most people need, and `--help-all`."""

from __future__ import annotations

import argparse
from typing import Any

# Of the options in a titled group. Those that a command adds outside any group are always shown.
_COMMON = ("--weights", "--input-shape", "--dynamic", "--outputs", "--mean", "--scale")
_COMMON_TO_BUILDS = ("-O", "--target", "--dtype", "--calibrate", "--verify")
_BUILDERS = ("netc compile", "netc run", "netc verify", "netc bench", "netc golden record")

_EXAMPLES = {
    "netc compile": (
        "netc deploy.prototxt net.caffemodel -O2 -o net.onnx",
        "netc deploy.prototxt net.caffemodel -O2 -o net.c --mean 104,117,123",
    ),
    "netc run": ("netc run deploy.prototxt net.caffemodel --input photo.jpg --draw boxes.png",),
    "netc dump": ("netc dump deploy.prototxt net.caffemodel --input photo.jpg -o blobs.npz",),
    "netc verify": ("netc verify deploy.prototxt net.caffemodel -O2 --target c --input photos/",),
    "netc info": ("netc info deploy.prototxt",),
    "netc golden": ("netc golden record deploy.prototxt net.caffemodel -O2", "netc golden check"),
    "netc golden record": ("netc golden record deploy.prototxt net.caffemodel --input photos/",),
    "netc golden check": ("netc golden check deploy.golden --update",),
    "netc bench": ("netc bench deploy.prototxt net.caffemodel -O2 --target c",),
    "netc completion": ('eval "$(netc completion bash)"',),
}
_OPTIONS = argparse.Action(["options"], "", nargs=0)  # stands for them all in the usage


class Parser(argparse.ArgumentParser):
    """A command's parser, with a usage of one line and two lengths of help."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, add_help=False)
        self.add_argument("-h", "--help", action=_Help, nargs=0, help="show the common options")
        self.add_argument("--help-all", action=_Help, nargs=0, help="show every option")

    def format_usage(self) -> str:
        return self._formatter().format_help()

    def format_help(self, *, is_whole: bool = True) -> str:
        formatter = self._formatter()
        formatter.add_text(self.description)
        formatter.add_text("\n  ".join(["example:", *_EXAMPLES[self.prog]]))
        positionals, own, *groups = self._action_groups
        helps, options = own._group_actions[:2], own._group_actions[2:]
        titled = [(group.title, group._group_actions) for group in groups]
        if not is_whole:
            common = {*_COMMON, *(_COMMON_TO_BUILDS if self.prog in _BUILDERS else ())}
            options += [x for _, each in titled for x in each if common & {*x.option_strings}]
        main = ("options", [*positionals._group_actions, *options, *helps])
        for title, actions in [main, *titled] if is_whole else [main]:
            formatter.start_section(title)
            formatter.add_arguments(actions)
            formatter.end_section()
        return formatter.format_help()

    def _formatter(self) -> argparse.HelpFormatter:
        """A formatter that holds the usage."""
        formatter = argparse.RawDescriptionHelpFormatter(self.prog, max_help_position=30)
        positionals = [action for action in self._actions if not action.option_strings]
        formatter.add_usage(None, [_OPTIONS, *positionals], [])
        return formatter


class _Help(argparse.Action):
    def __call__(self, parser: Any, *_: Any) -> None:
        print(parser.format_help(is_whole="--help-all" in self.option_strings), end="")
        parser.exit()
