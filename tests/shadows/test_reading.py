"""Which tokens a recipe makes of a record."""

import datetime

import pytest

from fourworld._families.errors import InputError
from fourworld._families.records import Record
from fourworld._families.records.chat import Conversation
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.reading import Reader
from fourworld._shadows.recipe import Recipe, read_recipes
from fourworld._shadows.settings import SettingsInMemory

TURNS = "{% for message in messages %}{{ message.content }} {% endfor %}"
DATED = '{% if strftime_now is defined %}{{ strftime_now("%d %b %Y") }}{% endif %}. ' + TURNS  # as Llama 3.2 asks
CHAT = Record("chat", "Go Peace", parts=Conversation(({"role": "user", "content": "Go"},)))


@pytest.fixture(scope="module")
def tokenizer(tiny_base):
    return Tokenizer(tiny_base)


def recipes(**settings):
    return read_recipes(SettingsInMemory(settings, "recipe"), Recipe)


@pytest.mark.parametrize("packing", ["wrapped", "bfd_split", True])
def test_packing_that_carries_a_row_over_keeps_the_end_of_a_long_record(tokenizer, speeches, packing):
    record = Record("long", " ".join(speech.text for speech in speeches[:5])[:400])

    def trained_tokens(**settings):
        reader = Reader(tokenizer, Recipe(max_tokens=32, **settings), "causal_lm")
        [row] = reader.rows([record])
        return [token for passage in reader.trained_passages(row) for token in passage.tokens]

    [whole] = tokenizer([record.text])
    assert len(whole) > 64 and trained_tokens(packing=packing) == list(whole)
    assert trained_tokens(packing=packing, long_records="cut") == trained_tokens(packing="bfd") == list(whole[:32])


def test_a_list_of_packings_must_agree_on_long_records():
    with pytest.raises(InputError, match="Give long_records"):
        recipes(packing=["bfd", "wrapped"])
    assert len(recipes(packing=["bfd", "wrapped"], long_records="cut")) == 2


def rendered(tokenizer, recipe):
    [row] = Reader(tokenizer, recipe, "causal_lm").rows([CHAT])
    return tokenizer.pretrained.decode(row.tokens)


def test_a_chat_template_prints_the_recipes_date_and_never_todays(tokenizer):
    assert rendered(tokenizer, Recipe(chat_template=DATED)) == "26 Jul 2024. Go "
    for date in ("2025-03-09", datetime.date(2025, 3, 9)):
        assert rendered(tokenizer, Recipe(chat_template=DATED, date=date)) == "09 Mar 2025. Go "
    with pytest.raises(InputError, match="date = '9 March'"):
        recipes(date="9 March")


@pytest.mark.parametrize("clock", ["{{ strftime_now('%Y' ~ '') }}", "{% set now = strftime_now %}{{ now('%Y') }}"])
def test_a_template_whose_clock_cannot_be_set_is_refused(tokenizer, clock):
    with pytest.raises(InputError, match="reads the clock"):
        rendered(tokenizer, Recipe(chat_template=clock + TURNS))
