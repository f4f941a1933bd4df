import random

import pytest

from netc.ir.dims import ceil_div, differ, product, substitute, symbol, symbols

H, W, N = map(symbol, "HWN")


def test_two_routes_to_one_size_compare_equal():
    assert ceil_div(ceil_div(H, 2), 2) == ceil_div(H, 4)
    assert ceil_div(H - 2 - 2, 2) + 1 == (H - 1) // 2


def test_cancelled_symbols_give_a_number():
    assert type(H + 3 - H) is int
    assert product((N, 3, H, W)) // product((N, H, W)) == 3


def test_sizes_differ_only_where_that_is_proved():
    assert differ(H + 1, H)
    assert not differ(H // 2 * 2, H)
    assert not differ(H, W)


def test_symbols_are_found_at_any_depth():
    assert symbols((1, ((H + 1) // 2 * W,))) == {"H", "W"}


@pytest.mark.parametrize("seed", range(20))
def test_arithmetic_and_its_text_agree_with_integers(seed):
    choose = random.Random(seed)
    sizes = {"H": choose.randint(30, 300), "W": choose.randint(30, 300)}
    pairs = [(H, sizes["H"]), (W, sizes["W"])]
    for _ in range(12):
        (a, m), (b, n), k = choose.choice(pairs), choose.choice(pairs[:3]), choose.randint(1, 5)
        pair = choose.choice([(a + b, m + n), (a * k, m * k), (a // k, m // k), (a - k, m - k)])
        assert substitute(pair[0], sizes) == eval(str(pair[0]), dict(sizes)) == pair[1]
        pairs.append(pair)
