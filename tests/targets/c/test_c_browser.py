"""The example page reads digits that are drawn on it in Chromium."""

import os
import queue
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import ROOT
from targets.c.programs import run

DRAWER = """<iframe src="index.html" width="500" height="600"></iframe><script type="module">
const strokes = [
  [[70, 70], [205, 70], [120, 235]],
  [[145, 45], [135, 235]],
  [[85, 80], [135, 50], [190, 80], [175, 135], [80, 220], [215, 220]],
];
const find = (name) => frames[0].document.querySelector(name), answers = [];
while ((find("output")?.value ?? "Loading") == "Loading")
  await new Promise((resume) => setTimeout(resume, 20));
for (const stroke of strokes) {
  const { left, top } = find("canvas").getBoundingClientRect();
  find("button").click();
  for (const [i, [x, y]] of stroke.entries()) {
    const where = { clientX: left + x, clientY: top + y, buttons: 1, view: frames[0] };
    find("canvas").dispatchEvent(new PointerEvent(i ? "pointermove" : "pointerdown", where));
  }
  answers.push(find("output").value);
}
fetch("answers", { method: "POST", body: answers.join() });
</script>"""


def test_the_page_reads_drawn_digits(tmp_path, needs):
    needs("chromium", "make")
    pytest.importorskip("ziglang")
    for name in ("browser", "lenet"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run("make", cwd=(folder := tmp_path / "browser"), env=os.environ | {"PATH": path})
    (folder / "drawer.html").write_text(DRAWER)
    answers = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            answers.put(self.rfile.read(int(self.headers["Content-Length"])).decode())

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            *("--headless", "--disable-gpu", "--no-sandbox", "--no-first-run", "--no-proxy-server"),
            *("--disable-background-networking", "--disable-component-update"),
            *("--remote-debugging-port=0", f"--user-data-dir={tmp_path / 'profile'}"),
        ]
        page = f"http://127.0.0.1:{server.server_port}/drawer.html"
        with subprocess.Popen(["chromium", *flags, page]) as browser:
            try:
                assert [x.split()[0] for x in answers.get(timeout=120).split(",")] == [*"712"]
            finally:
                browser.terminate()
                server.shutdown()
