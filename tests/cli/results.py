"""Reading what the fixture `run` returns: a status, the output and the errors."""

import json


def words(result):
    assert result[0] == 0, result[2]
    return " ".join(result[1].split())


def refusal(result):
    assert (result[0], result[1], result[2].count("\n")) == (1, "", 1), result
    return result[2]


def document(result):
    """The output as strict JSON, which has no NaN."""
    assert result[0] == 0, result[2]
    return json.loads(result[1], parse_constant=lambda name: 1 / 0)
