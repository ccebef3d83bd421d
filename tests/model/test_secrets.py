import base64
import json
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model.secrets import PART, secrets_in

SECRET = 'Zq7 head\\"0123456789/abcdefghij\nklmnopTAILtail9Kz'


@given(st.text(string.ascii_letters, min_size=PART, max_size=60), st.data())
def test_no_long_part_of_a_secret_survives(secret, data):
    start = data.draw(st.integers(0, len(secret) - PART))
    end = data.draw(st.integers(start + PART, len(secret)))
    assert secrets_in({"MY_TOKEN": secret}).redact(f"1 {secret[start:end]} 2") == "1 *** 2"


@pytest.mark.parametrize(
    "escape", [repr, json.dumps, quote, lambda text: base64.b64encode(f"user:{text}".encode()).decode()]
)
def test_an_escaped_secret_is_redacted(escape):
    escaped = escape(SECRET)
    redacted = secrets_in({"DB_PASSWORD": SECRET}).redact(escaped)
    assert len(redacted.replace("*", "")) < 16


def test_other_variables_and_short_values_stay():
    assert secrets_in({"PATH": "/usr/local/bin", "KEY": "fp32"}).redact("/usr/local/bin fp32") == "/usr/local/bin fp32"


@pytest.mark.parametrize("name", ["MYSQL_PWD", "GH_PAT", "GPG_PASSPHRASE", "OSS_ACCESSKEY", "SLACK_WEBHOOK", "HUB_PSW"])
def test_the_usual_names_of_secrets_are_known(name):
    assert secrets_in({name: "Zq7headHEAD"}).redact("Zq7headHEAD") == "***"


@pytest.mark.parametrize("name", ["PWD", "OLDPWD", "PYTHONPATH", "TOKENIZER_NAME"])
def test_a_name_that_only_resembles_a_secrets_is_none(name):
    assert secrets_in({name: "wordpiece"}).redact("test_wordpiece") == "test_wordpiece"
