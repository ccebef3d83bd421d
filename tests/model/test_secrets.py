import base64
import json
import string
from urllib.parse import quote

import pytest
from hypothesis import assume, given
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


RANDOM = "Zq7aK1bM2cN3dP4eR5fS6gT7hU8iV9jW0kXy"
# Each is put together here, so that no scanner takes this file for a leak.
SHAPED = [
    ("ghp_", RANDOM),
    ("github_pat_", f"{RANDOM[:22]}_{RANDOM * 2}"),
    ("glpat-", RANDOM[:20]),
    ("hf_", "aBcD" * 8 + "eF"),
    ("AKIA", "Q2W3E4R5T6Y7UIOP"),
    ("AIza", RANDOM[:35]),
    ("xoxb-", f"1234-{RANDOM}"),
    ("sk-", f"proj-{RANDOM * 2}"),
    ("pypi-", f"AgE{RANDOM * 2}"),
    ("eyJhbGciOiJIUzI1NiJ9.", f"eyJ{RANDOM}.{RANDOM}"),
    ("Authorization: Basic ", "dXNlcjpwYXNzd29yZA=="),
    ("{'authorization': b'token ", RANDOM),
    ("Bearer ", RANDOM),
    ("AccountName=store;AccountKey=", f"{RANDOM}=="),
    ("PRIVATE-TOKEN: ", RANDOM),
    ('"X-Api-Key": "', RANDOM),
    ("https://example.invalid/a.whl?v=1&X-Amz-Signature=", RANDOM),
    ("https://example.invalid/simple?token=", RANDOM),
    ("-----BEGIN RSA PRIVATE KEY-----", f"\n{RANDOM}\n{RANDOM}\n"),
]


@pytest.mark.parametrize(("before", "token"), SHAPED, ids=[before for before, _ in SHAPED])
def test_a_credential_is_known_by_its_shape(before, token):
    assert secrets_in({}).redact(f"sent {before}{token}, denied") == f"sent {before}***, denied"


@pytest.mark.parametrize(
    "test",
    [
        "test_train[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]",
        "test_mask-0123456789abcdef0123456789abcdef",
        "test_fit[sk-learn-gradient-boosting-regressor-with-early-stopping]",
        "test_decode[eos_token=end_of_the_second_sentence]",
        "test_get[/items?key=a_rather_long_column_name]",
        "Bearer authentication_is_refused_without_a_header",
        "Authorization: required",
    ],
)
def test_an_ordinary_name_has_no_credentials_shape(test):
    assert secrets_in({}).redact(test) == test


@given(st.text(min_size=PART, max_size=30).filter(str.isprintable), st.text(max_size=30), st.data())
def test_the_quick_search_misses_no_part_at_any_place(secret, before, data):
    assume(not secret.startswith("/"))  # a path that exists is no secret
    start = data.draw(st.integers(0, len(secret) - PART))
    assert secrets_in({"MY_TOKEN": secret}).may_be_in(before + secret[start : start + PART])
