"""Reading what the fixture `run` returns: a status, the output and the errors."""


def words(result):
    assert result[0] == 0, result[2]
    return " ".join(result[1].split())


def refusal(result):
    assert (result[0], result[1], result[2].count("\n")) == (1, "", 1), result
    return result[2]
