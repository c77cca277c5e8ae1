"""The report as a browser shows it."""

import html
import json
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from command_line import run, succeed
from scoring_scenes import as_coco, boxes, square, truth, write_coco

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
ODD_CLASS = '<script>document.title="run"</script> $\\frac{ [bold]猫\x1b[2J'
ODD_FILE = "_<img src=x> & $\\sqrt{$"

# The report allows no script, so a page around it reads what the browser made of it.
PROBE = """<iframe src="report.html" width="420"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  document.querySelector("pre").textContent = JSON.stringify({
    lead: page.querySelector("h1 + p").textContent,
    headings: all("h2").map((heading) => heading.textContent),
    cells: all("td, th").map((cell) => cell.textContent),
    images: all("img").map((image) => [image.src.split(";")[0], image.naturalWidth > 0]),
    active: all("script, link, iframe, a").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def open_in_browser(folder):
    (folder / "probe.html").write_text(PROBE)
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage "
        "--allow-file-access-from-files "
        "--disable-background-networking --disable-component-update --dump-dom"
    )
    offline, profile = "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"
    command = [CHROMIUM, *flags.split(), offline, profile, (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))


@pytest.fixture
def arguments(tmp_path):
    """Refining wins in nine frames and loses in the tenth."""
    real, stray = (square(20, 30), ODD_CLASS), (square(200, 30), ODD_CLASS)
    good, bad = boxes((*real, 0.9), (*stray, 0.1)), boxes((*real, 0.1), (*stray, 0.9))
    truths, names = [truth(real)] * 20, (ODD_CLASS,)
    raw, labels = write_coco(tmp_path, "raw", *as_coco([bad] * 9 + [good] * 11, truths, names))
    published = [good[:1]] * 19 + [bad[1:]]
    refined, _ = write_coco(tmp_path, ODD_FILE, *as_coco(published, truths, names))
    for number in range(1, 21):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((480, 640, 3), 90, np.uint8))
    images = "--image-dir", tmp_path, "--report", tmp_path / "report.html"
    return "evaluate", raw, refined, "--labels", labels, *images


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: apt-get install chromium")
def test_the_page_stands_alone_and_names_stay_text(capsys, tmp_path, arguments):
    succeed(capsys, *arguments)
    page = open_in_browser(tmp_path)
    assert page["lead"].startswith(f"{ODD_FILE}.json is better than the tuned detector")
    assert page["headings"][:2] == ["As published", "Precision, recall and reliability"]
    assert page["headings"][-2:] == ["Biggest wins", "Worst mistakes"]
    assert page["images"] == [["data:image/svg+xml", True]] + [["data:image/jpeg", True]] * 7
    assert {ODD_CLASS, f"{ODD_FILE}.json"} <= set(page["cells"])
    assert (page["active"], page["overflow"]) == (0, 0)


def test_a_damaged_image_costs_only_its_place_in_the_gallery(capsys, tmp_path, arguments):
    (tmp_path / "20.png").write_bytes(b"damaged")
    assert "An image is left out" in succeed(capsys, *arguments)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("Biggest wins" in page, "Worst mistakes" in page) == (True, False)


def test_names_stay_text_in_the_terminal(capsys, arguments):
    _, raw, refined, _, labels, *_ = arguments
    printed = run(capsys, "evaluate", raw, refined, "--images", labels).out
    assert "[bold]猫\\x1b[2J" in printed
