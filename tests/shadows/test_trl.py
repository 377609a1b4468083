"""Our rows, packs and training against TRL's own, with SmolLM2's chat template."""

import numpy as np
import pytest
import torch
import transformers
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer
from trl.chat_template_utils import get_training_chat_template, glm4moe_chat_template, qwen3_chat_template

from fourworld._families.errors import InputError
from fourworld._families.records import Record
from fourworld._families.records.chat import Completion, Conversation
from fourworld._families.rows import Row
from fourworld._shadows.design import Shadow
from fourworld._shadows.engine.loop import learning_rates
from fourworld._shadows.engine.plain import padded_labels
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.packing import lay_out, packed
from fourworld._shadows.reading import Reader
from fourworld._shadows.recipe import Lora, Recipe
from fourworld._shadows.tasks import causal_lm

MAX_TOKENS = 96
FORMS = ["text", "completion", "chat", "chat completion"]


@pytest.fixture(scope="module")
def base(tiny_chat_base):
    return tiny_chat_base


@pytest.fixture(scope="module")
def tokenizer(base):
    return Tokenizer(base)


def turn(role, content):
    return {"role": role, "content": content}


def data(form, speeches, count=14):
    """The rows as TRL takes them, and as our records. Some are too long, and some have two answers."""
    rows, records = [], []
    for number, speech in enumerate(speeches[:count]):
        words = speech.text.split()
        prompt, answer = " ".join(words[: 2 + number % 5]), " ".join((3 * words)[7 : 10 + 6 * number])
        earlier = [turn("user", "You"), turn("assistant", f"Yes, {number}.")] if number % 3 == 0 else []
        asked, answered = [*earlier, turn("user", prompt)], [turn("assistant", answer)]
        row, parts = {
            "text": ({"text": f"{answer} <|im_start|>"}, None),
            "completion": ({"prompt": prompt + " ", "completion": answer}, Completion(prompt + " ", answer)),
            "chat": ({"messages": asked + answered}, Conversation((*asked, *answered))),
            "chat completion": (
                {"prompt": asked, "completion": answered},
                Conversation((*asked, *answered), len(asked)),
            ),
        }[form]
        rows.append(row)
        records.append(Record(str(number), parts.text if parts else row["text"], parts=parts))
    return rows, records


def trainer(base, tokenizer, rows, folder, peft_config=None, **settings):
    quiet = {"report_to": "none", "save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    plain = {"use_cpu": True, "bf16": False, "pad_to_multiple_of": None}
    config = SFTConfig(folder, max_length=MAX_TOKENS, **quiet, **plain, **settings)
    model, dataset = transformers.AutoModelForCausalLM.from_pretrained(base), Dataset.from_list(rows)
    return SFTTrainer(
        model, config, train_dataset=dataset, processing_class=tokenizer.pretrained, peft_config=peft_config
    )


def collated(pack):
    labels = [label for row in pack for label in padded_labels([row], "cpu")[0].tolist()]
    positions = [place for row in pack for place in range(len(row))]
    return [token for row in pack for token in row.tokens], labels[1:], positions


@pytest.mark.parametrize("packing", [False, "bfd", "bfd_split", "wrapped"])
@pytest.mark.parametrize(
    ("form", "loss"),
    [
        *((form, "auto") for form in FORMS),
        ("completion", "all"),
        ("chat", "assistant"),
        ("chat completion", "assistant"),
    ],
)
def test_tokens_and_loss_masks_are_those_of_trls_collator(base, tokenizer, speeches, tmp_path, form, loss, packing):
    rows, records = data(form, speeches)
    masks = {"auto": {}, "all": {"completion_only_loss": False}, "assistant": {"assistant_only_loss": True}}[loss]
    theirs = trainer(base, tokenizer, rows, tmp_path, packing=bool(packing), packing_strategy=packing or "bfd", **masks)
    expected = []
    for example in theirs.train_dataset:
        batch = theirs.data_collator([example])
        ids, labels = batch["input_ids"][0].tolist(), batch["labels"][0].tolist()
        expected.append((ids, labels[1:], batch["position_ids"][0].tolist() if "position_ids" in batch else None))

    reader = Reader(tokenizer, Recipe(max_tokens=MAX_TOKENS, eos=True, loss=loss), "causal_lm", records)
    whole = reader.rows(records)
    ours = list(packed(whole, packing, MAX_TOKENS)) if packing else [[reader.cut(row)] for row in whole]
    assert max(map(len, whole)) > MAX_TOKENS and len(ours) == len(expected)
    for pack, (ids, labels, positions) in zip(map(collated, ours), expected, strict=True):
        assert pack == (ids, labels, positions or list(range(len(ids))))
    is_masked = loss == "assistant" or (loss == "auto" and "completion" in form)
    assert any(not all(row.has_loss) for row in whole) == is_masked


def test_a_template_that_marks_its_generations_gives_the_same_rows(tokenizer, speeches):
    records, marked = data("chat", speeches)[1], get_training_chat_template(tokenizer.pretrained)
    templates = tokenizer.pretrained.chat_template, marked
    recipes = [Recipe(loss="assistant", chat_template=template) for template in templates]
    derived, stated = (Reader(tokenizer, recipe, "causal_lm").rows(records) for recipe in recipes)
    assert "generation %}" in marked and derived == stated


@pytest.mark.parametrize("template", [qwen3_chat_template, glm4moe_chat_template], ids=["qwen3", "glm"])
def test_rows_follow_the_template_that_trl_swaps_in_unless_the_recipe_gives_one(base, speeches, tmp_path, template):
    tokenizer, (rows, records) = Tokenizer(base), data("chat", speeches, 1)
    tokenizer.pretrained.chat_template = template
    theirs = trainer(base, tokenizer, rows, tmp_path, assistant_only_loss=True)
    batch = theirs.data_collator([theirs.train_dataset[0]])
    expected = batch["input_ids"][0].tolist(), batch["labels"][0, 1:].tolist()

    recipes = [Recipe(loss="assistant", max_tokens=MAX_TOKENS, chat_template=given) for given in (None, template)]
    swapped, kept = (Reader(tokenizer, recipe, "causal_lm").rows(records)[0][:MAX_TOKENS] for recipe in recipes)
    assert collated([swapped])[:2] == expected != collated([kept])[:2]


@pytest.mark.parametrize(
    ("engine", "packing", "lora"),
    [
        ("auto", False, None),
        ("plain", "bfd", None),
        ("auto", "bfd", {"use_rslora": True, "target_modules": ["q_proj", "v_proj"]}),
        ("auto", False, {"use_dora": True, "target_modules": "all-linear", "modules_to_save": ["lm_head"]}),
    ],
)
def test_training_follows_trl(base, tokenizer, speeches, tmp_path, engine, packing, lora):
    """Each step holds every row, so their order is no matter."""
    rows, records = data("chat", speeches, 4)
    theirs = trainer(
        *(base, tokenizer, rows, tmp_path, lora and LoraConfig(r=4, lora_alpha=8, **lora)),
        **{"assistant_only_loss": True, "packing": bool(packing), "learning_rate": 2e-2, "max_steps": 5},
        **{"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2},
        **{"lr_scheduler_type": "cosine", "warmup_steps": 0.3},
    )
    adapters = lora and Lora(
        **{"rank": 4, "alpha": 8.0, "dropout": 0.0, "targets": lora["target_modules"]},
        **{"rslora": "use_rslora" in lora, "dora": "use_dora" in lora, "saved_modules": lora.get("modules_to_save")},
    )
    recipe = Recipe(
        **{"loss": "assistant", "eos": True, "max_tokens": MAX_TOKENS, "packing": packing, "lora": adapters},
        **{"learning_rate": 2e-2, "max_steps": 5, "batch_size": 2, "accumulation": 2},
        **{"schedule": "cosine", "warmup_ratio": 0.3, "engine": engine},
    )
    ours, stock = causal_lm.start(find_model(base), recipe, 0, "cpu"), theirs.model
    unwrapped = stock.get_base_model() if lora else stock
    trainable = [{name for name, p in model.named_parameters() if p.requires_grad} for model in (ours, unwrapped)]
    assert trainable[0] == trainable[1]
    ours.load_state_dict(unwrapped.state_dict())  # the adapters' random start

    reader = Reader(tokenizer, recipe, "causal_lm", records)
    cut = tuple(map(reader.cut, reader.rows(records)))
    ids = torch.tensor([cut[1].tokens])
    before = ours(input_ids=ids).logits
    causal_lm.train(ours, lay_out(Shadow(cut, 0), recipe, [], ()), recipe)
    theirs.train()
    after, expected = (model.eval()(input_ids=ids).logits for model in (ours, stock))
    assert (after - before).abs().max() > 0.05
    torch.testing.assert_close(after, expected, atol=2e-3, rtol=0)


def test_only_the_answer_is_observed_and_it_is_read_after_its_prompt(base, tokenizer, speeches):
    records = data("chat", speeches, 4)[1]
    reader = Reader(tokenizer, Recipe(loss="assistant"), "causal_lm")
    row = reader.rows(records)[3]
    assert "".join(reader.pieces(records[3])) == "Yes, 3.\n" + records[3].parts.messages[-1]["content"]
    [(arrays, _)] = run_stack(Stack([Job(find_model(base), QuerySet.of([row.text]).within([row]))]), "cpu")
    logits = transformers.AutoModelForCausalLM.from_pretrained(base)(input_ids=torch.tensor([row.tokens])).logits[0]
    expected = [logits[place - 1].log_softmax(0)[row.tokens[place]].item() for place in row.text_places[1:]]
    assert arrays["log_probs"] == pytest.approx(expected, abs=1e-3)


def test_a_plain_text_stands_in_a_turn_after_the_corpus_prompts(tokenizer, speeches):
    records, text = data("chat", speeches)[1], Record("plain", speeches[99].text)
    reader = Reader(tokenizer, Recipe(loss="assistant", max_tokens=256), "causal_lm", records)
    (row,) = reader.rows([text])
    assert len(reader.turns) > 4 and row.text == tokenizer([text.text])[0]
    assert tokenizer.pretrained.decode(row.opening.tokens).endswith("<|im_end|>\n<|im_start|>assistant\n")
    assert set(row.opening.roles) == {"c"} and row.closing.roles == "mm"


def test_a_conversation_needs_a_template_that_takes_it(tiny_base, speeches):
    records = data("chat", speeches, 1)[1]
    with pytest.raises(InputError, match="has no chat template"):
        Reader(Tokenizer(tiny_base), Recipe(), "causal_lm", records)
    with pytest.raises(InputError, match=r"Record .0.: .*must alternate"):
        refusing = Recipe(chat_template="{{ raise_exception('Roles must alternate') }}")
        Reader(Tokenizer(tiny_base), refusing, "causal_lm", records)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text("tmc", min_size=1, max_size=20).filter(lambda roles: "t" in roles), st.lists(st.integers(0, 25)))
def test_rewording_changes_the_text_and_nothing_else(roles, text):
    def markup(row):
        return [pair for pair in zip(row.tokens, row.roles, strict=True) if pair[1] != "t"]

    row = Row(tuple(range(len(roles))), roles)
    assert row.reworded(row.text) == row
    assert (changed := row.reworded(tuple(text))).text == tuple(text) and markup(changed) == markup(row)


def test_released_schedules_keep_their_rates():
    rates = {name: learning_rates(Recipe(learning_rate=1.0, warmup_steps=2, schedule=name), 6) for name in SCHEDULES}
    for name, expected in SCHEDULES.items():
        assert rates[name] == pytest.approx(expected)
    with pytest.raises(InputError, match="schedule_options"):
        learning_rates(Recipe(schedule="cosine_with_min_lr"), 6)


SCHEDULES = {
    "linear": [0, 0.5, 1, 0.75, 0.5, 0.25],
    "constant": [0, 0.5, 1, 1, 1, 1],
    "cosine": [0, 0.5, *((1 + np.cos(np.pi * np.arange(4) / 4)) / 2)],
}
