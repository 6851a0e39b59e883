import numpy as np

from combemb_lib.collection.sorter.offers import class_offer, page_cost


def test_a_page_costs_the_cheaper_way_to_tick_it():
    assert page_cost(24, np.array([24, 21, 2, 0]), np.array([0, 1, 0, 0])).tolist() == [1, 6, 4, 2]


def test_doubtful_suggestions_are_checked_before_sure_ones():
    chances = np.zeros((60, 4))
    chances[:30, 0], chances[30:, 1:3] = 1, (0.7, 0.3)
    positions, column, _ = class_offer(chances, np.array([200, 200, 200]), 24)
    assert column == 1 and positions.min() >= 30 and len(positions) > 12


def test_a_class_that_is_many_rows_second_guess_is_hunted_among_different_first_guesses():
    first = 1 + np.arange(720) // 24
    chances = np.zeros((720, 32))
    chances[:, 0], chances[np.arange(720), first], chances[:, -1] = 0.3, 0.4, 0.3
    positions, column, _ = class_offer(chances, np.full(31, 200), 24)
    assert column == 0 and len(positions) == 24 and np.bincount(first[positions]).max() <= 8
