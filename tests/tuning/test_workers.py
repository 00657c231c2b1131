"""Studies that are shared, stopped and resumed."""

import pickle
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState
from scipy.spatial.distance import pdist

import probcost as pc
from probcost.tuning.proposal import Proposer
from tests.tuning.studies import bowl, count_distinct, points, run

# It announces each trial and waits for a line, so that the test decides when it is mid-trial.
WORKER = """
import sys, optuna, probcost as pc

def objective(trial):
    value = (trial.suggest_int("a", 0, 4) - 1) ** 2 + (trial.suggest_int("b", 0, 4) - 3) ** 2
    print(trial.number, flush=True)
    input()
    return value

optuna.logging.set_verbosity(optuna.logging.ERROR)
study = optuna.load_study(study_name="s", storage=sys.argv[1], sampler=pc.tuning.GPSampler(seed=0))
study.optimize(objective, n_trials=8)
"""


def line(trial):
    return trial.suggest_float("x", 0, 1)


def wave(trial):
    return np.sin(9 * line(trial))


def test_a_study_resumed_with_the_same_seed_repeats_nothing(tmp_path):
    options = {"study_name": "s", "storage": f"sqlite:///{tmp_path}/s.db", "load_if_exists": True}
    for _ in range(2):
        study = optuna.create_study(sampler=pc.tuning.GPSampler(seed=0), **options)
        study.optimize(line, n_trials=5)
    assert count_distinct(study.trials) == 10


def test_a_pickled_study_goes_on_as_the_original_does():
    study = run(bowl, 8)
    copy = pickle.loads(pickle.dumps(study))
    for each in (study, copy):
        each.optimize(bowl, n_trials=3)
    np.testing.assert_array_equal(points(copy), points(study))


@pytest.mark.parametrize("seed", range(3))
def test_running_trials_are_spread_apart(seed):
    study = run(wave, 10, seed)
    assert pdist([[line(study.ask())] for _ in range(4)]).min() > 1e-3


def test_trials_that_have_asked_for_only_some_parameters_are_spread_too():
    study = run(bowl, 15)
    trials = [study.ask() for _ in range(4)]
    xs = [trial.suggest_float("x", -1, 1) for trial in trials]
    ys = [trial.suggest_float("y", -1, 1) for trial in trials]
    assert pdist(np.transpose([xs, ys])).min() > 1e-2


@pytest.mark.parametrize("finishes", [False, True])
def test_a_worker_that_is_beaten_to_a_point_chooses_again(monkeypatch, finishes):
    study, maximise, rivals = run(line, 5), Proposer.maximise, []

    def overtaken(*arguments):
        monkeypatch.undo()
        rivals.append(line(rival := study.ask()))
        if finishes:
            study.tell(rival, rivals[0])
        return maximise(*arguments)

    monkeypatch.setattr(Proposer, "maximise", overtaken)
    assert line(study.ask()) > (0 if finishes else 1e-3)
    assert rivals == [0]


def test_threads_repeat_nothing():
    def objective(trial):
        return (trial.suggest_int("a", 0, 4) - 1) ** 2 + (trial.suggest_int("b", 0, 4) - 3) ** 2

    study = run(objective, 1)
    study.optimize(objective, n_trials=23, n_jobs=6)
    assert count_distinct(study.trials) == 24


@pytest.mark.slow
def test_a_shared_study_survives_a_killed_worker(tmp_path):
    storage = f"sqlite:///{tmp_path}/s.db"
    study = optuna.create_study(study_name="s", storage=storage, sampler=pc.tuning.GPSampler(0))
    command, pipe = [sys.executable, "-c", WORKER, storage], subprocess.PIPE
    with ExitStack() as stack:
        workers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(2)]
        for worker in workers:
            stack.enter_context(worker)
            stack.callback(worker.kill)
        for _ in range(4):
            assert all(worker.stdout.readline() for worker in workers)
            for worker in workers:
                worker.stdin.write(b"\n")
        victim, survivor = workers
        interrupted = int(victim.stdout.readline())
        victim.kill()
        before = study.get_trials(states=[TrialState.COMPLETE])
        survivor.communicate(b"\n" * 4, timeout=120)
    study.optimize(lambda t: t.suggest_int("a", 0, 4) + t.suggest_int("b", 0, 4), n_trials=12)
    assert len(before) >= 7
    assert all(study.trials[trial.number] == trial for trial in before)
    assert study.trials[interrupted].state == TrialState.RUNNING
    assert len(study.get_trials(states=[TrialState.COMPLETE])) == 24
    assert count_distinct(study.trials) == 25
