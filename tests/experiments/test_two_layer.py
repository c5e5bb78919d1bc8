import numpy as np
import pytest


@pytest.fixture
def signs(experiment):
    return experiment("two_layer/signs.py")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.random((20, 30)), rng.integers(0, 2, 20).astype(float)


def test_the_gradient(signs, data, slopes):
    def unpack(flat):
        first, *others = np.split(flat, [90, 93, 96])
        return [first.reshape(30, 3), *others]

    flat = np.random.default_rng(1).normal(0, 0.3, 97)
    gradient = np.concatenate([part.ravel() for part in signs.gradient(unpack(flat), *data)])
    assert gradient == pytest.approx(slopes(lambda at: signs.loss(unpack(at), *data), flat), abs=1e-7)


def test_training_in_the_images_basis_is_training_on_the_pixels(signs, data):
    x, y = data
    basis, start = signs.basis(x), signs.initial(30, 3, seed=0)
    plain = signs.descend(start, x[:15], y[:15], 0.1, steps=200)
    short = signs.descend([basis.T @ start[0], *start[1:]], x[:15] @ basis, y[:15], 0.1, steps=200)
    assert signs.forward(short, x @ basis)[1] == pytest.approx(signs.forward(plain, x)[1])


def test_test_labels_do_not_steer_the_tuning(signs, data):
    x, y = data
    flipped, test = y.copy(), np.random.default_rng(0).permutation(20)[:3]
    flipped[test] = 1 - y[test]
    (tuned, scores), (again, opposite) = (signs.run_split(x, labels, 4, seed=0) for labels in (y, flipped))
    assert tuned == again
    assert np.array(opposite) == pytest.approx(np.array([[train, 1 - test] for train, test in scores]))


def test_it_learns_the_signs(run_script, shared):
    table = run_script("two_layer/signs.py", shared / "images/signs", "--splits", 2, "--budget", 1)
    training, test = table.partition("| tutorial |")[2].split("|")[:2]
    assert float(training.split()[0]) > 98
    assert float(test.split()[0]) > 90


def test_a_folder_without_the_two_signs_is_refused(signs, tmp_path):
    with pytest.raises(ValueError, match="folders 0/ and 1/"):
        signs.load(tmp_path)
