"""The scripts, in the real shells."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

NETC = f"""netc() {{
  if [[ -n $_ARGCOMPLETE ]]; then {sys.executable} -m netc; else echo "$*" >>lines; fi
}}"""
COMPLETED = {
    "ver": "verify",
    "dep": "deploy.prototxt",
    "deploy.prototxt --target tor": "torch",
    "deploy.prototxt --target=tor": "torch",
    "--target=onnx dep": "deploy.prototxt",
    "deploy.prototxt --ops": "--opset",
    "deploy.prototxt net": "net.caffemodel",
    "deploy.prototxt -w net": "net.caffemodel",
    "run dep": "deploy.prototxt",
    "run deploy.prototxt --phase TR": "TRAIN",
    "golden re": "record",
    "golden check --upd": "--update",
}


def type_into(shell, setup):
    """Bash and zsh complete only in their line editors. Gives each line as Tab left it."""
    Path("setup").write_text(f'{setup}\n{NETC}\neval "$(<script)"\n')
    keys = "".join(f"netc {line}\t\n" for line in COMPLETED)
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    environment = os.environ | {"TERM": "dumb", "HISTFILE": os.devnull}
    with subprocess.Popen(shell, env=environment, start_new_session=True, **streams):
        os.close(other_end)
        os.write(terminal, f". ./setup\n{keys}exit\n".encode())
        try:
            while os.read(terminal, 4096):
                pass
        except OSError:  # how Linux says that the other end is closed
            pass
    os.close(terminal)
    return Path("lines").read_text().splitlines()


def ask_fish():
    program = f"function netc; {sys.executable} -m netc; end; source script"
    program += "; for line in $argv; complete -C $line; end"
    lines = (f"netc {line}" for line in COMPLETED)
    said = subprocess.check_output(["fish", "--no-config", "-c", program, *lines], text=True)
    return [row.partition("\t")[0] for row in said.splitlines()]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_what_tab_completes(cli, needs, shell):
    needs(shell)
    Path("deploy.prototxt").touch()
    Path("net.caffemodel").touch()
    Path("script").write_text(cli("completion", shell)[1])
    if shell == "bash":
        lines = type_into(["bash", "--norc", "-i"], "")
    elif shell == "zsh":
        lines = type_into(["zsh", "-f", "-i"], "autoload -U compinit; compinit -u -D")
    else:
        lines = ask_fish()
    assert [re.split("[ =]", line.strip(" ="))[-1] for line in lines] == [*COMPLETED.values()]
