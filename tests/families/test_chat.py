import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourworld._families.errors import InputError
from fourworld._families.records import Fields, Record, read_records, records_sha256, write_records
from fourworld._families.records.chat import Completion, Conversation
from fourworld._families.records.writers import WRITERS

SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": 'Say "hi", José'}
REPLY = {"role": "assistant", "content": "Hi,\nthere"}
CALLS = [{"function": {"name": "f", "arguments": {"b": 1, "a": None}}}, {"function": {"arguments": {"a": "x"}}}]
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {}}}]
SHAREGPT = [{"from": "human", "value": USER["content"]}, {"from": "gpt", "value": REPLY["content"]}]
CHAT = Conversation((USER, REPLY))
PARTS = [
    CHAT,
    Conversation((SYSTEM, USER, REPLY)),
    Conversation((USER, REPLY), 1),
    Conversation((USER, REPLY), None, {"tools": TOOLS, "enable_thinking": False}),
    Conversation((USER, {"role": "assistant", "content": "", "tool_calls": CALLS})),
    Completion("Say hi", " there"),
    Completion("Say", " hi there"),
]


def read(tmp_path, row, name="r.jsonl", **fields):
    (tmp_path / name).write_text(json.dumps(row))
    (record,) = read_records(tmp_path / name, Fields(**fields))
    return record


@pytest.mark.parametrize("name", ["r.jsonl", "r.json"])
@pytest.mark.parametrize(
    ("row", "parts"),
    [
        ({"messages": [USER, REPLY], "tools": [], "chat_template_kwargs": None}, CHAT),
        ({"Messages": json.dumps([USER, REPLY]), "text": None}, CHAT),
        ({"prompt": USER["content"], "messages": [USER, REPLY]}, CHAT),
        ({"conversations": SHAREGPT}, CHAT),
        ({"messages": SHAREGPT}, CHAT),
        ({"conversations": SHAREGPT, "system": "Be brief.", "images": []}, PARTS[1]),
        ({"prompt": [USER], "completion": [REPLY]}, PARTS[2]),
        (
            {"messages": [USER, REPLY], "tools": json.dumps(TOOLS), "chat_template_kwargs": {"enable_thinking": False}},
            PARTS[3],
        ),
        ({"messages": [USER, {"role": "assistant", "content": None, "tool_calls": CALLS}]}, PARTS[4]),
        ({"messages": [USER, REPLY | {"content": [{"type": "text", "text": t} for t in ("Hi,", "\nthere")]}]}, CHAT),
        ({"prompt": "Say hi", "completion": " there"}, PARTS[5]),
        ({"prompt": "[1, 2]", "completion": "[3]"}, Completion("[1, 2]", "[3]")),
    ],
)
def test_rows_as_trainers_take_them(tmp_path, row, parts, name):
    assert read(tmp_path, row, name) == Record("1", parts.text, parts=parts)


def test_the_text_field_comes_first_and_may_name_a_conversation(tmp_path):
    assert read(tmp_path, {"text": "Q: a\nA: b", "instruction": "a", "output": "b "}).text == "Q: a\nA: b"
    assert read(tmp_path, {"text": "a", "image": "a.png", "output": "b"}, label="output").text == "a"
    assert read(tmp_path, {"prompt": "a", "completion": "b"}, text="completion") == Record("1", "b")
    assert read(tmp_path, {"chosen": [USER, REPLY], "messages": [USER]}, text="chosen").parts == CHAT
    for row in ({"prompt": [USER], "chosen": [REPLY]}, {"conversations": SHAREGPT[:1], "chosen": SHAREGPT[1]}):
        assert read(tmp_path, row | {"rejected": "no"}, text="chosen").parts == PARTS[2]


def test_tables_hold_parts(tmp_path):
    (tmp_path / "r.csv").write_text("Prompt;Completion\nSay hi; there\n")
    assert read_records(tmp_path / "r.csv")[0].parts == PARTS[5]
    (tmp_path / "r.csv").write_text('messages\n"[{""role"": ""user"", ""content"": ""Hi""}]"\n')
    assert read_records(tmp_path / "r.csv")[0].parts == Conversation((USER | {"content": "Hi"},))
    calls = [{"function": {"arguments": {"a": 1}}}, {"function": {"arguments": {"b": 2}}}]
    messages = (USER, {"role": "assistant", "content": "", "tool_calls": calls})
    pq.write_table(pa.table({"messages": [list(messages)]}), tmp_path / "r.parquet")
    assert read_records(tmp_path / "r.parquet")[0].parts == Conversation(messages)


@pytest.mark.parametrize("suffix", sorted(WRITERS))
def test_writing_loses_no_part(tmp_path, suffix):
    mixed = [Record("plain", "a"), *(Record(f"r{n}", parts.text, parts=parts) for n, parts in enumerate(PARTS))]
    for records in (mixed, *([record] for record in mixed)):
        write_records(tmp_path / f"r{suffix}", records)
        write_records(tmp_path / "again.jsonl", read_records(tmp_path / f"r{suffix}"))
        assert read_records(tmp_path / "again.jsonl") == records
        assert records_sha256(read_records(tmp_path / "again.jsonl")) == records_sha256(records)


def test_the_hash_tells_parts_apart_and_is_unchanged_for_plain_text():
    assert len({records_sha256([Record("1", "a", parts=parts)]) for parts in (None, *PARTS)}) == len(PARTS) + 1
    assert records_sha256([Record("1", "a")]) == hashlib.sha256(b'["1", "a"]\n').hexdigest()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [USER, {"content": "a"}]}, "'messages', message 2: has no 'role'"),
        ({"messages": [{"role": "user", "text": "a"}]}, "message 1: has no 'content'"),
        ({"messages": ["hello"]}, "message 1: is text, not an object"),
        ({"messages": [USER | {"content": 3}]}, "'content' is of type int"),
        ({"messages": [USER | {"content": [{"type": "image"}]}]}, "part 1 of its 'content' is not text"),
        ({"messages": USER}, "not a list of messages"),
        ({"messages": str([USER])}, "not valid JSON"),
        ({"messages": [USER], "tools": "f"}, "'tools': is text"),
        ({"messages": [USER], "chat_template_kwargs": [1]}, "Give an object"),
        ({"messages": [SYSTEM | {"content": "\ud800"}, USER]}, "surrogate"),
        ({"prompt": "a", "completion": [REPLY]}, "both as text"),
        ({"prompt": str([USER]), "completion": str([REPLY])}, "'prompt': is text, and not valid JSON"),
        ({"title": "a"}, "no 'text' field"),
        ({"prompt": "a"}, "learn from 'prompt'"),
        ({"conversations": [USER], "chosen": REPLY, "rejected": REPLY}, "learn from 'chosen'.*--text-field"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "learn from 'chosen'"),
        ({"instruction": "a", "input": "", "output": "b"}, "learn from 'instruction'"),
        ({"text": "a or b?", "output": "b"}, "learn from 'output'"),
        ({"text": "a title", "messages": [USER, REPLY]}, "learn from 'messages'"),
        ({"prompt": "another question", "messages": [USER, REPLY]}, "learn from 'prompt'"),
        ({"conversations": [USER], "messages": [USER, REPLY]}, "learn from 'messages'"),
        ({"messages": [SYSTEM, USER], "system": "Be long."}, "learn from 'system'"),
        ({"messages": [USER, REPLY], "images": ["a.png"]}, "learn from 'images'"),
        ({"messages": [USER, REPLY], "completion_mask": [0, 1]}, "learn from 'completion_mask'"),
        ({"prompt": "a", "completion": "b", "reasoning": "c"}, "learn from 'reasoning'"),
        ({"prompt": "a", "completion": "b", "tools": TOOLS}, "learn from 'tools'"),
        ({"prompt": "a", "completion": "b", "label": False}, "'label' is false"),
        ({"messages": [USER, REPLY | {"weight": 1}, USER, REPLY | {"weight": 0}]}, "message 4: its 'weight' of 0"),
        ({"messages": [USER | {"train": True}, REPLY]}, "message 1: its 'train'"),
        ({"messages": [REPLY | {"content": [{"type": "reasoning", "text": "a"}]}]}, "part 1 of its 'content'"),
        ({"conversations": [{"from": "function_call", "value": "{}"}]}, "role 'function_call'"),
    ],
)
def test_malformed_parts_are_named_with_the_place(tmp_path, row, message):
    with pytest.raises(InputError, match=f"r.jsonl, line 1.*{message}"):
        read(tmp_path, row)
