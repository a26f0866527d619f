import contextlib
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npufleet.errors import UsageError
from npufleet.inventory import Inventory

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=100)
GROUPS = {"imx": ["m1", "m2", "m3"], "genio": ["g1", "g2"], "lab": ["g2", "m2"], "spare": []}


def inventory_of(groups):
    return Inventory.from_mapping({name: {"hosts": dict.fromkeys(hosts)} for name, hosts in groups.items()})


def selected(*patterns, groups=GROUPS, **options):
    return [board.name for board in inventory_of(groups).select(*patterns, **options)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("genio:imx", "g1 g2 m1 m2 m3"),
        ("lab, imx", "g2 m2 m1 m3"),
        ("imx &lab", "m2"),
        ("!m1:imx", "m2 m3"),
        ("!imx", "g1 g2"),
        ("?2", "m2 g2"),
        ("al*", "m1 m2 m3 g1 g2"),
        ("~m[13]", "m1 m3"),
        ("~(?:g)1,m1", "g1 m1"),
        ("imx[0]:genio[-1]", "m1 g2"),
        ("imx[0:1]", "m1 m2"),
        ("imx[1:]", "m2 m3"),
        ("genio:root@10.0.0.7", "g1 g2 root@10.0.0.7"),
        ("root@10.0.0.7:22:m1", "root@10.0.0.7:22 m1"),
        ("m1:root@[fe80::1]:22", "m1 root@[fe80::1]:22"),
        ("root@fe80::1,m1", "root@fe80::1 m1"),
    ],
)
def test_patterns(pattern, expected):
    assert selected(pattern) == expected.split()


def test_repeats_join_into_one_pattern():
    assert selected("!m1", "imx") == ["m2", "m3"]
    assert selected() == selected("all")


@pytest.mark.parametrize("name", ["bench one", "$(id)", "a,b", "fe80::1", "!x", "時計"])
def test_a_name_is_taken_whole(name):
    assert selected(name, groups={"g": [name, "other"]}) == [name]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("genoi", "Did you mean 'genio'"),
        ("all:!IMX", "Did you mean 'imx'"),
        ("imx:x*", "matches 'x*'"),
        ("imx[3]", "'imx' has 3"),
        ("imx[9:10]", "'imx' has 3"),
        ("~(", "not a regular expression"),
        ("spare", "selects no board"),
        ("imx:&genio", "selects no board"),
        ("", "is empty"),
        ("10.0.0.7", "root@10.0.0.7"),
        ("root@x:99999", "Write an address"),
        ("root@-oProxyCommand=x", "Write an address"),
    ],
)
def test_what_selects_nothing_is_an_error(pattern, words):
    with pytest.raises(UsageError) as caught:
        selected(pattern)
    assert words in f"{caught.value.message} {caught.value.hint}"


def test_with_no_inventory():
    empty = Inventory.from_mapping({})
    endpoint = empty.select("root@10.0.0.7:2222")[0].settings().endpoint
    assert (endpoint.user, endpoint.host, endpoint.port) == ("root", "10.0.0.7", 2222)
    assert empty.select("localhost")[0].settings().endpoint.local
    with pytest.raises(UsageError) as caught:
        empty.select("all")
    assert "deploy init" in caught.value.hint


def test_an_address_gets_none_of_the_inventorys_passwords():
    inventory = Inventory.from_mapping({"defaults": {"password": "hunter2"}, "boards": ["b1"]})
    assert inventory.select("root@10.0.0.7")[0].settings().endpoint.password is None


@SEEDED
@given(
    st.lists(st.tuples(st.sampled_from(["", "&", "!"]), st.sampled_from([*GROUPS, "m1", "g2"])), min_size=1),
    st.sampled_from([",", ":", " ", ", "]),
)
def test_patterns_are_set_algebra(terms, separator):
    sets = {
        sign: [set(GROUPS.get(name, [name])) for used, name in terms if used == sign]
        for sign in ("", "&", "!")
    }
    expected = set().union(*(sets[""] or GROUPS.values())).intersection(*sets["&"]).difference(*sets["!"])
    names = selected(separator.join(sign + name for sign, name in terms), allow_empty=True)
    assert sorted(names) == sorted(expected)


@SEEDED
@given(st.lists(st.sampled_from([*"!&~*?[]():,@-.09 \\", "imx", "m1"])).map("".join))
def test_any_pattern_gives_boards_or_a_usage_error(pattern):
    with contextlib.suppress(UsageError):
        assert selected(pattern)


@SEEDED
@given(st.integers(0, 99), st.integers(0, 20), st.integers(1, 7), st.sampled_from([1, 3]), st.integers(0, 49))
def test_ranges_include_both_ends_and_multiply(start, span, step, width, letter):
    letters = string.ascii_letters[letter : letter + 3]
    name = f"b[{start:0{width}}:{start + span:0{width}}:{step}]-[{letters[0]}:{letters[-1]}]:2200"
    boards = inventory_of({"g": [name]}).boards
    numbers = [n for n in range(200) if start <= n <= start + span and (n - start) % step == 0]
    assert [board.name for board in boards] == [f"b{n:0{width}}-{c}" for n in numbers for c in letters]
    assert {board.vars["ansible_port"] for board in boards} == {2200}


@SEEDED
@given(st.text("[]:019az-", max_size=12))
def test_any_name_gives_boards_or_a_usage_error(name):
    with contextlib.suppress(UsageError):
        assert not any("[" in board.name for board in inventory_of({"g": [name]}).boards)
