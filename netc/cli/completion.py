"""`netc completion`. shtab writes the scripts from the parsers, so they never start Python."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import Any

from netc import cli
from netc.cli import compile as compile_command
from netc.cli import console as messages
from netc.cli.console import Console

_PATH_METAVAR = re.compile("FILE|FOLDER|PATH|DUMP|MODEL|WEIGHTS")

# shtab does not know that the first word may be a model as well as a command.
_FOR_A_BARE_MODEL = {
    # Bash also splits `--target=on` into three words, and `--target=` into two.
    "bash": """
_netc() {
  local word words=()
  for word in "${COMP_WORDS[@]:0:COMP_CWORD}"; do [[ $word == = ]] || words+=("$word"); done
  word=${COMP_WORDS[COMP_CWORD]#=}
  local COMP_WORDS=("${words[@]}" "$word") COMP_CWORD=${#words[@]}
  if ((COMP_CWORD > 1)) || ! compgen -f -- "$word" >/dev/null; then _shtab_netc; fi
}
complete -o default -F _netc netc
""",
    # shtab's script for zsh knows `--target onnx`, but not `--target=onnx`.
    "zsh": """
functions[_netc_command]=$functions[_shtab_netc]
_shtab_netc() {
  local -a names=(COMMANDS)
  local -i i
  compset -P 1 '--*='
  for ((i = CURRENT; i > 1; i--)); do
    [[ $words[i] == --*=* ]] && words[i]=("${words[i]%%=*}" "${words[i]#*=}") && ((CURRENT++))
  done
  if ((CURRENT == 2)) && [[ $words[2] != -* ]]; then
    _files
  elif ((! $names[(Ie)$words[2]])); then
    words[1]=(netc compile) && ((CURRENT++))
  fi
  _netc_command
}
""".replace("COMMANDS", " ".join(cli.COMMANDS)),
    "fish": """
complete -c netc -n __fish_use_subcommand -F
""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_FOR_A_BARE_MODEL)
    messages.add_flags(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    import shtab

    parser = _Parser("netc")
    commands = parser.add_subparsers()
    for name, purpose in cli.COMMANDS.items():
        cli.configure(name, commands.add_parser(name, help=purpose))
    if args.shell != "zsh":  # which would take the flags of a command for those of `compile`
        compile_command.configure(parser)
    print(shtab.complete(parser, args.shell) + _FOR_A_BARE_MODEL[args.shell], end="")
    return 0


class _Parser(argparse.ArgumentParser):
    """Tells shtab which arguments are paths."""

    def add_argument(self, *flags: Any, **keywords: Any) -> argparse.Action:
        return _marking_paths(super().add_argument)(*flags, **keywords)

    def add_argument_group(self, *title: Any, **keywords: Any) -> Any:
        group: Any = super().add_argument_group(*title, **keywords)
        group.add_argument = _marking_paths(group.add_argument)
        return group


def _marking_paths(add: Callable[..., Any]) -> Callable[..., argparse.Action]:
    import shtab

    def add_marked(*flags: Any, **keywords: Any) -> Any:
        action = add(*flags, **keywords)
        if _PATH_METAVAR.search(str(action.metavar)):
            action.complete = shtab.FILE
        return action

    return add_marked
