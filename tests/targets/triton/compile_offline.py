"""Compiles the kernels of a generated module for a card that is not there.

    python tests/targets/triton/compile_offline.py MODULE.py 80 90 [--sizes 1 --sizes 16]

It prints a JSON object for each distinct binary. Run it without TRITON_INTERPRET.
"""

import argparse
import json
import re
import runpy
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

import torch
import triton
from safetensors.torch import load_file
from triton.backends.compiler import GPUTarget


class Driver:
    """All that Triton asks of a driver before it launches. Each capability is a device."""

    capability = 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def stack_bytes(kernel):
    """The kernels have no arrays and no calls, so a stack holds only spilled registers."""
    with NamedTemporaryFile(suffix=".cubin") as binary:
        Path(binary.name).write_bytes(kernel.asm["cubin"])
        words = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary.name]
        return int(re.search(r"STACK:(\d+)", subprocess.check_output(words, text=True))[1])


def facts(step, kernel):
    return {
        "name": step.name,
        "layers": step.layers,
        "settings": step.settings,
        "shared": kernel.metadata.shared,
        "stack": stack_bytes(kernel),
        "ptx": kernel.asm["ptx"],
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("module", type=Path)
    parser.add_argument("capabilities", nargs="+", type=int)
    parser.add_argument("--sizes", nargs="+", type=int, action="append", help="of the symbols")
    args = parser.parse_args()

    triton.runtime.driver.set_active(driver := Driver())
    module = runpy.run_path(str(args.module))
    # The copies are aligned, as they are on a card.
    stored = load_file(args.module.with_suffix(".safetensors"))
    weights = {name: tensor.clone() for name, tensor in stored.items()}
    seen = set()
    for driver.capability in args.capabilities:
        for sizes in args.sizes or [()]:
            plan = module["Plan"](torch.device("cpu"), overlap=driver.capability >= 90)
            module["schedule"](plan, weights, "cpu", *sizes)
            plan.compile()
            for step in plan.steps:
                if (kernel := step.compile()).hash not in seen:
                    seen.add(kernel.hash)
                    print(json.dumps({"capability": driver.capability, **facts(step, kernel)}))


if __name__ == "__main__":
    main()
