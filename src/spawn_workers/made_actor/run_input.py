"""Sorts the run's input into the Actor's own fields, the function's params, the proxies and the secrets."""

import json
import os
from base64 import b64decode
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from ..errors import JobError
from ..pool.limits import Limits
from .input_schema import FIELDS
from .mask import MASKED_NAMES_VARIABLE, Mask
from .proxy import FIELD as PROXY_FIELD
from .proxy import proxy_addresses

_UNDECLARED_JOB_FIELDS = {'isWorker', 'parentRunId', 'spawnWorkersAttempt'}
_KEY_BYTES = 32


@dataclass(frozen=True, repr=False)
class RunInput:
    """One run's input."""

    fields: dict[str, Any]
    params: dict[str, Any]
    proxies: list[str]
    mask: Mask

    @classmethod
    def parse(cls, body: bytes | None) -> Self:
        """A job sends its `workerInput` beside the Actor's own fields, so each unknown field is a param too."""
        try:
            given = _object('The input', json.loads(body or b'{}'))
        except ValueError as error:
            raise JobError(f'The input is not valid JSON: {error}.') from None
        fields = {name: value for name, value in given.items() if name in FIELDS and value is not None}
        secrets = _object('secretParams', _decrypted(fields.pop('secretParams', {})))
        params = {name: value for name, value in given.items() if name not in FIELDS.keys() | _UNDECLARED_JOB_FIELDS}
        params |= _object('params', fields.pop('params', {}))
        choices = (secrets.pop(PROXY_FIELD, None), params.pop(PROXY_FIELD, None), fields.pop(PROXY_FIELD, None))
        proxies = proxy_addresses(next(filter(None, choices), {}))
        passwords = frozenset(password for each in proxies if (password := urlsplit(each).password))
        variables = map(os.environ.get, ['APIFY_TOKEN', *os.environ.get(MASKED_NAMES_VARIABLE, '').split()])
        return cls(fields, params | secrets, proxies, Mask([secrets, *variables], passwords))

    def limits(self) -> Limits:
        return Limits(
            worker_count=1,
            worker_input=self.params,
            concurrency=self.fields.get('concurrency'),
            item_timeout_secs=self.fields.get('itemTimeoutSecs') or Limits.item_timeout_secs,
            max_outage_secs=self.fields.get('maxOutageSecs', Limits.max_outage_secs),
            max_requests_per_minute=self.fields.get('maxRequestsPerMinute') or None,
            max_requests_per_minute_per_host=self.fields.get('maxRequestsPerMinutePerHost') or None,
        )

    def value(self, name: str) -> Any:
        """Return a field, or else its default, which only the platform and `apify run` fill in."""
        return self.fields.get(name, FIELDS[name].get('default'))


def _object(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise JobError(f'{name} must be a JSON object, such as {{"name": "value"}}.')
    return value


def _decrypted(value: Any) -> Any:
    """Decrypt a secret field as Apify's SDK does. The SDK itself would tie the versions of the user's packages."""
    if not (isinstance(value, str) and value.startswith('ENCRYPTED_JSON:')):
        return value
    from cryptography.exceptions import InvalidTag  # noqa: PLC0415 - slow to import, and only Apify encrypts
    from cryptography.hazmat.primitives import hashes, serialization  # noqa: PLC0415
    from cryptography.hazmat.primitives.asymmetric import padding, rsa  # noqa: PLC0415
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # noqa: PLC0415

    try:
        pem, passphrase = (os.environ[f'APIFY_INPUT_SECRETS_PRIVATE_KEY_{name}'] for name in ('FILE', 'PASSPHRASE'))
        private_key = serialization.load_pem_private_key(b64decode(pem), passphrase.encode())
        assert isinstance(private_key, rsa.RSAPrivateKey)
        wrapped_key, content = map(b64decode, value.split(':')[-2:])
        sha1 = hashes.SHA1()  # noqa: S303 - Apify's choice
        key = private_key.decrypt(wrapped_key, padding.OAEP(padding.MGF1(sha1), sha1, None))
        return json.loads(AESGCM(key[:_KEY_BYTES]).decrypt(key[_KEY_BYTES:], content, None))
    except (KeyError, ValueError, InvalidTag):
        raise JobError('secretParams was encrypted for another Actor or account. Enter its value again.') from None
