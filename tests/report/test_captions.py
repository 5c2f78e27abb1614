from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscap_bench import evaluate
from newscap_bench.records.record import Mention
from newscap_bench.report.html.captions import Place, as_written, marked_captions, searched_places
from newscap_bench.text.tidy import transliterate
from tests.report.inputs import compared, record, scored


def bracketed(side):
    captions, _ = side
    return ["".join(p if isinstance(p, str) else f"[{p[0]}]" for p in parts) for parts in captions]


def marked(results):
    return next(marked_captions([result.measurement for result in results]))


@pytest.mark.parametrize(
    ("texts", "names", "expected"),
    [
        (["Annual Joann Ann"], ["Ann"], [[13]]),
        (["May I see Bob in May"], ["Bob", "May"], [[10, 17]]),
        (["Ann and Ann's"], ["Ann", "Ann"], [[0, 8]]),
        (["New York and York"], ["York", "New York"], [[0, 13]]),
        (["for US$5 (U.S.)"], ["$5", "U.S."], [[6, 10]]),
        (["May Bob go", "In May"], ["Bob", "May"], [[4], [3]]),
    ],
)
def test_a_search_finds_the_occurrence_meant(texts, names, expected):
    places, absent = searched_places(texts, [Mention(name, "X") for name in names])
    assert [[place.start for place in own] for own in places] == expected
    assert absent == []


@pytest.mark.parametrize("name", ["Ann", "", "York\nAnnual"])
def test_a_mention_that_is_not_there_is_not_marked(name):
    mention = Mention(name, "X")
    assert searched_places(["New York", "Annual"], [mention]) == ([[], []], [mention])


def test_the_recognisers_own_occurrence_is_marked():
    references = ["No one came.", "The one that got away had one fin."]
    caption = "May I visit in May?"
    result = evaluate([caption], [references], metrics="entities")
    shown, (prediction,) = marked([result])
    assert bracketed(prediction) == ["May I visit in [May]?"]
    assert bracketed(shown) == ["No one came.", "The one that got away had [one] fin."]


@pytest.mark.parametrize("verbatim", [False, True])
def test_captions_keep_their_accents_under_transliteration(verbatim):
    sample = record("a", "😀 Œuvre… by [Strauß|PERSON] in [北京|GPE] 2", "[Strauss|PERSON] in x")
    _, (prediction,) = marked(scored([sample], verbatim=verbatim))
    assert bracketed(prediction) == ["😀 Œuvre… by [Strauß] in [北京] 2"]
    assert prediction[0][0][1] == ("Strauß", "PERSON", [])


def test_a_combining_accent_stays_with_its_letter():
    caption = as_written("Rene\u0301  left", "Rene  left", [Place(0, 4, Mention("Rene", "X"))])
    assert caption.text[: caption.places[0].end] == "Rene\u0301"


@given(st.text("ab ßé½…北😀\u0301", max_size=12), st.sets(st.integers(0, 30)))
def test_places_never_overlap_or_leave_the_text(written, cuts):
    seen = transliterate(written)
    cuts = sorted(cut for cut in cuts if cut <= len(seen))
    places = [Place(a, b, Mention(seen[a:b], "X")) for a, b in pairwise(cuts)]
    caption = as_written(written, seen, places)
    ends = [0, *(end for place in caption.places for end in place[:2]), len(caption.text)]
    assert ends == sorted(ends)
    assert len(caption.places) == len(places)


def test_outcomes_follow_the_protocol():
    sample = record("a", "[Jordan|GPE]", "[Jordan|PERSON]")
    for protocol, wrong in (("vacnic", [[]]), ("tell", [[0], ["other_form"]])):
        references, (prediction,) = marked(scored([sample], protocol=protocol))
        assert references[0] == [[("Jordan", "PERSON", *wrong)]]
        assert prediction[0] == [[("Jordan", "GPE", *wrong)]]


def test_systems_may_list_the_references_in_different_orders():
    references = ["[Ann|PERSON] sings", "[Bob|PERSON] plays"]
    systems = [[record("a", "[Ann|PERSON]", *references)]]
    systems.append([record("a", "[Bob|PERSON]", *reversed(references))])
    (captions, _), _ = marked(compared(systems))
    assert [parts[0] for parts in captions] == [("Ann", "PERSON", [1]), ("Bob", "PERSON", [0])]
