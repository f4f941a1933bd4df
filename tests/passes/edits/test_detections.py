import cv2
import numpy as np
import onnx
import pytest
from frontends.caffe.one_layer import normal, write
from frontends.darknet.cfgs import trained_tiny
from PIL import Image
from support import ROOT, assert_close, conv, data, layer, random_inputs, refusal

import netc

SSD = (ROOT / "examples/ssd/ssd.prototxt").read_text()
PAIR = {"input_shapes": {"data": (2, 3, 48, 64)}}


def caffe(path, **options):
    """An input, and for each image the rows that the unchanged layer gives."""
    source = netc.compile(path, target="ir", opt=0, **PAIR, **options)
    inputs = random_inputs(source)
    rows = source.run(inputs)["detection_out"][0, 0]
    return inputs, [rows[rows[:, 0] == image] for image in (0, 1)]


def finished(boxes, scores):
    """The rest of the example's last layer for one image, as a caller would write it."""
    rows = []
    for label in (1, 2):
        own = boxes if boxes.ndim == 2 else boxes[:, label]
        rectangles = np.hstack([own[:, :2], own[:, 2:] - own[:, :2]])
        kept = cv2.dnn.NMSBoxes(rectangles, scores[:, label], 0.6, 0.45, top_k=100)
        rows += [(label, scores[each, label], *own[each]) for each in kept]
    return np.float32(rows)


@pytest.mark.parametrize("target", ["onnx", "torch"])
@pytest.mark.parametrize("shares_boxes", [True, False])
def test_boxes_and_the_callers_own_nms_give_caffes_rows(model, target, shares_boxes):
    text = SSD.replace("keep_top_k: 50", f"share_location: {str(shares_boxes).lower()}")
    path = model(text if shares_boxes else text.replace("num_output: 12", "num_output: 36"))
    inputs, expected = caffe(path)
    got = netc.compile(path, target=target, opt=2, detections="boxes", **PAIR).run(inputs)
    assert list(got) == ["boxes", "scores"]
    for boxes, scores, rows in zip(*got.values(), expected, strict=True):
        assert len(rows) > 5
        np.testing.assert_allclose(finished(boxes, scores), rows[:, 1:], atol=1e-5)


@pytest.mark.parametrize("opt", [1, 2])
def test_boxes_need_only_static_shapes_and_plain_operators(model, opt, tmp_path):
    (path,) = netc.compile(model(SSD), opt=opt, detections="boxes").save(tmp_path / "m.onnx")
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    hard = {"TopK", "NonMaxSuppression", "NonZero", "Gather", "GatherElements", "Shape", "Range"}
    assert not hard & {node.op_type for node in graph.node}
    values = *graph.value_info, *graph.output
    assert all(dim.dim_value for x in values for dim in x.type.tensor_type.shape.dim)


@pytest.mark.parametrize("target", ["onnx", "torch"])
@pytest.mark.parametrize("count", [3, 400])
def test_each_image_has_its_best_rows_and_then_padding(model, target, count):
    path = model(SSD)
    inputs, expected = caffe(path)
    compiled = netc.compile(path, target=target, opt=2, detections=count, **PAIR)
    assert compiled.outputs == {"detection_out": (1, 1, 2 * count, 7)}
    got = compiled.run(inputs)["detection_out"].reshape(2, count, 7)
    for image, rows in enumerate(expected):
        best = rows[np.sort(np.argsort(-rows[:, 2])[:count])]
        padding = np.tile([image, *[-1] * 6], (count - len(best), 1))
        np.testing.assert_allclose(got[image], np.vstack([best, padding]), atol=1e-5)


def test_an_image_with_no_detection_is_all_padding(model):
    compiled = netc.compile(model(SSD.replace("threshold: 0.6", "threshold: 1")), detections=2)
    rows = compiled.run(random_inputs(compiled))["detection_out"]
    assert rows.tolist() == [[[[0, *[-1] * 6]] * 2]]


@pytest.mark.parametrize("form", ["boxes", 30])
def test_both_forms_serve_any_size(model, form):
    path, shape = model(SSD), {"data": (3, 3, 40, 33)}
    fixed = netc.compile(path, target="ir", detections=form, input_shapes=shape)
    inputs = random_inputs(fixed)
    assert_close(netc.compile(path, detections=form, dynamic=True).run(inputs), fixed.run(inputs))


@pytest.mark.parametrize("form", ["boxes", 30])
def test_coordinates_stay_float32(model, form):
    compiled = netc.compile(model(SSD), detections=form, dtype="float16")
    assert {y.dtype.numpy for y in compiled.graph.outputs.values()} == {np.dtype("float32")}


def test_a_net_with_no_detector_is_refused(model):
    (fault,) = refusal(model(data(), conv("c", "data")), detections="boxes")
    assert "needs a `DetectionOutput`" in fault.message


def test_a_layer_that_reads_the_rows_is_named(model):
    (fault,) = refusal(model(SSD, layer("after", "ReLU", "detection_out")), detections=5)
    assert "`after`" in fault.message
    assert "--outputs detection_out" in fault.help


@pytest.mark.parametrize("form", [0, -1, 2.5, True, "box", 10**7])
def test_other_forms_are_refused(model, form):
    assert [fault.code for fault in refusal(model(SSD), detections=form)] == ["bad-option"]


@pytest.mark.parametrize(("target", "form"), [("onnx", "all"), ("c", 900), ("torch", "boxes")])
def test_darknets_heads_end_in_the_boxes_that_opencv_keeps(target, form, tmp_path):
    source = netc.compile(trained_tiny(tmp_path), target="ir")
    inputs, expected = random_inputs(source), []
    rows = np.concatenate([*source.run(inputs).values()], 1)[0]
    low, size = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]
    boxes = np.hstack([low, low + size])
    for label, scores in enumerate(rows.T[5:]):
        kept = cv2.dnn.NMSBoxes(np.hstack([low, size]), scores, 0.4, 0.3)
        expected += [(0, label, scores[each], *boxes[each]) for each in kept]
    options = {"detections": form, "thresholds": () if form == "boxes" else (0.4, 0.3)}
    got = netc.compile(tmp_path / "net.cfg", target=target, opt=2, **options).run(inputs)
    if form == "boxes":
        assert_close(got, {"boxes": boxes[None], "scores": rows[None, :, 5:]})
    else:
        assert 5 < len(expected) < (rows[:, 5:] > 0.4).sum()
        expected += [(0, *[-1] * 6)] * (0 if form == "all" else form - len(expected))
        assert_close(got, {"detections": np.float32([[expected]])})


def test_run_names_and_draws_the_boxes_of_a_cfg(cli, tmp_path):
    Image.new("RGB", (64, 48), "grey").save(tmp_path / "grey.png")
    (tmp_path / "pets.names").write_text("cat\ndog\n")
    words = "run", trained_tiny(tmp_path), "--input", "grey.png"
    status, table, _ = cli(*words, "--labels", "pets.names", "--draw", "boxes.png")
    assert (status, "cat" in table, (tmp_path / "boxes.png").exists()) == (0, True, True)
    assert cli(*words, "--min-score", "0.01")[1].count("\n") > table.count("\n")


_PORT = "num_classes: 2 num_box: 1 biases: [2, 2] confidence_threshold: 0.2 nms_threshold: 0.3"


@pytest.mark.parametrize("is_first", [False, True])
def test_the_caffe_ports_of_yolo_take_every_form(model, is_first):
    body = f"detection_output_param {{ {_PORT} side: 4 }}"
    if not is_first:
        body = f"yolo_detection_output_param {{ {_PORT} }}"
    path, feed = write(model, "Yolo" * (not is_first) + "DetectionOutput", body, normal(1, 7, 4, 4))
    rows = netc.compile(path).run(feed)["y"][0, 0]
    if is_first:
        centre, size = rows[:, 3:5], rows[:, 5:]
        rows = np.hstack([rows[:, :3] + np.array([0, 1, 0]), centre - size / 2, centre + size / 2])
        rows = rows[np.argsort(-rows[:, 2])]
    assert len(rows) > 2
    for form, wanted in (("all", rows), (2, rows[:2])):
        assert_close(netc.compile(path, detections=form).run(feed), {"y": wanted[None, None]})
    boxes, scores = netc.compile(path, detections="boxes").run(feed).values()
    box, label = np.unravel_index(scores.argmax(), scores.shape[1:])
    np.testing.assert_allclose([label + 1, scores.max(), *boxes[0, box]], rows[0, 1:], atol=1e-5)
    assert "has its own" in refusal(path, thresholds=(0.5, 0.5))[0].message
