"""Signs and checks the links that open a storage without a token, as the Apify clients compute them."""

import base64
import hashlib
import hmac
import string
import time

_DIGITS = string.digits + string.ascii_letters
_HEX_DIGITS_KEPT = 30


def sign(secret: str, message: str) -> str:
    digest = hmac.new(secret.encode(), message.encode(errors='replace'), hashlib.sha256).hexdigest()
    number, signature = int(digest[:_HEX_DIGITS_KEPT], 16), ''
    while number:
        number, digit = divmod(number, len(_DIGITS))
        signature = _DIGITS[digit] + signature
    return signature


def is_valid_for_record(signature: str, secret: str, key: str) -> bool:
    return signature.isascii() and hmac.compare_digest(signature, sign(secret, key))


def is_valid_for_storage(signature: str, secret: str, storage_id: str) -> bool:
    """Return whether a signature of the form base64(`version.expiry.code`) is right and has not expired."""
    try:
        version, expiry, code = base64.urlsafe_b64decode(f'{signature}==').decode().split('.')
        is_expired = 0 < int(expiry) < time.time() * 1000  # 0 means that it never expires.
    except ValueError:
        return False
    return not is_expired and is_valid_for_record(code, secret, f'{version}.{expiry}.{storage_id}')
