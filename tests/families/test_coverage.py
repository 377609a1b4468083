"""The search of a training set, against a search by brute force."""

import json
import random
import urllib.parse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fourworld._families.coverage.passages import Worded, is_exact, shared_passages
from fourworld._families.coverage.scanning import Scanner
from fourworld._families.coverage.spelling import Spelling
from fourworld._families.coverage.strings import Layout
from fourworld._families.coverage.tally import Tally
from fourworld._families.coverage.training_set import Piece, Source
from fourworld._families.words import word_tokens, words

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=80)
ESCAPE_PARTS = ["&", "amp;", "#", "233", ";", "\\", "u", "d83d", "00e9", "n", "x", "%", "C3", "shy", "é", " ", "#0;"]


def layout(text):
    return Layout(("text",), (0,), (len(text),))


def coverages(
    claims, records, *, piece_records=1000, stock_records=20, max_matches=1000, max_quoted=1000, order=sorted
):
    scanner = Scanner(claims, stock_records)
    tally = Tally(scanner, max_matches, max_quoted)
    for first in order(range(0, len(records), piece_records)):
        texts = records[first : first + piece_records]
        piece = Piece(
            first, texts, [Source(str(first + place), "file", "", layout(text)) for place, text in enumerate(texts)]
        )
        scanned = scanner(texts)
        for array in (scanned.phrases, scanned.held.data, scanned.held.indices, scanned.held.indptr):
            array.flags.writeable = False  # as Ray hands them over
        tally.add(piece, scanned)
    return [tally.coverage(number) for number in range(len(claims))]


def holds(record, run):
    return any(record[start : start + len(run)] == run for start in range(len(record)))


def most_within(phrase_starts, width):
    counts = [sum(first <= start and start + 5 <= first + width for start in phrase_starts) for first in phrase_starts]
    return max(counts, default=0)


def brute_force(claim, records, stock_records):
    """From the definitions, on lists of words. Gives each match's kind and words, and the words that any covers."""
    width = min(5, len(claim))
    positions = range(len(claim) - width + 1)
    held = [[start for start in positions if holds(record, claim[start : start + width])] for record in records]
    covered = [{start + offset for start in starts for offset in range(width)} for starts in held]
    others = [number for number in range(len(records)) if 2 * len(covered[number]) < len(claim)]
    stock = {start for start in positions if sum(start in held[number] for number in others) > stock_records}
    matches = {}
    for number, record in enumerate(records):
        telling = [start for start in held[number] if start not in stock]
        if holds(record, claim):
            matches[number] = "copy", covered[number]
        elif number not in others:
            matches[number] = "relative", covered[number]
        elif most_within(telling, 14) >= 6 or most_within(telling, 30) >= 10:
            matches[number] = "excerpt", covered[number]
    return matches, set().union(*covered)


def made_up_case(rng):
    """Few distinct words, so that phrases recur; records are spliced from the claims, a footer and noise."""
    vocabulary = ["net", "rose", "élan", "straße", "мир", "1987", "of", "the"][: rng.choice([2, 4, 8])]

    def noise(most):
        return rng.choices(vocabulary, k=rng.randint(1, most))

    footer = noise(25)
    claims = [noise(rng.choice([6, 40, 90])) + footer * rng.randint(0, 1) for _ in range(rng.randint(1, 4))]
    records = []
    for _ in range(rng.randint(1, 25)):
        record = []
        for _ in range(rng.randint(0, 4)):
            claim = rng.choice(claims)
            start = rng.randrange(len(claim))
            record += rng.choice([claim, footer, noise(12), *[claim[start : start + rng.randint(3, 30)]] * 3])
        records.append(record)
    return claims, records


def typeset(text_words, rng):
    cases, gaps = (str, str.upper, str.title), (" ", "  ", ", ", "\r\n", "” “", " — ", "\xa0", ".\t", " \u200b*_")
    return "".join(rng.choice(cases)(word) + rng.choice(gaps) for word in text_words)


@SEEDED
@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 6))
def test_it_agrees_with_brute_force_however_the_set_is_typeset_and_cut_into_pieces(seed, piece_records, stock_records):
    rng = random.Random(seed)
    claims, records = made_up_case(rng)
    claim_texts, record_texts = ([typeset(text, rng) for text in texts] for texts in (claims, records))
    options = {"piece_records": piece_records, "stock_records": stock_records}
    results = coverages(claim_texts, record_texts, **options, order=lambda firsts: rng.sample(firsts, len(firsts)))
    for claim, coverage in zip(claims, results, strict=True):
        matches, covered = brute_force(claim, records, stock_records)
        assert {word for first, stop in coverage.covered_runs for word in range(first, stop)} == covered
        kinds = [kind for kind, _ in matches.values()]
        assert coverage.counts == {kind: kinds.count(kind) for kind in ("copy", "relative", "excerpt")}
        assert sorted(int(holding.id) for holding in coverage.holdings) == sorted(matches)
        sizes = [len(matches[int(holding.id)][1]) for holding in coverage.holdings]
        assert sizes == sorted(sizes, reverse=True)
        for holding in coverage.holdings:
            kind, matched = matches[int(holding.id)]
            runs = [range(passage.first_word, passage.stop_word) for passage in holding.passages]
            assert set().union(*runs) == matched and (len(runs[0]) == len(claim)) == (kind == "copy")
            for passage in holding.passages:
                assert record_texts[int(holding.id)].startswith(passage.text, passage.start)
                expected = " ".join(claim[passage.first_word : passage.stop_word])
                assert words(passage.text.replace("_", " ")) == words(expected)


@settings(SEEDED, max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 30))
def test_no_passage_is_left_without_a_record_however_many_hold_it(seed, piece_records):
    rng = random.Random(seed)
    claims, records = made_up_case(rng)
    texts = [list(map(" ".join, lists)) for lists in (claims, records)]
    results = coverages(*texts, piece_records=piece_records, stock_records=1, order=lambda firsts: firsts[::-1])
    assert results == coverages(*texts, stock_records=1)
    for claim, coverage in zip(claims, results, strict=True):
        if_none_were_stock, _ = brute_force(claim, records, len(records))
        holdings = coverage.holdings + coverage.stock_holdings
        assert {int(holding.id) for holding in holdings} <= if_none_were_stock.keys()
        shown = {word for holding in holdings for run in holding.runs for word in range(*run)}
        for _, matched in if_none_were_stock.values():
            assert matched & shown and not any(set(range(word, word + 10)) <= matched - shown for word in matched)


@settings(SEEDED, max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 30))
def test_a_match_that_is_not_quoted_is_listed_with_the_same_findings(seed, piece_records):
    texts = [list(map(" ".join, lists)) for lists in made_up_case(random.Random(seed))]
    for whole, brief in zip(
        coverages(*texts), coverages(*texts, piece_records=piece_records, max_quoted=1), strict=True
    ):
        holdings = {holding.id: holding for holding in whole.holdings}
        assert sorted(match.id for match in brief.holdings + brief.unquoted) == sorted(holdings)
        for unquoted in brief.unquoted:
            quoted = holdings[unquoted.id]
            assert {word for run in unquoted.runs for word in range(*run)} == {
                word for run in quoted.runs for word in range(*run)
            }
            assert unquoted.records == min(passage.records for passage in quoted.passages)


def test_the_made_up_cases_have_every_kind_and_stock_phrases_that_matter():
    kinds, hidden_as_stock = set(), 0
    for seed in range(15):
        (claim, *_), records = made_up_case(random.Random(seed))
        matches, _ = brute_force(claim, records, 2)
        kinds |= {kind for kind, _ in matches.values()}
        hidden_as_stock += len(brute_force(claim, records, len(records))[0]) - len(matches)
    assert kinds == {"copy", "relative", "excerpt"} and hidden_as_stock


@pytest.mark.parametrize(
    ("claim", "record"),
    [
        ('The bank\'s "first" offer was refused.', "Menu | THE BANK’S “ﬁrst” oﬀer\n\twas refused | Home"),
        ("The international offer was refused.", "The inter-\nnational of\xadfer was re\xad\nfused."),
        ("The inter-\nnational offer was refused.", "The international offer was refused."),
        ("A well-known offer was refused.", "A well-\nknown offer was refused."),
        ("Le café de la Straße est fermé", "le cafe\u0301 de la STRASSE est **_ferme\u0301_**"),
        ("東京で会議が開かれた。", "昨日、東京で会議が\n開かれた"),
        ("Net rose", "Sales fell. NET ROSE, it said."),
    ],
)
def test_a_copy_is_found_through_typography(claim, record):
    (coverage,) = coverages([claim], ["Something else was refused.", record])
    assert coverage.counts["copy"] == 1 and not is_exact(claim, coverage.holdings[0].passages[0])


@pytest.mark.parametrize(
    "escape",
    [
        *(
            lambda text, space=space: text.replace(" ", space)
            for space in ("&nbsp;", "&nbsp", "&amp;nbsp;", "&#160;", "&#xA0;", r"\u0026nbsp;", r"\n", r"\r\n", r"\\t")
        ),
        lambda text: "".join(f"&#{ord(character)};" for character in text),
        lambda text: text.replace("é", "&eacute;").replace("&T", "&amp;T"),
        lambda text: json.dumps(text.replace(" ", "\xa0")),
        lambda text: json.dumps(json.dumps(text.replace(" ", "\n"))),
        lambda text: ascii(text.replace(" ", "\xa0")),
        lambda text: str(text.encode()),
        urllib.parse.quote,
    ],
)
def test_escapes_are_read_as_their_characters_on_either_side(escape):
    text = "élan at AT&T’s café in 𠀀 rose by 5% and never fell, said Chloé"
    for claim, record in ((text, escape(text)), (escape(text).removeprefix("b"), text)):
        (coverage,) = coverages([claim], [f"Menu: {record} | Home"])
        assert coverage.counts["copy"] == 1
        (passage,) = coverage.holdings[0].passages
        assert passage.text == record.removeprefix("b").strip("\"'").removeprefix('\\"').removesuffix("\\")


@pytest.mark.parametrize(
    ("claim", "record"),
    [
        ("It paid 12 cts a share", "It paid 1-2 cts a share"),
        ("The therapist was not there today", "The the rapist was not there today"),
        ("Le pêcheur est un homme bon", "Le pécheur est un homme bon"),
        (
            "one two three four five one two three four six",
            "five one two three four six. one two three four five one two three four",
        ),
    ],
)
def test_other_words_or_another_order_make_no_copy(claim, record):
    assert coverages([claim], [record])[0].counts["copy"] == 0


def test_an_excerpt_is_ten_words_in_a_row_or_an_edited_passage():
    claim = [f"w{number}" for number in range(100)]
    edited = ["x" if number % 10 == 9 else word for number, word in enumerate(claim[:30])]
    records = [claim[:10], edited, claim[:9], [*claim[:7], "x", *claim[10:17], "x", *claim[20:27]]]
    (coverage,) = coverages([" ".join(claim)], list(map(" ".join, records)))
    assert [holding.id for holding in coverage.holdings] == ["1", "0"]


def test_a_stock_phrase_inside_a_quotation_does_not_hide_it():
    quotation = "the council for the first time since 1923. Since then the area"
    claim = f"{quotation} {' '.join(f'w{number}' for number in range(40))}"
    (coverage,) = coverages([claim], [quotation, *["It fell for the first time since May."] * 30])
    assert [holding.id for holding in coverage.holdings] == ["0"]


def test_a_copy_does_not_run_from_one_record_into_the_next():
    claim = "one two three four five six seven eight international"
    assert coverages([claim], ["one two three four five six seven eight inter-", "national"])[0].counts["copy"] == 0


@SEEDED
@given(
    st.text("aİß½ﬁ\u0301\u200d\xad-\n 東ก่ㄱㅏ각_'ʼ…㈱ｶﾞ", max_size=30)
    | st.text(max_size=30)
    | st.lists(st.sampled_from(ESCAPE_PARTS)).map("".join)
)
def test_each_word_is_located_in_any_text(text):
    spelling = Spelling([text])
    worded, spelled = Worded(text, spelling), spelling.words(text)
    assert worded.tokens.tolist() == spelling.tokens(["a-", text]).values[1:].tolist()
    assert word_tokens([text]).sizes.tolist() == [len(words(text))]
    assert len(spelled) == len(worded.tokens)
    for number, word in enumerate(spelled):
        assert word in spelling.letters(text[worded.characters(number, number + 1)])
    if spelled:
        assert is_exact(text, shared_passages(worded, worded, layout(text))[0])


def test_a_list_that_is_cut_keeps_the_exact_copy_and_the_largest_relatives():
    claim = " ".join(f"w{number}" for number in range(40))
    relatives = [" ".join(claim.split()[:count]) for count in range(20, 30)]
    (coverage,) = coverages([claim], [claim.upper()] * 5 + relatives + [claim], piece_records=4, max_matches=2)
    assert [holding.id for holding in coverage.holdings] == ["15", "0", "14", "13"]
    assert coverage.counts == {"copy": 6, "relative": 10, "excerpt": 0}
