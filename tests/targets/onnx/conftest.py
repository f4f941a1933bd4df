import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from support import oracle


class Runtime:
    """A runtime in a process of its own, since two releases of OpenCV cannot share one."""

    def __init__(self, python, name):
        self.name = name
        self._command = [python, Path(__file__).with_name("runtime_worker.py"), name]
        self._worker = None

    def attempts(self, compiled, *feeds):
        """For each of the inputs, the outputs or the text of the runtime's error."""
        if not self._worker or self._worker.poll() is not None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._worker = subprocess.Popen(self._command, **pipes)
        artifact = compiled.artifact()
        pickle.dump((str(artifact.path), list(compiled.outputs), feeds), self._worker.stdin)
        self._worker.stdin.flush()
        if not self._worker.stdout.peek():
            pytest.fail(f"{self.name} crashed with status {self._worker.wait()}")
        return pickle.load(self._worker.stdout)

    def run(self, compiled, inputs):
        (outputs,) = self.attempts(compiled, inputs)
        assert not isinstance(outputs, str), outputs
        return outputs

    def close(self):
        if self._worker:
            self._worker.communicate()


@pytest.fixture(scope="session", params=["opencv", "opencv-5.0", "openvino"])
def runtime(request):
    """Each runtime but onnxruntime, which is the target's own."""
    name, _, release = request.param.partition("-")
    started = Runtime(oracle("OPENCV50_PYTHON") if release else sys.executable, name)
    yield started
    started.close()
