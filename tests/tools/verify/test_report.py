"""The page of `--report`, as a real browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import conv, data, layer

# The report forbids scripts, so a second page looks at it through a frame.
INSPECTOR = """<iframe src="report.html" width="%d" height="800"></iframe><script>
onload = async () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const size = async image => {
    const probe = new Image();
    probe.src = image.href.baseVal;
    await new Promise(done => probe.onload = probe.onerror = done);
    return probe.naturalWidth;
  };
  const isShown = mark => mark.getBoundingClientRect().width > 0;
  all("details").forEach(each => each.open = true);
  document.body.textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    active: all("script, img, a, link, iframe, [onerror]").length,
    fetched: frames[0].performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    points: all("#plot circle").filter(isShown).length,
    boxes: ["source", "build"].map(side => all("figure rect." + side).filter(isShown).length),
    masks: all("figure .mask").length,
    images: await Promise.all(all("figure image").map(size)),
  });
};
</script>"""


@pytest.fixture
def browser(tmp_path, needs):
    needs("chromium")

    def look(width=1000):
        (tmp_path / "inspector.html").write_text(INSPECTOR % width)
        flags = [
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update"),
            *("--allow-file-access-from-files", "--virtual-time-budget=5000", "--dump-dom"),
            f"--user-data-dir={tmp_path / 'profile'}",
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")
        command = [shutil.which("chromium"), *flags, (tmp_path / "inspector.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))

    return look


def test_the_page_shows_the_facts_of_a_failure(cli, ssd, photos, browser):
    assert cli(ssd("other.prototxt", overlap=0.2), "-o", "other.onnx")[0] == 0
    words = "--built", "other.onnx", "--input", photos, "--runtime", "onnxruntime,opencv"
    status, out, _ = cli("verify", ssd(), *words, "--report", "report.html", "--json")
    facts, page = json.loads(out), browser()
    assert status == 1 and page["title"] == "Failed: ssd.prototxt"
    assert (page["active"], page["fetched"], page["overflow"]) == (0, 0, 0)

    results = facts["comparisons"].values()
    worst = [sample["tasks"][0] for result in results for sample in result["worst"]]
    assert page["images"] == [48] * 6
    assert page["boxes"] == [
        sum(len(task[f"{side}_boxes"]) for task in worst) for side in ("source", "build")
    ]
    assert page["points"] == sum(len(result["blobs"]) for result in results)
    expected = [file["sha256"] for file in facts["files"]] + [*facts["versions"].values()]
    for result in results:
        expected += [result["runtime"], result["tasks"][0]["summary"], *result["failed_samples"]]
    assert [words for words in [*expected, "untrained"] if words not in page["text"]] == []


def test_names_stay_text(cli, model, photos, browser):
    name, file = "<script>alert(1)</script>", "\"'><img src=x onerror=alert(1)>.png"
    layers = data(1, 3, 8, 8), conv(name, "data"), layer("</title><script>", "Softmax", name)
    path = model(*layers, name="<script>.prototxt")
    (photos / "a.png").rename(file)
    assert cli("verify", path, "--input", file, "--report", "report.html")[0] == 0
    page = browser(width=400)
    assert page["title"] == "Passed: <script>.prototxt"
    assert (page["active"], page["overflow"], page["masks"]) == (0, 0, 1)
    assert name in page["text"] and file in page["text"]
    assert "100% of 36 pixels are equal" in page["text"]


def test_a_runtime_that_cannot_load_it_still_gets_a_page(cli, lenet):
    words = "--dtype", "bfloat16", "--opset", "22", "--report", "reports/"
    assert cli("verify", lenet, *words)[0] == 1
    assert "no bfloat16 kernels" in Path("reports/lenet.html").read_text()


def test_the_report_replaces_only_what_it_may(cli, lenet):
    for name in ("notes.txt", "lenet.html", "typed.html"):
        Path(name).write_text("mine")
    statuses = [cli("verify", lenet, "--report", to)[0] for to in ("notes.txt", "./", "typed.html")]
    assert statuses == [1, 1, 0]
    assert Path("notes.txt").read_text() == Path("lenet.html").read_text() == "mine"
    assert cli("verify", lenet, "--report", "notes.txt", "--force")[0] == 0
    assert cli("verify", lenet, "--report", lenet, "--force")[0] == 1
