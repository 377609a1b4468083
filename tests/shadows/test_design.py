import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fourworld._families.errors import InputError
from fourworld._families.rows import Row
from fourworld._shadows.design import Exposure, Shadow, World, block_shadows, by_world, draw_worlds
from fourworld._shadows.packing import lay_out
from fourworld._shadows.recipe import Recipe, read_recipes

TARGETS = [(number, number + 1) for number in range(400)]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 40), st.integers(0, 1000), st.integers(0, 1000))
def test_each_target_has_each_world_once_whatever_the_others(count, block, seed):
    worlds = draw_worlds(TARGETS[:count], block, seed)
    assert (np.sort(worlds, axis=0) == np.arange(4)[:, None]).all()
    assert (draw_worlds(TARGETS[: count + 3], block, seed)[:, :count] == worlds).all()
    assert (by_world(worlds[None], worlds[None])[0] == np.arange(4)[:, None]).all()


def test_orders_are_drawn_for_each_target():
    assert len({tuple(order) for order in draw_worlds(TARGETS, 0, 0).T}) == 24


def test_a_shadow_holds_what_its_worlds_say_and_keeps_its_size():
    exposures = [Exposure((target,), ((*target, 7), (*target, 8))) for target in TARGETS[:5]]
    worlds = draw_worlds(TARGETS[:5], 0, 0)
    for shadow, row in zip(block_shadows(exposures, worlds, TARGETS[100:120], 0, 0), worlds, strict=True):
        assert len(shadow.records) == 20
        for exposure, world in zip(exposures, map(World, row), strict=True):
            assert (exposure.record[0] in shadow.records) == world.has_record
            assert (exposure.relatives[1] in shadow.records) == world.has_relatives


def test_packing_and_offsets_lose_no_token():
    shadow = Shadow((Row.of((1, 2, 3, 4, 5)), Row.of((6, 7, 8, 9))), 0)
    packed = lay_out(shadow, Recipe(packing=True, max_tokens=8), [Row.of((50, 51))], (0,)).records
    assert [len(record) for record in packed] == [8, 3]
    assert sorted(packed[0] + packed[1]) == [0, *range(10)]
    assert lay_out(shadow, Recipe(offset=3), [Row.of((50, 51))], (0,)).records[1] == (50, 51, 50, 6, 7, 8, 9)


def test_lists_in_a_recipe_multiply(tmp_path):
    (tmp_path / "r.toml").write_text('epochs = [1, 2]\npacking = [false, true]\nlong_records = "cut"')
    assert [recipe.steps(16) for recipe in read_recipes(tmp_path / "r.toml", Recipe)] == [2, 2, 4, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 2", "Did you mean 'epochs'"),
        ("epochs = 0", "greater than 0"),
        ("learning_rate = nan", "learning_rate"),
        ("epochs = []", "is empty"),
        ("max_tokens = [32, 64]", "cannot be a list"),
        ("epochs: 2", "not valid TOML"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, content, message):
    (tmp_path / "r.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        read_recipes(tmp_path / "r.toml", Recipe)
