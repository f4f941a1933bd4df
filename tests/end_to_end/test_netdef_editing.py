"""Listing and editing a NetDef itself, which needs no init net, no shapes and no known operator."""

import pytest
from frontends.caffe2 import netdefs
from frontends.caffe2.netdefs import fill, op
from support import oracle

import netc
from netc.caffe2 import Net

ODD = (
    op("Conv", "x w", "t", 'name: "first" device_option {}', kernel=3, pads=[1, 0, 1, 0])
    + op("Odd", "t", "y", "is_gradient_op: false", rate=0.0001, third=1 / 3, big=1e6, mode="a b")
    + 'op { type: "If" arg { name: "then_net" n { op { type: "Relu" device_option {} } } } }\n'
    + 'external_input: "x" external_input: "w"\n'
)


@pytest.fixture
def odd(tmp_path):
    return netdefs.write(tmp_path, ODD)


def test_the_short_listing_is_netutils(cli, tmp_path):
    device = "device_option { device_type: 1 cuda_gpu_id: 0 }"
    many = " ".join(f"b{i}" for i in range(65))
    path = netdefs.write(
        tmp_path,
        ODD
        + op("GivenTensorFill", "", "w", shape=[2, 3], values=[1.0, 2.5, 1e-5, 4.0, 5.0, 6.0])
        + op("Sum", many, "", f'engine: "" {device} is_gradient_op: true', sizes=[*range(65)])
        + f'{device} num_workers: 4 type: "dag"\n',
    )
    status, out, _ = cli(path, "--target=caffe2", "--format=short")
    assert status == 0
    assert out == (
        "net: ------------- net -------------\n"
        'op: Conv "first" (x w)->(t) kernel:3 pads:[1 0 1 0]\n'
        "op: Odd (t)->(y) rate:0.0001 third:0.333333 big:1e+06 mode:a b\n"
        "op: If then_net:\n"
        "op: GivenTensorFill ->(w) shape:[2 3] values:[1 2.5 1e-05 4 5 6]\n"
        "op: Sum [#65]-> sizes:[#65] engine: device_type:1 cuda_gpu_id:0 is_gradient_op:true\n"
        "device_type:1\ncuda_gpu_id:0\nnum_workers: 4\n"
        "external_input: [x w]\nexternal_output: [y]\n"
    )


def test_an_unedited_net_comes_back_as_it_was(odd, tmp_path):
    (binary,) = netc.compile(odd, target="caffe2").save(tmp_path / "out")
    assert binary.name == "predict_net.pb"
    assert str(Net.read(binary)) == str(Net.read(odd))
    assert bytes(Net.read(odd)) == binary.read_bytes()


def test_settings_reach_every_operator_and_the_init_net(cli, tmp_path):
    path = netdefs.write(tmp_path, ODD, fill("w", 2))
    flags = ["--name=new", "--net-type=dag", "--engine=CUDNN", "--engine=Odd=X", "--device=cuda:1"]
    assert cli(path, "--target=caffe2", *flags, "-o", "m.pb")[0] == 0
    predict, init = Net.read("m.pb"), Net.read("m.init.pb")
    assert (predict.name, predict.type) == ("new", "dag")
    first, second = predict.short().splitlines()[1:3]
    assert first.endswith("engine:CUDNN device_type:1 cuda_gpu_id:1")
    assert second.endswith("engine:X")
    assert (str(predict).count("CUDNN"), str(predict).count("device_id: 1")) == (3, 3)
    assert init.short().endswith("device_type:1\ncuda_gpu_id:1\n")


@pytest.mark.parametrize(
    ("flag", "status", "words"),
    [
        ("--net-type=dagg", 1, "did you mean `dag`"),
        ("--device=gpu", 1, "`cuda:0`"),
        ("--engine=Con=CUDNN", 0, "did you mean `Conv`"),
        ("-O2", 1, "`Odd`"),
    ],
)
def test_wrong_settings(cli, odd, flag, status, words):
    got, _, err = cli(odd, "--target=caffe2", flag, "-o", "out")
    assert got == status
    assert words in err


def test_a_net_that_is_kept_as_it_is_is_verified_in_caffe2(cli, tmp_path):
    oracle("CAFFE2_PYTHON")
    init = op("ConstantFill", "", "x", shape=[*netdefs.SHAPE]) + netdefs.WEIGHTS
    path = netdefs.write(tmp_path, netdefs.SAMPLES["Conv"], init)
    status, _, err = cli(path, "--target=caffe2", "--verify", "-o", "out")
    assert (status, "caffe2 agrees with the source" in err) == (0, True)


def test_the_source_is_not_overwritten(cli, odd):
    before = odd.read_bytes()
    status, _, err = cli(odd, "--target=caffe2", "--format=text", "--name=x", "-o", odd.parent)
    assert (status, odd.read_bytes()) == (1, before)
    assert "overwrites-input" in err


def test_external_blobs(odd, tmp_path):
    net = Net.read(odd)
    for _ in range(2):
        net.add_input("extra")
        net.add_output("t")
    with pytest.raises(netc.NetcError, match="neither takes nor writes"):
        net.add_output("nothing")
    size = net.save(tmp_path / "edited.pbtxt", format="text")
    again = Net.read(tmp_path / "edited.pbtxt")
    assert (again.inputs, again.outputs) == (("x", "w", "extra"), ("y", "t"))
    assert size == len(str(net))


def test_settings_in_python(odd):
    net = Net.read(odd)
    net.name, net.type = "other", "async_scheduling"
    net.set_engine("NNPACK", "Conv")
    net.set_device("cpu")
    assert net.short().splitlines()[1].endswith("engine:NNPACK device_type:0")
    assert str(net).count("NNPACK") == 1
    with pytest.raises(netc.NetcError, match="no net type"):
        net.type = "fast"
