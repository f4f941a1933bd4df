"""Optional dependencies."""

from __future__ import annotations

from importlib.util import find_spec

from netc.support.diagnostics import error, listing

_DISTRIBUTIONS = {"cv2": "opencv-python-headless"}  # the others have their module's name


def require(purpose: str, *modules: str) -> None:
    """Fails with the command that installs those of `modules` that are missing.

    The command names the packages, since `netc[extra]` would send pip to an index for netc itself.
    """
    if missing := [module for module in modules if find_spec(module) is None]:
        verb = "is" if len(missing) == 1 else "are"
        message = f"{purpose} needs {listing(missing)}, which {verb} not installed"
        packages = " ".join(_DISTRIBUTIONS.get(module, module) for module in missing)
        raise error("missing-extra", message, help=f"run `python -m pip install {packages}`")
