"""Models behind a completions server. Each test's server is its own, on loopback, around a real model."""

import json
import re
import shutil
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import fourworld
from fourworld import InputError, RunError
from fourworld._families.rows import Row
from fourworld._shadows.endpoint import connection
from fourworld._shadows.endpoint.client import Endpoint
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.store import Store

TEXTS = ["The Congress shall have power.", "We, the people — in a café — vote.", "Peace  and\n\nwar, 1812."]
TESTS = 2  # requests that come before the queries, where a server takes token ids
KEY = "a-made-up-key"


class Handler(BaseHTTPRequestHandler):
    def _answer(self, status, content, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self._answer(200, {"data": [{"id": name} for name in self.server.names]})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.prompts.append(body["prompt"])
        server.keys.add(self.headers["Authorization"])
        if fault := server.fault(len(server.prompts)):
            return self._answer(*fault)
        if not (server.takes_ids or isinstance(body["prompt"], str)):
            return self._answer(500, {"error": "the prompt must be a string"})
        if not body.get("echo"):
            return self._answer(200, {"choices": [{"text": server.written(body)}]})
        reply = server.completion(body["prompt"], body["logprobs"])
        if len(server.prompts) >= server.spoils_from:
            server.spoil(reply, reply["choices"][0]["logprobs"])
        self._answer(200, reply)

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    """Replies as vLLM does. `fault` gives the nth request another answer, and `spoil` alters replies."""

    takes_ids, names, spoils_from, shift = True, ("tuned",), 0, 0
    fault = spoil = staticmethod(lambda *_: None)

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address, self.prompts, self.keys = f"http://127.0.0.1:{self.server_port}/v1", [], set()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def written(self, body):
        torch.manual_seed(body["seed"])
        options = {"max_new_tokens": body["max_tokens"], "do_sample": body["temperature"] > 0}
        return self.tokenizer.decode(
            self.model.generate(torch.tensor([body["prompt"]]), **options)[0, len(body["prompt"]) :]
        )

    @torch.no_grad()
    def completion(self, prompt, listed):
        ids = [*(self.tokenizer(prompt)["input_ids"] if isinstance(prompt, str) else prompt), 7]  # one is generated
        rows = self.model(torch.tensor([ids])).logits[0].log_softmax(dim=1)[self.shift :]
        spell, values, likeliest = self.tokenizer.decode, [None], [None]
        for token, row in zip(ids[1:], rows, strict=False):
            values.append(row[token].item())
            likeliest.append({spell([other]): row[other].item() for other in [*row.topk(listed)[1].tolist(), token]})
        logprobs = {"tokens": [spell([token]) for token in ids], "token_logprobs": values, "top_logprobs": likeliest}
        return {"choices": [{"logprobs": logprobs}], "usage": {"prompt_tokens": len(ids) - 1, "completion_tokens": 1}}


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(connection, "BACKOFF_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(folder):
        servers.append(server := Server(folder))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(serve, tiny_base):
    return serve(tiny_base)


@pytest.fixture
def ask(server, tiny_base, tmp_path):
    tokenizer = Tokenizer(tiny_base)
    plain = QuerySet(tuple(tokenizer(TEXTS)))

    def observe(address=server.address, asked=plain):
        return Endpoint(address, Store(tmp_path)).observe(asked, tokenizer).arrays()

    return observe


def local(folder, asked):
    [(arrays, _)] = run_stack(Stack([Job(find_model(str(folder)), asked)]), "cpu")
    return arrays


@pytest.mark.parametrize("takes_ids", [True, False])
@pytest.mark.parametrize("in_turns", [True, False])
def test_a_server_gives_what_the_files_give(ask, server, tiny_base, takes_ids, in_turns):
    tokenizer, server.takes_ids = Tokenizer(tiny_base), takes_ids
    asked = QuerySet(tuple(tokenizer(TEXTS)))
    if in_turns:
        (prompt,) = tokenizer(["<|endoftext|>Say:<|endoftext|>"])
        asked = asked.within(Row.of(prompt, "c") + Row.of(text) + Row.of((0,), "m") for text in asked.queries)
    served, expected = ask(asked=asked), local(tiny_base, asked)
    assert {name: values.dtype for name, values in served.items()} == {n: v.dtype for n, v in expected.items()}
    for name in ("offsets", "log_probs"):
        assert served[name] == pytest.approx(expected[name], abs=1e-4)
    is_named = np.array(["\ufffd" not in tokenizer.decode((token,)) for token in expected["rival_tokens"].tolist()])
    assert is_named.mean() > 0.5
    for name in ("rival_tokens", "rival_log_probs"):
        assert served[name][is_named] == pytest.approx(expected[name][is_named], abs=1e-4)
    assert served["rival_tokens"].min() >= 0 and isinstance(server.prompts[-1], list) == takes_ids


def test_texts_are_scored_with_no_tokenizer(server, tiny_base, tmp_path):
    expected = local(tiny_base, QuerySet(tuple(Tokenizer(tiny_base)(TEXTS))))
    endpoint = Endpoint(server.address, Store(tmp_path))
    sums = np.add.reduceat(expected["log_probs"], expected["offsets"][:-1])
    assert endpoint.text_log_probs(TEXTS) == pytest.approx(sums, abs=1e-3)
    server.spoil, server.spoils_from = drop_a_token, len(server.prompts) + TESTS + 1
    with pytest.raises(InputError, match="did not echo"):
        endpoint.text_log_probs(["Another text of some words."])


def drop_a_token(reply, lists):
    reply["usage"]["prompt_tokens"] -= 1
    for entries in lists.values():
        del entries[2]


def only_generated(reply, lists):
    for entries in lists.values():
        del entries[:-1]


def setting(name, value):
    return lambda reply, lists: lists[name].__setitem__(2, value)


SPOILED = {
    "no values": (lambda reply, _: reply["choices"][0].update(logprobs=None), "gives no log-probabilities of a prompt"),
    "no echo": (only_generated, "gives no log-probabilities of a prompt"),
    "a token fewer": (drop_a_token, r"it read \d+ tokens, and not"),
    "a value fewer": (lambda _, lists: lists["token_logprobs"].pop(), "unequal numbers"),
    "another token": (setting("tokens", "other"), "it read token 3 as 'other'"),
    "a gap": (setting("token_logprobs", None), "no log-probability for token 3"),
    "a logit": (setting("token_logprobs", 3.5), "less than or equal"),
    "not a number": (setting("token_logprobs", float("nan")), "finite"),
    "cut by top_k": (setting("token_logprobs", -9999.0), "no probability at all"),
}


@pytest.mark.parametrize("spoils_from", [0, TESTS + len(TEXTS)], ids=["every reply", "the last reply"])
@pytest.mark.parametrize("name", SPOILED)
def test_a_wrong_reply_is_refused_and_not_kept(ask, server, name, spoils_from):
    (server.spoil, message), server.spoils_from = SPOILED[name], spoils_from
    with pytest.raises(InputError, match=message):
        ask()
    server.spoils_from, sent = np.inf, len(server.prompts)
    assert np.isfinite(ask()["log_probs"]).all()
    assert len(server.prompts) - sent == TESTS + (1 if spoils_from else len(TEXTS))


def test_values_that_are_one_place_off_are_refused(ask, server, tmp_path):
    server.shift = 1
    for call in (ask, lambda: Endpoint(server.address, Store(tmp_path)).text_log_probs(TEXTS)):
        with pytest.raises(InputError, match="one place off"):
            call()
    assert len(server.prompts) == 2 * TESTS


def test_tokens_that_text_would_change_are_not_sent_as_text(ask, server, tiny_base):
    server.takes_ids = False
    (tokens,) = Tokenizer(tiny_base)(["It is 漢"])
    with pytest.raises(InputError, match="query 1 would become other tokens"):
        ask(asked=QuerySet((tokens[:-1],)))


def test_a_busy_server_is_waited_for(ask, server):
    faults = {3: (429, {}, {"Retry-After": 1}), 5: (503, {}), 6: (500, {})}
    server.fault, start = faults.get, time.monotonic()
    ask()
    assert time.monotonic() - start >= 1 and len(server.prompts) == TESTS + len(TEXTS) + len(faults)


def test_a_run_resumes_unless_the_model_has_changed(ask, server):
    server.fault = lambda number: (503, {}) if number > TESTS + 1 else None
    with pytest.raises(RunError, match="run the same command again"):
        ask()
    server.fault, server.prompts = Server.fault, []
    before = ask()
    assert len(server.prompts) == TESTS + len(TEXTS) - 1
    server.model.get_output_embeddings().weight.data *= 1.05
    assert (ask()["log_probs"] != before["log_probs"]).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((401, {"error": f"wrong key {KEY}"}), r"wrong key \[key\].*FOURWORLD_API_KEY"),
        ((404, {}), "Check the API's root"),
        ((400, {"error": "echo is not supported"}), "echo is not supported.*as vLLM does"),
        ((200, b"<html>"), "is not JSON"),
    ],
)
def test_a_refusal_is_quoted_without_the_key(ask, server, monkeypatch, fault, message):
    monkeypatch.setenv("FOURWORLD_API_KEY", KEY)
    server.fault = lambda _: fault
    with pytest.raises(InputError, match=message) as refusal:
        ask()
    assert KEY not in str(refusal.value) and server.keys == {f"Bearer {KEY}"}


def test_only_the_named_server_is_asked_and_gets_no_other_key(ask, server, serve, tiny_base, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    other = serve(tiny_base)
    server.fault = lambda _: (307, {}, {"Location": f"{other.address}/completions"})
    with pytest.raises(InputError, match="redirects to"):
        ask()
    assert not other.prompts and server.keys == {None}


@pytest.fixture
def sent(monkeypatch):
    """Each request with its proxies. It ends here, before any connection or look-up of a name."""
    requests = []

    def send(self, request, *, proxies, **_):
        requests.append((request, proxies))
        raise InterruptedError

    monkeypatch.setattr(connection.HTTPAdapter, "send", send)
    monkeypatch.setattr("requests.utils.proxy_bypass", lambda _: False)  # on macOS it would look the name up
    monkeypatch.setenv("FOURWORLD_API_KEY", KEY)
    return requests


@pytest.mark.parametrize("root", ["HTTP://model.invalid", "http://localhost.invalid:80", "http://127.0.0.1.invalid"])
def test_the_key_is_not_sent_over_plain_http_to_another_machine(sent, monkeypatch, root):
    with pytest.raises(InputError, match="plain HTTP would show FOURWORLD_API_KEY"):
        connection.Connection(root).ask("models")
    assert not sent
    with pytest.raises(InterruptedError):
        connection.Connection("https://model.invalid").ask("models")
    monkeypatch.delenv("FOURWORLD_API_KEY")
    with pytest.raises(InterruptedError):
        connection.Connection(root).ask("models")
    assert [request.headers.get("Authorization") for request, _ in sent] == [f"Bearer {KEY}", None]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_no_proxy_takes_the_key_off_this_machine(sent, monkeypatch, host):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, "http://proxy.invalid")
    with pytest.raises(InterruptedError):
        connection.Connection(f"http://{host}:8000").ask("models")
    [(request, proxies)] = sent
    assert request.headers["Authorization"] == f"Bearer {KEY}" and not proxies


def test_addresses(ask, server):
    for secret in (server.address.replace("//", f"//me:{KEY}@"), f"{server.address}?key={KEY}"):
        with pytest.raises(InputError, match="FOURWORLD_API_KEY") as refusal:
            ask(secret)
        assert KEY not in str(refusal.value)
    server.names = ("one", "two")
    with pytest.raises(InputError, match=r"lists 2 models \(one, two\)"):
        ask()
    assert not server.prompts
    for spelling in (server.address.removesuffix("/v1"), f"{server.address}/", f"{server.address}/completions"):
        assert connection.split_address(f"{spelling}#org/two") == (server.address, "org/two")
    with socket.socket() as silent:  # it holds a port, and does not listen
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="gave no reply"):
            ask(f"http://127.0.0.1:{silent.getsockname()[1]}")


@pytest.fixture(scope="module")
def of_outputs(case, tmp_path_factory):
    """The audit of the model's files by their outputs, whose shadows the audits below share."""
    arguments = case.arguments | {"store": case.arguments["out"].with_name("shared"), "model": None}
    shutil.copytree(case.arguments["out"] / "store", arguments["store"])
    changes = {"model": case.arguments["model"], "out": tmp_path_factory.mktemp("outputs"), "outputs_only": True}
    return arguments, fourworld.audit(**arguments | changes)


def assert_same_findings(result, expected):
    assert [claim.verdict for claim in result.claims] == [claim.verdict for claim in expected.claims]
    p_values = [[claim.exposure.p_value or 1 for claim in audit.claims] for audit in (result, expected)]
    assert p_values[0] == pytest.approx(p_values[1], rel=0.01)
    assert min(p_values[0]) == 1 / (1 + result.sizes["controls"])


def test_an_audit_of_a_server_finds_what_that_of_the_files_does(of_outputs, case, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("FOURWORLD_API_KEY", KEY)
    server, (arguments, expected) = serve(case.arguments["model"]), of_outputs
    arguments = arguments | {"model": server.address, "out": tmp_path}
    preview = fourworld.plan_audit(**{name: value for name, value in arguments.items() if name != "store"})
    assert not server.prompts

    result = fourworld.audit(**arguments)

    assert_same_findings(result, expected)
    queries = server.prompts[TESTS:]
    assert f"sends {len(queries):,} requests with {sum(map(len, queries)):,} tokens" in " ".join(preview.notes)
    assert result.access == "outputs" and "model-served" in {warning.kind for warning in result.warnings}
    assert f"{server.address}#tuned" in (tmp_path / "report.html").read_text()
    assert fourworld.verify(folder=tmp_path, plan=preview.plan_sha256).files
    written = [path for folder in (tmp_path, arguments["store"] / "replies") for path in folder.rglob("*.*")]
    assert not any(KEY.encode() in path.read_bytes() for path in written)
    with pytest.raises(InputError, match="only stand for a causal language model"):
        fourworld.audit(**arguments | {"task": "diffusion_lm"})


def test_an_owner_answers_from_a_server(of_outputs, case, serve, cli, tmp_path):
    server, (arguments, expected) = serve(case.arguments["model"]), of_outputs
    answers = tmp_path / "sent" / "answers.safetensors"
    command = ("observe", case.arguments["out"] / "queries.json", "--model", server.address, "--out", answers)
    command += ("--base", case.arguments["base"])
    server.fault = lambda number: (503, {}) if number > 50 else None
    assert cli(*command)[0] == 1 and not answers.exists()
    server.fault, first = Server.fault, server.prompts[TESTS]
    status, _, progress = cli(*command)
    assert status == 0 and re.search(r"Parts: (\d+) of \1\b", progress)
    assert server.prompts.count(first) == 1 and not list(answers.parent.glob("*.replies"))

    result = fourworld.audit(**arguments | {"observations": answers, "out": tmp_path / "out"})

    assert_same_findings(result, expected)
    assert {"model-served", "observations-supplied"} <= {warning.kind for warning in result.warnings}


def test_the_manuals_own_writer_of_observations_is_accepted(of_outputs, case, tmp_path, monkeypatch):
    arguments, expected = of_outputs
    page = (Path(__file__).parents[2] / "docs" / "endpoints.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("tuned").symlink_to(case.arguments["model"])
    Path("case").symlink_to(case.arguments["out"])
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert_same_findings(fourworld.audit(**arguments | {"observations": "answers.safetensors", "out": "out"}), expected)
