"""Which outputs decide something, and which changes of a decision are near-ties."""

import re

import numpy as np
import pytest
from catalogue import compile_sample, sample_inputs
from support import conv, data, inner_product, layer

import netc
from netc.support.diagnostics import Report
from netc.tools.verify import judge as judging
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.judge import Verdict
from netc.tools.verify.reference import Reference
from netc.tools.verify.tasks import tasks_of

TOLERANCE = 0.02


def source(path, **inputs):
    graph = netc.compile(path, target="ir", opt=0).model.graph
    return Reference(graph, {k: np.array(x, np.float32) for k, x in inputs.items()}, Report())


def judge(reference, found, tolerance=TOLERANCE):
    (task,) = reference.tasks
    seen = judging.judge(
        reference, {task.output: np.array(found, np.float32)}, Tolerance(tolerance)
    )
    return seen.findings[task.output].verdict, seen.agreements[task]


@pytest.mark.parametrize(
    ("layers", "kinds"),
    [
        ([inner_product("y", "data")], ["classifier"]),
        ([inner_product("y", "data", 1)], []),
        ([inner_product("y", "data"), inner_product("z", "data")], []),
        (
            [inner_product("x", "data"), layer("y", "Softmax", "x"), conv("z", "data")],
            ["classifier"],
        ),
        ([layer("y", "ArgMax", "data")], ["classifier"]),
        ([layer("y", "ArgMax", "data", "argmax_param { axis: 1 }")], ["segmenter"]),
        ([layer("y", "Softmax", "data")], ["segmenter"]),
        ([conv("y", "data", 21, "kernel_size: 1")], ["segmenter"]),
        ([conv("y", "data", 3, "kernel_size: 1")], []),
        ([conv("y", "data", 21)], []),
    ],
)
def test_reads_the_task_from_the_graph(model, layers, kinds):
    graph = netc.compile(model(data(), *layers), target="ir").model.graph
    assert [task.kind for task in tasks_of(graph)] == kinds


class TestClasses:
    @pytest.fixture
    def scores(self, model):
        path = model(data(1, 7), layer("y", "AbsVal", "data"))
        return source(path, data=[[1, 0.99, 0.7, 0.5, 0.3, 0.29, 0.1]])

    def test_a_swap_of_close_scores_passes(self, scores):
        verdict, agreement = judge(scores, [[0.99, 1, 0.7, 0.5, 0.29, 0.3, 0.1]])
        assert not verdict.fails and agreement.near_ties == 1
        assert agreement.counts == {"items": 1, "top1": 0, "top5": 0}

    def test_a_tie_for_the_fifth_place_is_explained(self, scores):
        verdict, agreement = judge(scores, [[1, 0.99, 0.7, 0.5, 0.29, 0.3, 0.1]])
        assert verdict is Verdict.AGREES
        assert scores.tasks[0].summary(agreement).endswith("top-5 in 0; near-ties explain the rest")

    @pytest.mark.parametrize(
        "found", [[0.8, 0.8, 0.9, 0.5, 0.3, 0.29, 0.1], [1, 0.99, 0.7, 0.5, 0.2, 0.2, 0.25]]
    )
    def test_no_tolerance_excuses_another_change(self, scores, found):
        assert judge(scores, [found], tolerance=0.5)[0] is Verdict.DECIDES_OTHERWISE

    @pytest.mark.parametrize(
        ("labels", "verdict", "equal"),
        [
            ([0, 0, 1, 1], Verdict.AGREES, 4),
            ([0, 1, 1, 1], Verdict.CLOSE_CALL, 3),
            ([1, 0, 1, 1], Verdict.DECIDES_OTHERWISE, 3),
            ([0, 2, 1, 1], Verdict.DECIDES_OTHERWISE, 3),
            ([0, np.nan, 1, 1], Verdict.DECIDES_OTHERWISE, 3),
        ],
    )
    def test_the_pixels_of_a_segmenter(self, model, labels, verdict, equal):
        path = model(data(1, 2, 1, 4), layer("y", "ArgMax", "data", "argmax_param { axis: 1 }"))
        reference = source(path, data=[[[[1, 0.5, 0, 0]], [[0, 0.49, 1, 1]]]])
        found, agreement = judge(reference, [[[labels]]])
        assert found is verdict
        assert reference.tasks[0].summary(agreement).startswith(f"{25 * equal}% of 4 pixels")


A, B = [0, 0, 0.4, 0.4], [0.5, 0.5, 0.9, 0.9]
OVER_A = [0.02, 0, 0.42, 0.4]  # overlap 0.9
AT_THE_LIMIT = [0.13, 0, 0.53, 0.4]  # overlap 0.509
C = [0.5, 0, 0.9, 0.4]


class TestBoxes:
    @pytest.fixture
    def verdict(self, model):
        """On the rows `found`, where the source has these candidates. Both are (score, corners)."""

        def run(candidates, found, settings="", nms=""):
            count = len(candidates)
            output = f"""detection_output_param {{ num_classes: 2 confidence_threshold: 0.3
                {settings} nms_param {{ nms_threshold: 0.5 {nms} }} }}"""
            path = model(
                data(1, 4 * count, name="offsets"),
                data(1, 2 * count, name="scores"),
                data(1, 2, 4 * count, name="priors"),
                layer("y", "DetectionOutput", "offsets scores priors", output),
            )
            reference = source(
                path,
                offsets=np.zeros((1, 4 * count)),
                scores=[np.ravel([(1 - score, score) for score, _ in candidates])],
                priors=[[np.ravel([box for _, box in candidates]), np.ones(4 * count)]],
            )
            rows = [[0, 1, score, *box] for score, box in found] or [[0, *[-1] * 6]]
            return judge(reference, [[rows]])[0]

        return run

    def test_order_and_padding_do_not_matter(self, verdict):
        assert verdict([(0.9, A), (0.8, B)], [(0.8, B), (0.9, A)]) is Verdict.AGREES
        assert verdict([(0.1, A)], []) is Verdict.AGREES

    @pytest.mark.parametrize(
        ("candidates", "found", "settings"),
        [
            ([(0.9, A), (0.31, B)], [(0.9, A)], {}),
            ([(0.9, A), (0.29, B)], [(0.9, A), (0.305, B)], {}),
            ([(0.9, A), (0.8, AT_THE_LIMIT)], [(0.9, A), (0.8, AT_THE_LIMIT)], {}),
            ([(0.9, A), (0.89, [0.1, 0, 0.5, 0.4])], [(0.9, [0.1, 0, 0.5, 0.4])], {}),
            ([(0.9, A), (0.89, B)], [(0.9, B)], {"settings": "keep_top_k: 1"}),
            ([(0.9, A), (0.89, B)], [(0.9, B)], {"nms": "top_k: 1"}),
        ],
    )
    def test_near_ties(self, verdict, candidates, found, settings):
        assert verdict(candidates, found, **settings) is Verdict.CLOSE_CALL

    @pytest.mark.parametrize(
        ("candidates", "found", "settings"),
        [
            ([(0.9, A), (0.5, B)], [(0.9, A)], {}),
            ([(0.9, A)], [], {}),
            ([(0.9, A)], [(0.9, A), (0.31, B)], {}),
            ([(0.9, A), (0.2, B)], [(0.9, A), (0.2, B)], {}),
            ([(0.9, A)], [(0.9, [0.05, 0, 0.45, 0.4])], {}),
            ([(0.9, A)], [(0.8, A)], {}),
            ([(0.9, A)], [(0.9, A), (0.9, A)], {}),
            ([(0.9, A)], [(np.nan, A)], {}),
            ([(0.9, A), (0.8, OVER_A)], [(0.9, A), (0.8, OVER_A)], {}),
            ([(0.9, A), (0.7, OVER_A)], [(0.7, OVER_A)], {}),
            ([(0.9, A), (0.7, B)], [(0.7, B)], {"settings": "keep_top_k: 1"}),
            ([(0.9, A), (0.89, B)], [(0.9, A), (0.89, B)], {"settings": "keep_top_k: 1"}),
            ([(0.9, A), (0.8, B), (0.5, C)], [(0.9, A), (0.8, B), (0.5, C)], {"nms": "top_k: 2"}),
        ],
    )
    def test_changes_that_are_none(self, verdict, candidates, found, settings):
        assert verdict(candidates, found, **settings) is Verdict.DECIDES_OTHERWISE

    @pytest.mark.parametrize(
        ("rival", "expected"), [(2.99, "CLOSE_CALL"), (2.9, "DECIDES_OTHERWISE")]
    )
    def test_a_yolo_box_may_take_a_class_that_ties(self, model, rival, expected):
        settings = """yolov3_detection_output_param { num_classes: 2 num_box: 1 mask_group_num: 1
            anchors_scale: 1 mask: 0 biases: [0.5, 0.5] }"""
        path = model(data(1, 7, 1, 1), layer("y", "Yolov3DetectionOutput", "data", settings))
        reference = source(path, data=np.reshape([0, 0, 0, 0, 5, 3, rival], (1, 7, 1, 1)))
        found = reference.outputs["y"].copy()
        assert found[0, 0, 0, 1] == 1
        found[0, 0, 0, 1] = 2
        assert judge(reference, found)[0].name == expected


DECODERS = [
    *("Proposal", "BoxOutput", "BoxGroupOutput", "YoloDetectionOutput", "Yolov3DetectionOutput"),
    *("DetectionOutput", "Python:layers.text_proposal_layer.ProposalLayer"),
]


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((x, {}) for x in DECODERS), ("DetectionOutput", {"detections": "boxes"})],
)
def test_every_decoders_boxes_are_matched(tmp_path, kind, options):
    compiled = compile_sample(kind, tmp_path, target="ir", **options)
    reference = Reference(compiled.model.graph, sample_inputs(compiled), Report())
    (task,) = reference.tasks
    right = reference.arrays[task.output]
    counts = task.compare(right, reference.arrays, 1e-4).counts
    assert task.kind == "detector" and counts["matched"] == counts["boxes"] > 0
    wrong = right.copy()
    wrong[..., -1] += 0.1 * np.abs(wrong[..., -1]).max()
    assert task.compare(wrong, reference.arrays, 1e-4).counts["matched"] == 0


def test_the_boxes_of_a_darknet_head_are_matched(cli, tmp_path):
    head = "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n[yolo]\nmask=0\nanchors=4,6"
    (tmp_path / "net.cfg").write_text(
        f"[net]\nwidth=8\nheight=8\nchannels=3\n{head}\nclasses=2\nnum=1\n"
    )
    status, _, err = cli("verify", "net.cfg", "--dtype", "float16")
    assert status == 0 and re.search(r"yolo_1: (\d+) of \1 boxes match", err)
