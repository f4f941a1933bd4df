import pytest

from netc.ir.schedule import Engine
from netc.targets.triton import costs, engines

pytest.importorskip("triton.language")


@pytest.fixture
def force_tile(monkeypatch):
    def force(*sizes):
        tile = Engine("triton", tuple(costs.Tile(*sizes)._asdict().items()))
        ranked = engines.candidates

        def candidates(fused, *args, **settings):
            return [tile] if fused.kind in ("conv", "linear") else ranked(fused, *args, **settings)

        monkeypatch.setattr(engines, "candidates", candidates)

    return force
