"""Optional dependencies."""

from __future__ import annotations

from importlib.util import find_spec

from netc.support.diagnostics import error

_EXTRAS = {
    "cv2": "image",
    "h5py": "hdf5",
    "jinja2": "report",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "safetensors": "torch",
    "torch": "torch",
    "triton": "triton",
}


def require(purpose: str, *modules: str) -> None:
    """Call before importing one of them, so that its absence gives the install command."""
    for module in modules:
        if find_spec(module) is None:
            advice = f"pip install 'netc[{_EXTRAS[module]}]'"
            raise error(
                "missing-extra", f"{purpose} needs `{module}`, which is not installed", help=advice
            )
