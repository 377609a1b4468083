"""How the trainer turned records into rows of tokens: their length, packing, the loss and the chat template."""

import datetime
import re
from typing import Any

from fourworld._shadows.checkpoint.arguments import argument
from fourworld._shadows.checkpoint.blocks import add_blocks
from fourworld._shadows.checkpoint.draft import Draft, brief
from fourworld._shadows.checkpoint.files import ARGUMENTS_YAML, AXOLOTL, TOKENIZER, Checkpoint, positive
from fourworld._shadows.checkpoint.known import AXOLOTL_ROWS, LLAMA_FACTORY_ROWS, ROW_SETTINGS, TRL_ROWS
from fourworld._shadows.templating import CLOCK

TRL_MAX_LENGTH, AXOLOTL_MAX_LENGTH, LLAMA_FACTORY_MAX_LENGTH = 1024, 512, 2048  # their defaults
_FORMER_PACKINGS = {"ffd": "bfd", "bfd-requeue": "bfd_split"}


def _add_max_tokens(draft: Draft, checkpoint: Checkpoint, length: Any, source: str, *, stated: bool = True) -> None:
    context = checkpoint.context_tokens()
    if length is None:
        source = f"{source} sets no limit, and a recipe needs one"
        draft.put("max_tokens", context or TRL_MAX_LENGTH, source, stated=False)
    elif context and positive(length) and length > context:
        draft.put("max_tokens", context, f"the most that the model reads; {source} is {length}", stated=stated)
    else:
        draft.put("max_tokens", length, source, stated=stated)


def _add_trl_loss(draft: Draft, arguments: dict[str, Any], file: str) -> None:
    completion_only = arguments.get("completion_only_loss")
    if arguments.get("assistant_only_loss"):
        draft.put("loss", "assistant", f"{file}: assistant_only_loss")
    elif "completion_only_loss" not in arguments:
        draft.put("loss", "all", "this older TRL masks prompts only if it is given a collator that does", stated=False)
    elif completion_only is None:
        draft.put("loss", "auto", f"{file}: completion_only_loss is not set, so it follows the kind of row")
    else:
        draft.put("loss", "completion" if completion_only else "all", f"{file}: completion_only_loss")


def _add_trl(draft: Draft, checkpoint: Checkpoint) -> None:
    arguments, file = checkpoint.arguments, checkpoint.arguments_file
    # max_seq_length is the older name. While TRL had both, it overrode the newer.
    name = "max_seq_length" if arguments.get("max_seq_length") or "max_length" not in arguments else "max_length"
    if name == "max_seq_length" and arguments.get(name) is None:
        _add_max_tokens(draft, checkpoint, TRL_MAX_LENGTH, "TRL's default", stated=False)
    else:
        _add_max_tokens(draft, checkpoint, arguments[name], f"{file}: {name}")

    if not arguments.get("packing"):
        draft.put("packing", False, f"{file}: packing")
    elif isinstance(strategy := arguments.get("packing_strategy"), str):
        draft.put("packing", _FORMER_PACKINGS.get(strategy, strategy), f"{file}: packing_strategy")
    else:
        draft.put("packing", "wrapped", f"{file}: packing, of which this older TRL has one kind")
    if draft.get("packing") in ("bfd_split", "wrapped"):
        draft.put("long_records", "split", "this kind of packing carries a long row over")
    else:
        draft.put("long_records", "cut", "TRL cuts a long row")

    _add_trl_loss(draft, arguments, file)
    if "max_length" in arguments:
        draft.put("eos", True, "TRL ends every row that is no conversation with the end-of-text token")
    else:
        source = "before 0.16, TRL added the end-of-text token only between packed rows, if at all"
        draft.put("eos", bool(arguments.get("packing")), source, stated=False)


def _add_axolotl(draft: Draft, checkpoint: Checkpoint) -> None:
    settings = checkpoint.card.axolotl
    if "sequence_len" in settings:
        _add_max_tokens(draft, checkpoint, settings["sequence_len"], f"{AXOLOTL}: sequence_len")
    else:
        _add_max_tokens(draft, checkpoint, AXOLOTL_MAX_LENGTH, "axolotl's default", stated=False)
    draft.put("packing", "bfd" if settings.get("sample_packing") else False, f"{AXOLOTL}: sample_packing")

    datasets = settings.get("datasets") if isinstance(settings.get("datasets"), list) else []
    kinds = [dataset.get("type") for dataset in datasets or [] if isinstance(dataset, dict)]
    if kinds and all(kind == "completion" for kind in kinds):
        draft.put("long_records", "split", "axolotl splits a long plain text")
    elif settings.get("excess_length_strategy") == "truncate":
        draft.put("long_records", "cut", f"{AXOLOTL}: excess_length_strategy")
    else:
        draft.put("long_records", "drop", "axolotl drops a long row")

    if settings.get("train_on_inputs"):
        draft.put("loss", "all", f"{AXOLOTL}: train_on_inputs")
    elif any(kind in ("chat_template", "sharegpt") for kind in kinds):
        draft.put("loss", "assistant", f"{AXOLOTL}: conversations, without train_on_inputs")
    else:
        draft.put("loss", "auto", f"{AXOLOTL}: prompts carry no loss without train_on_inputs")
    draft.put("eos", True, "axolotl ends every row with the end-of-text token")
    if wrapped := [kind for kind in kinds if kind not in ("completion", "chat_template", None)]:
        sentence = f"axolotl put the records into its format {brief(wrapped[0])}. Give your prompts in that wording."
        draft.depart("datasets.type", sentence)


def _add_llama_factory_pretraining(draft: Draft, settings: dict[str, Any]) -> None:
    source = f"{ARGUMENTS_YAML}: stage is pt"
    is_packed = settings.get("packing") is not False  # in this stage it is on by default
    draft.put("packing", "wrapped" if is_packed else False, f"{ARGUMENTS_YAML}: packing")
    draft.put("long_records", "split" if is_packed else "cut", "only packing carries a long row over")
    draft.put("rows", "text", source)
    draft.put("loss", "all", source)
    draft.put("eos", True, source)


def _add_llama_factory_conversations(draft: Draft, settings: dict[str, Any]) -> None:
    is_packed = settings.get("packing") or settings.get("neat_packing")
    draft.put("packing", "bfd" if is_packed else False, f"{ARGUMENTS_YAML}: packing")
    draft.put("long_records", "cut", "LLaMA-Factory cuts a long row, though it may shorten its prompt too")
    draft.put("rows", "chat", "LLaMA-Factory makes a conversation of every record")
    draft.put("loss", "all" if settings.get("train_on_prompt") else "assistant", f"{ARGUMENTS_YAML}: train_on_prompt")
    if is_packed and not settings.get("neat_packing"):
        draft.depart("neat_packing", f"neat_packing is off ({ARGUMENTS_YAML}): the rows of a pack saw one another.")
    if template := settings.get("template"):
        draft.depart(
            "template",
            f"template = {brief(template)} ({ARGUMENTS_YAML}): LLaMA-Factory worded the rows by its own template of "
            "that name. The shadows use the recipe's chat_template, or else the tokenizer's, which may differ.",
        )


def _add_llama_factory(draft: Draft, checkpoint: Checkpoint) -> None:
    settings = checkpoint.llama_factory
    if "cutoff_len" in settings:
        _add_max_tokens(draft, checkpoint, settings["cutoff_len"], f"{ARGUMENTS_YAML}: cutoff_len")
    else:
        _add_max_tokens(draft, checkpoint, LLAMA_FACTORY_MAX_LENGTH, "LLaMA-Factory's default", stated=False)
    if settings.get("stage") == "pt":
        _add_llama_factory_pretraining(draft, settings)
    else:
        _add_llama_factory_conversations(draft, settings)


def _add_date(draft: Draft, checkpoint: Checkpoint) -> None:
    """Only the name of a TensorBoard log says when a run began."""
    logs = checkpoint.folder.glob("runs/*/events.out.tfevents.*")
    starts = [int(match[1]) for log in logs if (match := re.search(r"tfevents\.([0-9]{10})\.", log.name))]
    if starts:
        day = datetime.datetime.fromtimestamp(min(starts), datetime.UTC).date()
        draft.put("date", day.isoformat(), "the day, in UTC, of the first TensorBoard log in runs/", stated=False)
    else:
        draft.unknown.append("date: the chat template prints the day of the training, and no file gives it.")


def _add_chat_template(draft: Draft, checkpoint: Checkpoint) -> None:
    is_of_trl = not (checkpoint.card.axolotl or checkpoint.llama_factory)
    if isinstance(checkpoint.chat_template, str) and draft.get("loss") == "assistant" and not is_of_trl:
        draft.put("chat_template", checkpoint.chat_template, "the tokenizer's files; only TRL trains with another")
    elif checkpoint.chat_template:
        draft.remarks.append("The tokenizer saved with the checkpoint has a chat template, which the audit reads.")
    elif template := checkpoint.card.axolotl.get("chat_template_jinja"):
        draft.put("chat_template", template, f"{AXOLOTL}: chat_template_jinja")
    else:
        draft.unknown.append("chat_template, if the rows were conversations: the checkpoint holds none.")
    if CLOCK in str(checkpoint.chat_template or draft.get("chat_template")):
        _add_date(draft, checkpoint)


def _add_unknown_trainer(draft: Draft, checkpoint: Checkpoint) -> None:
    context = checkpoint.context_tokens()
    if context and context < draft.recipe().max_tokens:
        draft.put("max_tokens", context, "the most that the model reads", stated=False)
    if length := checkpoint.tokenized_length():
        _add_max_tokens(draft, checkpoint, length, f"{TOKENIZER}: the length that it last cut texts to", stated=False)
    if checkpoint.is_classifier:  # each of its records is one row
        return
    add_blocks(draft, checkpoint, cut_to=length)
    keys = "loss and eos" if draft.get("packing") else "long_records, packing, loss and eos"
    draft.unknown.append(f"{keys}: no file says how records became rows of tokens. Their defaults apply.")


def add_rows(draft: Draft, checkpoint: Checkpoint) -> None:
    if checkpoint.card.axolotl:
        add_trainers_rows, honoured = _add_axolotl, AXOLOTL_ROWS
    elif checkpoint.llama_factory:
        add_trainers_rows, honoured = _add_llama_factory, LLAMA_FACTORY_ROWS
    elif "dataset_text_field" in checkpoint.arguments:  # every version of SFTConfig has it
        add_trainers_rows, honoured = _add_trl, TRL_ROWS
    else:
        add_trainers_rows, honoured = _add_unknown_trainer, set()
    add_trainers_rows(draft, checkpoint)
    for name in sorted(ROW_SETTINGS - honoured):
        value, source = argument(checkpoint, name)
        if value:
            draft.depart(name, f"{name} = {brief(value)} ({source}): what this trainer means by it is not known.")
    if not checkpoint.is_classifier:
        _add_chat_template(draft, checkpoint)
