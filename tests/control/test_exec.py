import pytest

from support.servers import free_port


def test_boards_with_equal_output_are_grouped(site):
    for name, word in (("a", "same"), ("b", "other"), ("c", "same")):
        site.add(name, None, deploy_env={"WORD": word})
    outcome = site.deploy("exec", "-b", "all", "--", "echo $WORD | tr a-z A-Z")
    assert (outcome.code, outcome.out) == (0, "a, c: ok\nSAME\n\nb: ok\nOTHER\n\n")


def test_several_words_arrive_as_they_are(site):
    site.add("a", None)
    words = ["two words", "$HOME", "*", "; exit 3", "--json", "-b"]
    assert site.json("exec", "-b", "a", "printf", "%s\n", *words).only["stdout"].splitlines() == words


@pytest.mark.parametrize(
    ("words", "rc", "cause"),
    [
        (["--", "echo no >&2; exit 3"], 3, "status 3"),
        (["--", "no-such-program", "x"], 127, "No such file"),
        (["--timeout", "100ms", "--", "sleep 30"], -9, "killed after 0.1 s"),
    ],
)
def test_a_failure(site, words, rc, cause):
    site.add("a", None)
    result = site.json("exec", "-b", "a", *words, code=1).only
    assert (result["status"], result["rc"]) == ("failed", rc)
    assert cause in result["error"]["message"]


def test_an_unreachable_board_costs_no_other_result(site):
    site.hosts["gone"] = {
        "ansible_host": "127.0.0.1",
        "ansible_port": free_port(),
        "ansible_ssh_args": "-F none",
    }
    site.add("a", None)
    outcome = site.json("exec", "-b", "all", "echo hi", code=4)
    assert (outcome["a"]["stdout"], outcome["gone"]["rc"]) == ("hi\n", None)


def test_output_cannot_steer_the_terminal(site):
    site.add("a", None)
    assert site.deploy("exec", "-b", "a", r"printf '\033[2J[red]\377'").out == "a: ok\n\\x1b[2J[red]\ufffd\n"


def test_it_must_be_told_which_boards_and_what_to_run(site):
    site.add("a", None)
    assert "must be told" in site.json("exec", "true", code=2).err
    assert "empty" in site.json("exec", "-b", "a", " ", code=2).err
