"""Results do not depend on who computes the chunks: one thread, several, or a cluster."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import probcost as pc
from probcost.gp.solvers.workers import Shared, using_jobs
from probcost.kernels import RBF, LabelEffects, Radial

pytestmark = pytest.mark.slow

SOLVERS = ["inducing", "neighbors"]


def estimator(solver, **options):
    class Gaussian(Radial):  # local, like a notebook's: workers cannot import it
        def profile(self, r2):
            return np.exp(-r2 / 2)

    kernel = Gaussian if options.pop("own_kernel", False) else RBF
    return pc.GPRegressor(kernel(lengthscale=0.3), noise=0.01, solver=solver, **options)


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 2))
    return X, np.sin(5 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, n)


def answers(gp):
    """All that goes through chunks, as one vector."""
    X = rows(4000, seed=1)[0]
    evidence = gp.log_marginal_likelihood(gp.theta_ + 0.1, eval_gradient=True)
    parts = (gp.theta_, *evidence, *gp.predict(X, return_std=True), *gp.predict_gradient(X[:500]))
    return np.concatenate(parts, axis=None)


def fitted(solver, **options):
    return estimator(solver, **options).fit(*rows(6000))


@pytest.fixture(scope="module", params=SOLVERS)
def local(request):
    """A solver, and its answers on one thread."""
    return request.param, answers(fitted(request.param, n_jobs=1))


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    client = cluster.get_client()
    client.wait_for_workers(2)
    yield client
    client.close()


def process_ids(client):
    return set(client.run(os.getpid).values())


def where(*_):
    return os.getpid()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_a_fit_in_a_daemon_process_is_silent(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with warnings.catch_warnings(action="error"):
        assert fitted("inducing").converged_


def test_results_do_not_depend_on_n_jobs(local):
    solver, expected = local
    assert_array_equal(answers(fitted(solver, n_jobs=3)), expected)


def test_threads_keep_the_order_and_run_only_a_little_ahead():
    started = []
    with using_jobs(3):
        results = Shared(started).map(lambda log, i: log.append(i) or i, range(100))
        assert next(results) == 0
        assert len(started) <= 5
        assert list(results) == list(range(1, 100))


def test_a_cluster_gives_the_same_bits_and_the_model_outlives_it(local, client):
    solver, expected = local
    with client:
        gp = fitted(solver)
        assert_array_equal(answers(gp), expected)
        assert client.who_has()
        saved = pickle.dumps(gp)
    assert client.status == "closed"
    assert_array_equal(answers(gp), expected)
    assert_array_equal(answers(pickle.loads(saved)), expected)
    assert clone(gp).solver == solver


def test_a_worker_may_die_in_mid_fit(local, client, monkeypatch):
    solver, expected = local
    victims, submit, tasks = process_ids(client), client.submit, []

    def submit_and_kill(function, *arguments, key, **options):
        future = submit(function, *arguments, key=key, **options)
        tasks.append(key)
        if len(tasks) == 15:
            os.kill(victims.pop(), signal.SIGKILL)
        return future

    monkeypatch.setattr(client, "submit", submit_and_kill)
    with client.as_current():
        gp = fitted(solver)
        assert len(victims) == 1
        assert_array_equal(answers(gp), expected)


def test_a_cluster_takes_a_kernel_that_it_cannot_import(client):
    expected = answers(fitted("inducing", own_kernel=True, optimize=False))
    with client.as_current():
        assert_array_equal(answers(fitted("inducing", own_kernel=True, optimize=False)), expected)


class Counted:
    """Counts how often this process pickles it."""

    def __init__(self, size=0):
        self.sent, self.load = 0, np.arange(size)

    def __reduce__(self):
        self.sent += 1
        return np.array, (self.load,)


@pytest.mark.filterwarnings("error")
def test_data_is_sent_once_even_if_every_worker_dies(client):
    data, argument = Counted(2_000_000), Counted(3)
    shared, expected = Shared(data), [i + 2 for i in range(200)]
    with client.as_current():
        assert list(shared.map(lambda x, i, a: x[i] + a[2], range(200), argument)) == expected
        for pid in process_ids(client):
            os.kill(pid, signal.SIGKILL)
        assert list(shared.map(lambda x, i, a: x[i] + a[2], range(200), argument)) == expected
    assert (data.sent, argument.sent) == (1, 2)


def test_small_chunks_are_batched_and_spread_over_the_workers(client):
    def task(*_):
        from distributed import get_worker

        return get_worker().get_current_task(), os.getpid()

    with client.as_current():
        keys, pids = zip(*Shared(None).map(task, range(120)), strict=True)
    assert len(set(keys)) == 6
    assert set(pids) == process_ids(client)


def test_a_client_is_used_only_inside_its_block(client):
    assert set(Shared(None).map(where, range(4))) == {os.getpid()}


def test_cluster_memory_goes_with_the_model(client):
    with client.as_current():
        gp = fitted("inducing", optimize=False)
    assert eventually(lambda: len(client.who_has()) == 1)
    del gp
    gc.collect()
    assert eventually(lambda: not client.who_has())


def test_an_error_in_a_chunk_keeps_its_type(client):
    with client.as_current(), pytest.raises(np.linalg.LinAlgError):
        list(Shared(None).map(lambda _, x: np.linalg.cholesky([[x]]), [1.0, -1.0]))


LONG_FIT = """
import itertools, signal, sys, threading, time
import multiprocessing
import warnings

import numpy as np
import pandas as pd
import probcost as pc
from probcost.gp.solvers import Inducing

signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may have it ignored
calls = itertools.count()

class Slow(pc.kernels.RBF):
    def profile(self, r2):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.05)
            if next(calls) == 3:
                print("working", flush=True)
        return super().profile(r2)

X = np.random.default_rng(0).uniform(size=(50_000, 2))
solver = Inducing(X[:400]) if sys.argv[1] == "inducing" else "neighbors"
gp = pc.GPRegressor(Slow(lengthscale=0.05), solver=solver, optimize=False, n_jobs=2)
try:
    gp.fit(X, np.sin(30 * X).sum(axis=1))
except KeyboardInterrupt:
    print(next(calls), "distributed" in sys.modules)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("solver", SOLVERS)
def test_ctrl_c_stops_a_long_fit_which_never_loaded_dask(solver):
    command = [sys.executable, "-c", LONG_FIT, solver]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "working\n"
            process.send_signal(signal.SIGINT)
            calls, loaded_dask = process.communicate(timeout=20)[0].split()
        finally:
            process.kill()
    assert int(calls) < 60  # the chunks under way; one pass over the rows makes hundreds
    assert loaded_dask == "False"


def test_counts_with_ids_are_the_same_on_any_workers(client):
    X, f = rows(1800)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(id=(np.arange(1800) % 90).astype(str))
    y = np.random.default_rng(0).poisson(np.exp(f))
    kernel = RBF(lengthscale=0.3, columns=["a", "b"]) + LabelEffects(variance=0.1, columns=["id"])

    def results(n_jobs):
        options = {"likelihood": "poisson", "optimize": False, "n_jobs": n_jobs}
        gp = pc.GPRegressor(kernel, 0.01, solver=pc.solvers.FullScale(20, 50), **options)
        gradient = gp.fit(table, y).log_marginal_likelihood(eval_gradient=True)[1]
        return np.concatenate([gradient, *gp.predict(table, return_std=True)])

    expected = results(1)
    assert_array_equal(results(2), expected)
    with client.as_current():
        assert_array_equal(results(1), expected)
