"""HTTP to the one server that the user named. There is no default host, and no redirect is followed."""

import ipaddress
import os
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from fourworld._families.errors import InputError, RunError

KEY_VARIABLE = "FOURWORLD_API_KEY"  # not OPENAI_API_KEY, since the server may be the other side's
EXAMPLE = "http://HOST:PORT/v1#MODEL"
TIMEOUT_SECONDS = (10, 300)  # to connect, and to wait for a reply
RETRIES, BACKOFF_SECONDS = 7, 1.0  # the waits double, unless the server's Retry-After names one
MAX_WAIT_SECONDS = 600
BUSY = frozenset({408, 429, 502, 503, 504})
SHOWN_CHARACTERS = 300
RESUME = "The replies so far are kept: run the same command again to go on."


class Rejected(InputError):
    """The server does not take this request, and may take another."""


def _api_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE}: holds a line break or a character that no key has. Set it again.")
    return key


def _is_this_machine(host: str) -> bool:
    """By how it is written. No name is looked up, since the answer could differ when the connection is made."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # servers announce themselves as 0.0.0.0


def split_address(address: str) -> tuple[str, str]:
    """The API's root, and the model's name if one is given. No message repeats an address that may hold a secret."""
    try:
        parts = urlsplit(address)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        has_host = False
    if not has_host:
        raise InputError(f"--model: the address has no valid host and port. Write it as {EXAMPLE}.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"--model: the address holds a password or a query, which the report would show. Write it as {EXAMPLE}, "
            f"and put the key in the environment variable {KEY_VARIABLE}."
        )
    path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}", unquote(parts.fragment)


class Connection:
    """Making one sends nothing."""

    def __init__(self, address: str) -> None:
        self.root, self.model = split_address(address)
        self._key = _api_key()
        self._session = requests.Session()
        parts = urlsplit(self.root)
        if parts.scheme == "http" and _is_this_machine(parts.hostname or ""):
            self._session.trust_env = False  # or HTTP_PROXY would take the request, unencrypted, to another machine
        elif parts.scheme == "http" and self._key:
            raise InputError(
                f"{self.root}: plain HTTP would show {KEY_VARIABLE} to anyone on the way. Use https://, or a tunnel "
                f"that ends at localhost, such as `ssh -L`. If the server needs no key, unset {KEY_VARIABLE}."
            )
        self._session.auth = self._signed  # also keeps requests from sending a password of ~/.netrc
        self._adapter = HTTPAdapter()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, self._adapter)

    def _signed(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def quoted(self, text: object) -> str:
        """The server's words, for a message. Some servers repeat a key that they refuse."""
        shown = str(text).replace(self._key, "[key]") if self._key else str(text)
        return " ".join(shown.split())[:SHOWN_CHARACTERS]

    def ask(self, path: str, body: dict[str, Any] | None = None, *, is_trial: bool = False) -> Any:
        """The JSON of the reply. To a trial, status 500 is a rejection: some servers refuse token ids with it."""
        url = f"{self.root}/{path}"
        transient = BUSY if is_trial else BUSY | {HTTPStatus.INTERNAL_SERVER_ERROR}
        self._adapter.max_retries = Retry(
            total=RETRIES,
            connect=2,  # a wrong address should not take minutes to show
            read=2,
            other=0,
            allowed_methods=None,  # these requests change nothing, so a POST may be repeated
            status_forcelist=transient,
            backoff_factor=BACKOFF_SECONDS,
            retry_after_max=MAX_WAIT_SECONDS,
            raise_on_status=False,
        )
        method = "GET" if body is None else "POST"
        try:
            reply = self._session.request(method, url, json=body, timeout=TIMEOUT_SECONDS, allow_redirects=False)
        except requests.RequestException as error:
            cause = self.quoted(getattr(error.args[0], "reason", error))
            raise RunError(f"{url}: gave no reply ({cause}). Check the address and the server. {RESUME}") from None
        self._check_status(url, reply, transient)
        try:
            return reply.json()
        except (ValueError, RecursionError):
            raise InputError(
                f"{url}: its reply is not JSON ({self.quoted(reply.text)}). Give the API's root, as in {EXAMPLE}."
            ) from None

    def _check_status(self, url: str, reply: requests.Response, transient: frozenset[int]) -> None:
        status = reply.status_code
        if status == HTTPStatus.OK:
            return
        if reply.is_redirect:
            target = self.quoted(reply.headers["location"])
            raise InputError(f"{url}: redirects to {target}. If you trust that address, give it as --model.")
        said = f"{url}: answered with status {status} ({self.quoted(reply.text)})"
        if status in transient:
            raise RunError(f"{said}, {RETRIES + 1} times in a row. {RESUME}")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(f"{said}. Put a key that it accepts in the environment variable {KEY_VARIABLE}.")
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            raise InputError(f"{said}. Check the API's root and the model's name, as in {EXAMPLE}.")
        raise Rejected(f"{said}.")

    def only_model(self) -> str:
        """The name of the model, for an address that gives none."""
        listing = self.ask("models")
        try:
            names = [str(entry["id"]) for entry in listing["data"]]
        except (KeyError, TypeError):
            names = []
        if len(names) != 1:
            raise InputError(
                f"{self.root}: lists {len(names)} models ({self.quoted(', '.join(names))}). "
                f"Name one, as in {self.root}#MODEL."
            )
        return names[0]
