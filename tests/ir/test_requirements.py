from support import conv, data, layer, pool

import netc

FREE = {"data": ("N", 3, "H", "W")}


def requirements(path, shapes):
    return netc.compile(path, target="ir", opt=2, input_shapes=shapes).graph.requirements


def test_windows_give_one_lower_bound_a_symbol(model):
    path = model(data(), conv("a", "data"), pool("b", "a"), conv("c", "b"))
    assert [str(each) for each in requirements(path, FREE)] == [
        "`Convolution` layer `c` needs H to be at least 8",
        "`Convolution` layer `c` needs W to be at least 8",
    ]


def test_sizes_that_meet_in_a_sum_must_be_equal(model):
    path = model(data(), data(name="other"), layer("sum", "Eltwise", "data other"))
    (found,) = requirements(path, FREE | {"other": ("M", 3, "H", "W")})
    assert found.holds({"N": 2, "M": 2})
    assert not found.holds({"N": 2, "M": 1})


def test_what_always_holds_is_not_required(model):
    path = model(data(), conv("a", "data", settings="kernel_size: 3 pad: 1"))
    assert requirements(path, FREE) == ()
