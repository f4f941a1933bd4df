"""Times a plain `forward` in `netc.caffe`, beside real pycaffe and netc's bare C.

Each prototxt needs its caffemodel beside it, and runs at batch 1 unless a shape follows it.
"""

import sys

from standins import Side, parser, print_table

if __name__ == "__main__":
    args = parser(__doc__, "CAFFE_PYTHON").parse_args()
    ours = Side(sys.executable, "pycaffe", "netc.caffe", {})
    print_table(args, Side(args.python, "pycaffe", "caffe", {}), ours, {})
