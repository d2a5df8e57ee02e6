"""Which environment variables and which parts of a text are taken for secrets."""

import pytest

from spawn_workers.runner.errors import MESSAGE_CHARS_MAX, command_error, error_of
from spawn_workers.runner.secrets import mask_headers, mask_secrets

VALUE = 'Zq9/Secret+Value'


@pytest.mark.parametrize(
    'name',
    ['SHOP_API_TOKEN', 'token2', 'DB_PASSWORD', 'SMTP_PASS', 'OPENAI_KEY', 'ShopApiKey', 'MYSQL_PWD', 'SENTRY_DSN'],
)
def test_a_variable_that_is_named_like_a_secret_is_masked_in_each_spelling(name, monkeypatch):
    monkeypatch.setenv(name, VALUE)
    assert mask_secrets(f'{VALUE} in /a?x=Zq9%2FSecret%2BValue') == '*** in /a?x=***'


@pytest.mark.parametrize(
    ('name', 'value'),
    [
        *(
            (name, VALUE)
            for name in ('GIT_AUTHOR_NAME', 'KEYBOARD', 'ACTOR_KEY_VALUE_STORE_ID', 'TOKENIZERS_MODE', 'COMPASS')
        ),
        ('USE_TOKEN', 'true'),
        ('PRIVATE_KEY', __file__),
    ],
)
def test_other_names_short_values_and_paths_stay(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert mask_secrets(f'no {value}') == f'no {value}'


def test_no_part_of_a_secret_is_left_where_a_long_message_is_cut(monkeypatch):
    monkeypatch.setenv('SHOP_TOKEN', f'Bearer {VALUE}')
    assert 'Zq9' not in error_of(ValueError('x' * (MESSAGE_CHARS_MAX - 20) + VALUE)).message
    assert 'Zq9' not in command_error(1, 'curl: ' + 'x' * 288 + VALUE).message


@pytest.mark.parametrize(
    'text',
    [
        "Command '['curl', '-H', 'Authorization: Bearer {}', 'https://shop.test/1']' returned 22",
        "{{'authorization': 'Basic {}', 'accept': 'text/html'}}",
        '{{"headers": "{{\\"Authorization\\": \\"{}\\"}}"}}',
        "[(b'Proxy-Authorization', b'Digest {}')]",
        "Invalid header value b'Bearer {}\\n'",
        '> X-Api-Key: {}\n> Accept: */*',
        "headers={{'X-Auth-Token': '{}'}}",
    ],
)
def test_a_header_is_masked_however_it_is_quoted(text):
    assert mask_headers(text.format(VALUE)) == mask_headers(text.format('***')) == text.format('***')


def test_all_cookies_of_a_header_are_masked():
    assert mask_headers("{'Cookie': 'id=7; session=abc', 'a': 'b=c'}") == "{'Cookie': '***', 'a': 'b=c'}"


@pytest.mark.parametrize(
    'text',
    [
        '401 Authorization Required',
        'authorization: insufficient rights',
        'Bearer authentication failed',
        'cookie: expired',
    ],
)
def test_words_about_such_headers_stay(text):
    assert mask_headers(text) == text
