"""How `netc.caffe` words its faults, each of which is also a `RuntimeError`."""

from netc.tools.standin.messages import Wording

_ADVICE = {
    "missing-shape": 'give it as `input_shapes={"data": (1, 3, 224, 224)}`, with its own sizes',
    "unknown-layer": "import the module of a Python layer before you make the net, or name it in"
    " `python -m netc.caffe --import MODULE`; `plugins` defines other types",
}
WORDING = Wording(_ADVICE, lambda: RuntimeError)
