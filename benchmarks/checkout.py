"""Importing this puts the checkout's netc on the path, so that nothing need be installed."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
