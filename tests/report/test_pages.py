import math

import numpy as np
import pytest

from hpsearch import Analysis, InputError, Study, compare_by_replay, side_by_side, write_report

UNIT = {"min": 0.0, "max": 1.0}

# Pairs of labels in one figure whose boxes cross. A slanted label's box says nothing about its letters.
OVERLAPS = """() => [...document.querySelectorAll("[data-figure]")].flatMap((figure) => {
  const labels = [...figure.querySelectorAll("text")]
    .filter((label) => label.textContent.trim() && !/rotate\\((?!-?90|0)/.test(label.getAttribute("transform")))
    .map((label) => [label.textContent, label.getBoundingClientRect()]);
  const cross = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  return labels.flatMap(([text, box], at) =>
    labels.slice(0, at).filter(([, other]) => cross(box, other)).map(([other]) => [text, other]));
})"""


@pytest.fixture
def show(visit, tmp_path):
    def open_report(studies, width=1280):
        write_report(studies, tmp_path / "report.html")
        page = visit((tmp_path / "report.html").as_uri(), width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(OVERLAPS) == []
        assert page.locator("[data-figure]").count() == page.locator("[data-figure] .plot-container").count()
        return page

    return open_report


@pytest.mark.parametrize("width", [1280, 375])
def test_a_report_draws_offline_and_names_stay_text(show, awkward, width):
    page = show(awkward, width)
    assert page.locator("[data-figure]").count() >= 12
    assert page.locator("img, b, main i:not(.bar i), tspan[style]").count() == 0
    assert page.inner_text("h1").startswith("<img src=y> çiçek")
    assert "ValueError: <img src=z> </script>" in page.inner_text("#findings")
    labels = page.locator("[data-figure='effect_<img src=x>'] .xtick").all_text_contents()
    assert labels == ["</script>", "<b>bold</b>", "=1+1", "çiçek"]

    page.click("#more")
    for descending in (False, True):
        page.click("#trials th:nth-child(3)")
        cells = page.locator("#trials td:nth-child(3)").all_text_contents()
        scores = sorted((float(cell) for cell in cells if cell), reverse=descending)
        assert [float(cell) for cell in cells[: len(scores)]] == scores
        assert len(scores) < len(cells) == len(Study.open(awkward).trials)


def test_no_trials_only_failures_one_trial_and_still_running(show, tmp_path):
    folder = tmp_path / "study"
    with Study({"x": UNIT}, "random", 5, 3, "maximize", path=folder) as study:
        assert "No trial has started" in show(folder).inner_text("#findings")
        study.fail(study.ask().trial, "MemoryError: no room")
        study.tell(study.ask().trial, 1, math.inf)
        assert "2 of 2 trials failed or diverged" in show(folder).inner_text("#findings")
        study.tell(study.ask().trial, 1, 0.5)
        study.ask()
        page = show(folder)
        assert "Trial 2 leads so far, with value 0.5" in page.inner_text("#findings")
        assert page.inner_text(".badge") == "running"


@pytest.mark.parametrize(
    "curve",
    [
        lambda c: [0, 0],
        lambda c: [-1e300 * c["x"], 1e300],
        lambda c: [10 ** (-200 * c["x"]), 1],
        lambda c: [math.nan] if c["x"] < 0.8 else [1, math.nan],
    ],
)
@pytest.mark.filterwarnings("error")
def test_extreme_scores_give_a_report(play, tmp_path, curve):
    write_report(play({"x": UNIT, "kind": list("abcdefghijk")}, curve, budget=30, epochs=2), tmp_path / "report.html")
    assert "won, with value" in (tmp_path / "report.html").read_text()


def test_an_image_study_shows_its_mistakes(show, tmp_path):
    with Study({"x": UNIT}, "random", 2, goal="maximize", path=tmp_path / "images") as study:
        while job := study.ask():
            study.tell(job.trial, 1, {"val_accuracy": 0.5 + job.trial / 10})
        test = {"accuracy": 0.5, "accuracy_low": 0.15, "accuracy_high": 0.85, "top5_accuracy": 1.0, "images": 4}
        study.note("outcome", {"trial": 1, "finalists": [], "test": {f"test_{k}": v for k, v in test.items()}})
    np.savez(
        study.path / "predictions.npz",
        classes=["çiçek", "<img src=x>"],
        labels=[0, 0, 0, 1],
        top_classes=[[0, 1], [1, 0], [1, 0], [1, 0]],
        top_probabilities=[[0.6, 0.4], [0.9, 0.1], [0.7, 0.3], [0.8, 0.2]],
        sample_rows=[1, 2, 0],
        sample_images=np.zeros((3, 8, 8, 1), np.uint8),
    )
    assert Analysis(study.path).predictions.confusion.values.tolist() == [[1, 2], [0, 1]]
    page = show(study.path, 375)
    assert "accuracy is 50.0% (95% interval 15.0% to 85.0%)" in page.inner_text("#findings")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [8, 8, 8]
    assert page.locator(".gallery .worse").all_text_contents() == ["<img src=x>90%", "<img src=x>70%"]


def test_studies_side_by_side(show, play, awkward, tmp_path):
    falling = iter(range(10, 0, -1))
    short = play({"x": UNIT}, lambda _: 4, budget=3, path=tmp_path / "short")
    long = play({"y": UNIT}, lambda _: next(falling), budget=10, path=tmp_path / "long")
    empty = Study({"x": UNIT}, goal="minimize")
    said = show([short, long, awkward, empty], 375).inner_text("#findings")
    assert "long has the best value, 1." in said
    assert "After 3 epochs each, short has the best value, 4." in said
    assert "kept apart: short and long; <img src=y> çiçek." in said
    assert list(side_by_side(short, long).at_equal_cost) == [4, 8]


def test_a_comparison_has_a_page(show, play):
    record = play({"a": list(range(6)), "b": list(range(6))}, lambda c: [9 + c["a"], c["a"] + c["b"]], "grid", epochs=2)
    page = show(compare_by_replay(record, ["random", "asha"], seeds=4), 375)
    assert page.locator("[data-figure]").count() == 4
    assert "asha" in page.inner_text("#findings")


def test_the_command_writes_beside_the_study_and_over_nothing_else(cli, play, tmp_path):
    play({"x": UNIT}, lambda c: c["x"], budget=1, path=tmp_path / "one")
    cli("report", "one")
    assert "Trial 0 won" in (tmp_path / "one" / "report.html").read_text()
    with pytest.raises(InputError, match=r"must end in \.html"):
        write_report(tmp_path / "one", tmp_path / "one" / "study.db")
    assert len(Study.open(tmp_path / "one").trials) == 1
