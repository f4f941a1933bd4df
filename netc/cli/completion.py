"""`netc completion`. The scripts are written from the parsers, so they never start Python."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from netc import cli
from netc.cli import console as messages
from netc.cli.console import Console

# Bash splits `--target=on` into three words, and `--target=` into two. A first word that
# could start a file name is left to the shell, since `netc MODEL` is the common case.
_BASH = """\
_netc() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flag=${{COMP_WORDS[COMP_CWORD-1]}} words=
  [[ $flag == = ]] && flag=${{COMP_WORDS[COMP_CWORD-2]}}
  [[ $word == = ]] && word=
  case $flag in
{choices}
  esac
  if [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{flags}
    esac
  elif ((COMP_CWORD == 1)) && ! compgen -f -- "$word" >/dev/null; then
    words="{commands}"
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _netc netc
"""
_ZSH_PRELUDE = "autoload -Uz bashcompinit && bashcompinit\n"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    messages.add_flags(parser)


def main(args: argparse.Namespace, console: Console) -> int:
    commands = {name: list(_actions(cli.command_parser(name))) for name in cli.COMMANDS}
    if args.shell == "fish":
        print(*_fish(commands), sep="\n")
    else:
        print(_ZSH_PRELUDE * (args.shell == "zsh") + _bash(commands), end="")
    return 0


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                yield from _actions(subparser)


def _choices(action: argparse.Action) -> list[str]:
    return [str(choice) for choice in action.choices or ()]


def _bash(commands: dict[str, list[argparse.Action]]) -> str:
    choices: dict[str, dict[str, None]] = {}  # by the word before them
    flags: dict[str, dict[str, None]] = {}
    for name, actions in commands.items():
        for action in actions:
            flags.setdefault(name, {}).update(dict.fromkeys(action.option_strings))
            for word in (action.option_strings or [name]) if action.choices else ():
                choices.setdefault(word, {}).update(dict.fromkeys(_choices(action)))
    flags["*"] = flags.pop("compile")
    return _BASH.format(
        choices=_cases(choices, "    "), flags=_cases(flags, "      "), commands=" ".join(commands)
    )


def _cases(words: dict[str, dict[str, None]], indent: str) -> str:
    return "\n".join(f'{indent}{key}) words="{" ".join(words[key])}" ;;' for key in words)


def _fish(commands: dict[str, list[argparse.Action]]) -> Iterator[str]:
    yield f"complete -c netc -n __fish_use_subcommand -a '{' '.join(commands)}'"
    others = " ".join(name for name in commands if name != "compile")
    for name, actions in commands.items():
        seen = "__fish_seen_subcommand_from"
        condition = f"not {seen} {others}" if name == "compile" else f"{seen} {name}"
        for action in actions:
            words = [
                f"-l {flag[2:]}" if flag.startswith("--") else f"-s {flag[1:]}"
                for flag in action.option_strings
            ]
            if action.choices:
                words.append(f"-xa '{' '.join(_choices(action))}'")
            if words:
                yield f"complete -c netc -n '{condition}' {' '.join(words)}"
