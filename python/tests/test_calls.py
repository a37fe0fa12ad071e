"""The order in which calls run."""

from headrace_worker.calls import Call, CallQueue


def queue_of(count, *, width=1, is_generator=False):
    queue = CallQueue()
    queue.width, queue.pauses_hold_places = width, is_generator
    for number in range(1, count + 1):
        queue.add(Call(number, None, None, stepwise=False, ends_frame=False))
    return queue


def test_calls_start_in_order_up_to_the_width():
    queue = queue_of(3, width=2)
    first, second = queue.take(), queue.take()
    assert (first.id, second.id, queue.take()) == (1, 2, None)
    queue.put_back(second, finished=True)
    assert queue.take().id == 3


def test_a_paused_generator_keeps_its_place_until_a_later_call_is_pulled():
    queue = queue_of(2, is_generator=True)
    queue.put_back(queue.take(), finished=False)
    assert queue.take() is None
    queue.pull(2, have=0)
    assert queue.take().id == 2


def test_a_pull_whose_items_are_on_their_way_is_ignored():
    queue = queue_of(1, is_generator=True)
    call = queue.take()
    call.produced = 5
    queue.put_back(call, finished=False)
    queue.pull(1, have=0)
    assert queue.take() is None
    queue.pull(1, have=5)
    assert queue.take() is call


def test_a_cancelled_call_goes_first_so_that_it_is_answered():
    queue = queue_of(2)
    queue.cancel(2)
    call = queue.take()
    assert (call.id, call.cancelled) == (2, True)
