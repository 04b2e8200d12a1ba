"""What holds for every task, on made-up outputs of each kind of model."""

import pickle
from functools import cache

import numpy as np
import pytest
from task_models import FC, MODELS, Model, noisy

from quantlens._util.errors import InputError
from quantlens.metrics.tasks import TaskOptions, choose_task

each_model = pytest.mark.parametrize("name", MODELS)


@cache
def task_of(name):
    return pickle.loads(pickle.dumps(MODELS[name].chosen()))


@cache
def samples_of(name):
    return [MODELS[name].sample(seed) for seed in range(10, 16)]


@each_model
def test_auto_finds_the_task(name):
    task = task_of(name)
    assert (task.name, task.is_sure) == (MODELS[name].task, True)
    assert task.why.startswith(f"The task is {task.name}, because ")


@each_model
def test_agreement_is_100_for_the_same_outputs_and_falls_with_noise(name):
    task, samples = task_of(name), samples_of(name)
    same = task.agreement([task.compare(each, each) for each in samples])
    assert (same.value, same.uncertainty) == (100, 0)
    others = [*samples[1:], samples[0]]
    wrong = task.agreement([task.compare(a, b) for a, b in zip(samples, others, strict=True)])
    slight = task.agreement([task.compare(each, noisy(each, 1e-4)) for each in samples])
    assert wrong.value < 70
    assert slight.value > 99


@each_model
def test_nan_is_total_disagreement(name):
    task, sample = (
        task_of(name),
        next(each for each in samples_of(name) if each[0].max() > 0.5 or name != "wake word"),
    )
    broken = [each.copy() for each in sample]
    next(broken[at] for at in task.positions if broken[at].dtype.kind == "f").flat[0] = np.nan
    records = [task.compare(sample, sample), task.compare(sample, broken)]
    agreement = task.agreement(pickle.loads(pickle.dumps(records)))
    assert agreement.value == 50
    assert agreement.by_sample.tolist() == [100, 0]
    assert len(pickle.dumps(records[0])) < 3000


@each_model
def test_a_batch_counts_as_its_members(name):
    task, samples = task_of(name), samples_of(name)[:2]
    if samples[0][0].shape[0] != 1:
        pytest.skip("these outputs have no batch")
    candidates = [noisy(each, 0.02) for each in samples]
    apart = task.agreement([task.compare(a, b) for a, b in zip(samples, candidates, strict=True)])
    batches = (
        [np.concatenate(x) for x in zip(*each, strict=True)] for each in (samples, candidates)
    )
    assert task.agreement([task.compare(*batches)]).value == pytest.approx(apart.value)


@each_model
def test_the_seed_predicts_the_loss_of_a_small_error(name):
    task, random = task_of(name), np.random.default_rng(0)
    reference = [np.float64(each) for each in samples_of(name)[0]]
    errors = [1e-4 * (np.abs(x) + 0.01) * random.standard_normal(x.shape) for x in reference]
    loss = task.loss(reference, [x + error for x, error in zip(reference, errors, strict=True)])
    squares = []
    for _ in range(80):
        pairs = zip(task.seed(reference, random), errors, strict=True)
        squares.append(sum((seed * error).sum() for seed, error in pairs if seed is not None) ** 2)
    assert task.loss(reference, reference) == 0
    # The mean of 80 squared Gaussians has a relative standard error of 0.16.
    assert 0.55 < np.mean(squares) / loss < 1.6


def test_when_unsure_it_says_so_and_uses_regression():
    task = Model("", lambda random: [random.normal(size=(1, 6))], FC, (1, 20)).chosen()
    assert (task.name, task.is_sure) == ("regression", False)
    assert "not certain" in task.why


def test_class_labels_make_plain_scores_a_classifier():
    model = Model("", lambda random: [random.normal(size=(1, 6))], FC, (1, 20))
    assert choose_task("auto", model.evidence(has_class_labels=True)).name == "classification"


@each_model
def test_no_examples_are_needed(name):
    task = choose_task("auto", MODELS[name].evidence(count=0))
    assert task.agreement([])[:3] == (None, 0, 0)


def test_a_named_task_is_used_or_refused_with_the_cause():
    assert MODELS["softmax"].chosen("embedding").name == "embedding"
    with pytest.raises(InputError, match=r"task=detection does not fit.*boxes"):
        MODELS["softmax"].chosen("detection")
    with pytest.raises(InputError, match="Did you mean 'detection'"):
        MODELS["softmax"].chosen("detecton")


def test_an_output_that_the_task_does_not_read_may_not_be_ruined():
    task, sample = task_of("sound tags"), samples_of("sound tags")[0]

    def agreement(task, level):
        return task.agreement([task.compare(sample, [sample[0], noisy(sample, level)[1]])]).value

    assert agreement(task, 0.1) > 95
    assert agreement(task, 1) < 50
    evidence = MODELS["sound tags"].evidence(options=TaskOptions(output="0"))
    assert agreement(choose_task("auto", evidence), 1) == 100
    with pytest.raises(InputError, match=r"task\.output names 'nope'"):
        choose_task("auto", MODELS["sound tags"].evidence(options=TaskOptions(output="nope")))


def test_state_is_ignored():
    model = Model("", lambda random: list(random.normal(size=(2, 1, 40))), FC, (1, 40))
    task, sample = choose_task("auto", model.evidence(state_outputs={1})), model.sample(0)
    assert task.agreement([task.compare(sample, [sample[0], -sample[1]])]).value == 100
    assert task.seed(sample, np.random.default_rng(0))[1] is None
