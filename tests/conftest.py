import math
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hpsearch import Study
from hpsearch.execution.ray.session import ray_session
from hpsearch.execution.replay import replay

SHARED = Path(__file__).parents[2] / "shared"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="session")
def shared():
    """Public images and recorded curves that are kept beside the checkout, not in it."""
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is absent")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def ray_running(tmp_path_factory):
    """One private Ray for a module's searches, which saves starting it for each."""
    with ray_session(None, tmp_path_factory.mktemp("ray") / "ray.log"):
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [Path(sys.executable).with_name("hpsearch"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": tmp_path, "timeout": 600} | options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def write_images():
    """Fills folders with distinct noisy PNGs. The nth folder name of a call is brightest in channel n."""

    def write(root, counts, side=12, mode="RGB"):
        names = list(dict.fromkeys(folder.rpartition("/")[2] for folder in counts))
        for folder, count in counts.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            random = np.random.default_rng(zlib.crc32(folder.encode()))
            for number in range(count):
                pixels = random.integers(0, 120, (side, side, 3), np.uint8)
                pixels[..., names.index(folder.rpartition("/")[2]) % 3] += 120
                Image.fromarray(pixels).convert(mode).save(root / folder / f"{number}.png")
        return root

    return write


@pytest.fixture(scope="session")
def play():
    """Runs a study on `curve(config)`, a value or a list of them, with epochs of one second."""

    def run(parameters, curve, strategy="random", goal="minimize", workers=1, **arguments):
        def curves(config):
            values = np.atleast_1d(curve(config))
            return values, np.ones(len(values))

        study = replay(curves, workers, parameters=parameters, strategy=strategy, goal=goal, **arguments)
        study.close()
        return study

    return run


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A stored study with awkward names and values, a condition, and a trial in every state but running."""
    parameters = {
        "<img src=x>": ["</script>", "<b>bold</b>", "=1+1", "çiçek"],
        "=1+1": {"min": 1e-4, "max": 1.0, "log": True},
        "epochs": [1, "1", True, None, [64, 32], -2],
        "momentum": {"min": -1.0, "max": 1.0, "when": {"<img src=x>": "çiçek"}},
        "kernel": 3,
    }
    folder = tmp_path_factory.mktemp("awkward") / "<img src=y> çiçek"
    with Study(parameters, "asha", 14, 9, "minimize", path=folder, metric="val_<i>loss") as study:
        while (job := study.ask()) and study.history.epochs_left:
            loss = math.log10(job.config["=1+1"]) ** 2 + (job.config["<img src=x>"] == "=1+1")
            if job.trial in (3, 8):
                study.fail(job.trial, f"ValueError: <img src=z> </script> {job.trial}\nTraceback")
                continue
            for epoch in job.epochs:
                value = math.nan if job.trial == 5 else loss + 1 / epoch
                study.tell(
                    job.trial, epoch, {"val_<i>loss": value, "<i>loss": value / 2, "lr": 0.1 / epoch, "epoch": 7}
                )
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def visit(browser):
    """Opens a page and waits for its figures. The test fails on a logged error, or a request to another origin."""
    pages, problems = [], []

    def open_page(url, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 800})
        pages.append(page)
        own = "/".join(url.split("/")[:3]) + "/" if url.startswith("http") else url
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith((own, "data:")) or problems.append(request.url))
        page.goto(url)
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []
