import numpy as np
import pytest
from PIL import Image

from hpsearch import InputError
from hpsearch.api.plan import read_plan
from hpsearch.api.resume import plan_to_resume
from hpsearch.models.builtin.parameters import DEFAULTS

OWN = "objective: train.py:run\nmetric: {name: loss, goal: minimize}\n"
CLEAN = OWN + "parameters:\n  rate: {min: 0.00001, max: 0.1, log: true}\n  çiçek: ['no', '2020-01-01', 1, '1', null]\n"


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "train.py").write_text("def run(config):\n    return 0\n\ndef steps(config):\n    yield 0\n")

    def read(text, **options):
        file = tmp_path / "study.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_plan(file, options)

    return read


def write_images(folder, classes, seed=0):
    rng = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(10):
            Image.fromarray(rng.integers(0, 255, (8, 8), np.uint8)).save(folder / name / f"{number}.png")


@pytest.mark.parametrize(
    "untidy",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.00001", "1e-5"),
        CLEAN.replace("'no'", "no").replace("'2020-01-01'", "2020-01-01"),
        "---\n" + CLEAN.replace("true", "True") + "\n\n# the end",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(plan, untidy):
    assert plan(untidy).settings == plan(CLEAN).settings
    assert plan(untidy).settings.parameters["çiçek"] == {"values": ["no", "2020-01-01", 1, "1", None]}


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgte: 3", "unknown key 'budgte'; did you mean 'budget'"),
        ("strategy: bayse", "strategy: .*did you mean 'bayes'"),
        ("parameters: {learning_rat: [1]}", "parameters: .*did you mean 'learning_rate'"),
        ("parameters: {optimizer: [sdg]}", "parameters.optimizer: .*did you mean 'sgd'"),
        ("parameters: {depth: {min: 11, max: 19}}", "parameters.depth: expected 11, 13, 16 or 19"),
        ("parameters: {dropout: {min: 0.5, max: 0.1}}", "parameters.dropout: the range is empty"),
        ("parameters: {l2: {min: 0, max: 1, log: true}}", "parameters.l2: a log range must start above 0"),
        ("trials: [{activation: rleu}]", r"trials\[0\].activation: .*did you mean 'relu'"),
        ("trials: {depth: 11}", "trials: expected a list"),
        ("metric: val_acuracy", "did you mean 'val_accuracy'"),
        ("budget: 3\nbudget: 4", 'line 2: found duplicate key "budget"'),
        ("budget: [3", "line 1"),
        ("parameters:\n\tdepth: 11", "line 2"),
        ("- 1", "expected lines of `key: value`"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: could not determine a constructor"),
        ("# çiçek".encode("cp1254"), "not UTF-8"),
        pytest.param(BOMB, "limit of 1,000,000 values", id="aliases"),
        ("a: &a [*a]", "alias contains itself"),
        pytest.param("#" * 3_000_000, "limit of 2 MB", id="large"),
        ("time: 2 weeks", "time: expected a time"),
        ("workers: -1", "workers: expected a whole number"),
        ("workers: 0\naddress: auto", "address: with 0 workers"),
        ("objective: train.py:run\nparameters: {x: [1, 2]}", "say which way is better"),
        (OWN + "command: [true]", "only one of"),
        (OWN + "data: photos", "loads its own data"),
        (OWN, "none to search"),
        ("command: python train.py", r"list its words: \[python, train.py\]"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place(plan, text, message):
    with pytest.raises(InputError, match=message) as error:
        plan(text)
    assert "study.yaml" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [("train.py:rnu", "did you mean 'run'"), ("gone.py:run", "no file"), ("train.py:steps", "yields")],
)
def test_a_wrong_objective_is_found_before_the_search(plan, name, message):
    with pytest.raises(InputError, match=message):
        plan(CLEAN.replace("train.py:run", name))


def test_options_override_the_file_and_are_named_in_errors(plan):
    settings = plan(CLEAN + "budget: 3\nseed: 1", time="2h", seed=5, epochs=None).settings
    assert (settings.budget, settings.time, settings.seed) == (3, 7200, 5)
    with pytest.raises(InputError, match=r"^--cpus-per-trial: expected"):
        plan(CLEAN, cpus_per_trial=0)


def test_what_a_vgg_study_does_not_list_stays_at_its_default(plan, tmp_path):
    write_images(tmp_path / "photos", "ab")
    settings = plan(
        "data: photos\nparameters: {l2: {min: 0, max: 1}, kernel: [3, 5, 7]}\ntrials: [{depth: 19}]"
    ).settings
    assert settings.trials == [DEFAULTS | {"depth": 19}]
    assert (settings.metric, settings.goal, str(settings.strategy)) == ("val_accuracy", "maximize", "auto")
    assert settings.parameters["l2"]["type"] == "float"
    assert plan("data: photos\nmetric: val_loss").settings.goal == "minimize"


def test_a_moved_project_resumes_and_changed_data_does_not(tmp_path):
    write_images(tmp_path / "old" / "photos", "ab")
    read_plan(None, {"data": tmp_path / "old" / "photos"}).open(tmp_path / "old" / "study").close()
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with plan_to_resume(moved / "study", {"budget": 30}).open(moved / "study") as study:
        assert (study.settings.objective.data, study.settings.budget) == (str(moved / "photos"), 30)
    write_images(moved / "photos", "a", seed=1)
    with pytest.raises(InputError, match="its data changed"):
        plan_to_resume(moved / "study", {}).open(moved / "study")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "nowhere"], "nowhere: no such folder"),
        (["--data", "single"], "only one class"),
        (["--strategy", "ahsa"], "--strategy: unknown strategy 'ahsa'; did you mean 'asha'?"),
        (["--budgt", "3"], "--budget"),
        (["--budget", "many"], "--budget"),
        (["missing.yaml"], "missing.yaml: No such file"),
    ],
)
def test_bad_input_ends_with_one_line_and_status_2_before_anything_is_made(cli, tmp_path, arguments, message):
    write_images(tmp_path / "single", "a")
    done = cli("run", *arguments, status=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert not (tmp_path / "studies").exists()
