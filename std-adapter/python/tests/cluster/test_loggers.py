"""Workers' loggers over Ray. A report is bytes, so Ray carries it as it is."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ray
from batchwire import stats


def work(logger, number):
    # Workers that seed alike must still be told apart as senders.
    random.seed(0)
    np.random.seed(0)
    for step in range(10 * number + 1):
        logger.log(("episode", "return"), "mean", step * number)
        logger.log(("episode", "length"), "percentiles", step)
        logger.log("best", "max", number - step)
        logger.log("steps", "lifetime_sum", 1)
    return logger.report()


def is_first_attempt(marker):
    is_first = not marker.exists()
    marker.touch()
    return is_first


@ray.remote(num_cpus=0, max_restarts=1, max_task_retries=1)
class Worker:
    def __init__(self, logger):
        self.logger = logger

    def work(self, number):
        return work(self.logger, number)

    def work_or_die(self, number, marker):
        report = self.work(number)
        if is_first_attempt(marker):
            os._exit(1)
        return report


@ray.remote(num_cpus=0, retry_exceptions=True)
def work_or_fail(logger, number, marker):
    report = work(logger, number)
    if is_first_attempt(marker):
        raise RuntimeError("the first attempt fails")
    return report


def test_workers_on_two_nodes_give_what_threads_give_though_one_restarts(cluster, tmp_path):
    logger = stats.Logger(root=False)
    workers = [Worker.options(**cluster.on(name)).remote(logger) for name in ["head", "other"]]
    refs = [workers[number % 2].work.remote(number) for number in range(4)]
    trainer = stats.Logger()
    assert trainer.aggregate(ray.get(refs)) == 4
    # The restarted actor gets the same pickled logger, and numbers its reports from 0 again.
    refs += [workers[1].work_or_die.remote(4, tmp_path / "died"), workers[1].work.remote(5)]
    assert trainer.aggregate(ray.get(refs[::-1] + refs)) == 2
    for worker in workers:
        ray.kill(worker)

    over_threads = stats.Logger()
    with ThreadPoolExecutor(2) as pool:
        over_threads.aggregate(pool.map(lambda it: work(stats.Logger(root=False), it), range(6)))
    results = trainer.compile()
    assert results == over_threads.compile()
    assert results["steps"] == sum(10 * number + 1 for number in range(6))


def test_a_retried_task_counts_once(tmp_path):
    logger, trainer = ray.put(stats.Logger(root=False)), stats.Logger()
    for number in range(3):
        ref = work_or_fail.remote(logger, number, tmp_path / str(number))
        assert trainer.aggregate(ray.get([ref, ref])) == 1
    assert trainer.peek("steps") == 1 + 11 + 21
