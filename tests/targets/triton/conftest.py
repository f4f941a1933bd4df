import pytest

pytest.importorskip("triton.language")
