import shlex

import pytest

from latentbench.registry.secrets import (
    find_secrets,
    redact_parameters,
    redact_secrets,
    remove_secrets,
)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("m[api_key=sk-1,size=3]", "m[api_key=***,size=3]"),
        ("m[size=3, hf_token = 'a,b]']", "m[size=3, hf_token = ***]"),
        ('m[clientSecret="a b"]', "m[clientSecret=***]"),
        ("m[step__password=two words]", "m[step__password=***]"),
        ("m[url=https://me:p@ss@host/v1,n=1]", "m[url=https://***@host/v1,n=1]"),
        ("m[url=http://host/?key=a&v=2&token=b]", "m[url=http://host/?key=***&v=2&token=***]"),
        ("m[inner=other[token=a],n=1]", "m[inner=other[token=***],n=1]"),
        ('m[headers={"X-Api-Key": "a"}]', 'm[headers={"X-Api-Key": ***}]'),
    ],
)
def test_secrets_are_redacted_in_specs_and_commands(spec, expected):
    assert redact_secrets(spec) == redact_secrets(expected) == expected
    command = shlex.join(["latentbench", "run", "-m", spec, "--seeds", "2"])
    assert shlex.split(redact_secrets(command))[3:] == [expected, "--seeds", "2"]


def test_other_options_are_kept():
    spec = r"m[max_tokens=5,tokenizer=bpe,token_pattern=\w+,pad_token=<p>,sort_key=a,token=true]"
    assert redact_secrets(spec) == spec


def test_nested_secrets_are_redacted_and_removed_from_messages():
    parameters = {"headers": [{"Authorization": "Bearer abcd"}], "url": "ftp://me:efgh@host"}
    assert redact_parameters(parameters) == {
        "headers": [{"Authorization": "***"}],
        "url": "ftp://***@host",
    }
    assert remove_secrets("bad abcd, efgh", find_secrets(parameters)) == "bad ***, ***"
