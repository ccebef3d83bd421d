import threading
import time

from opgate.model import Device
from opgate.run.cards.leases import Cards

DEVICES = [Device(n, "Synthetic", "gen1", None, ()) for n in range(4)]


def test_a_job_that_wants_every_card_is_not_starved_by_another_run():
    busy, greedy = (Cards("card", DEVICES, 2) for _ in range(2))
    stop = threading.Event()
    served = []

    def small_jobs():
        while not stop.is_set():
            with busy.lease(1):
                served.append("small")
                time.sleep(0.01)

    threads = [threading.Thread(target=small_jobs) for _ in range(8)]
    for thread in threads:
        thread.start()
    timer = threading.Timer(60, stop.set)
    timer.start()
    while len(served) < 20:
        time.sleep(0.01)
    with greedy.lease("all") as lease:
        in_time = not stop.is_set()
        before = len(served)
        time.sleep(0.1)
        intruders = len(served) - before
    stop.set()
    timer.cancel()
    for thread in threads:
        thread.join()
    assert in_time
    assert len(lease.devices) == 4
    assert intruders == 0


def test_a_waiter_does_not_hold_up_a_run_on_other_cards():
    holder, waiter, other = (Cards("card", devices, 1) for devices in (DEVICES[:1], DEVICES[:1], DEVICES[1:]))
    got = []

    def take(cards):
        with cards.lease(1) as lease:
            got.append(lease.devices[0].index)

    with holder.lease(1):
        threads = [threading.Thread(target=take, args=[cards]) for cards in (waiter, other)]
        for thread in threads:
            thread.start()
            time.sleep(0.1)
        threads[1].join(30)
    threads[0].join()
    assert got == [1, 0]
