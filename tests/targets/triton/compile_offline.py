"""Compiles every kernel of a generated module for a card that is not there.

    python tests/targets/triton/compile_offline.py MODULE.py 80 90

It prints a JSON object for each launch. Run it without TRITON_INTERPRET.
"""

import json
import runpy
import sys
from pathlib import Path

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


def main(path, *capabilities):
    triton.runtime.driver.set_active(driver := Driver())
    module = runpy.run_path(path)
    weights = load_file(Path(path).with_suffix(".safetensors"))
    for driver.capability in map(int, capabilities):
        plan = module["Plan"](torch.device("cpu"), driver.capability >= 90, False)
        module["schedule"](plan, weights, "cpu")
        plan.compile()
        for step in plan.steps:
            kernel = step.compile()
            facts = {"name": step.name, "shared": kernel.metadata.shared, "ptx": kernel.asm["ptx"]}
            print(json.dumps({"capability": driver.capability, **facts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
