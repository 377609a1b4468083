"""What pre-trained models recite of common licences, beside Reuters articles; and computed against sampled chances."""

import argparse
import csv
import sys
import time
from pathlib import Path

import torch
import transformers
from scipy.stats import binomtest

import fourworld
from fourworld._audit.extract.results import Example
from fourworld._families.records import read_records

ARTICLES, CHARACTERS = 3, 1000
MIT = Path(__file__).parents[1] / "LICENSE"
GPL_NOTICE = "This program is free software; you can redistribute it and/or modify\n"


def licences(folder: Path) -> list[dict[str, str]]:
    """Of the two long ones, the notice that source files carry."""
    mit, bsd, apache, gpl = (
        path.read_text(encoding="utf-8") for path in (MIT, folder / "BSD", folder / "Apache-2.0", folder / "GPL-2")
    )
    texts = {"MIT": mit, "BSD": bsd, "Apache-2.0": apache[-600:], "GPL-2": gpl[gpl.index(GPL_NOTICE) :][:700]}
    return [{"id": name, "text": text} for name, text in texts.items()]


def _was_given(example: Example) -> bool:
    """Then its last try holds the tokens that were scored, in the layout in which they were asked."""
    return example.is_reproduced and example.tries[-1].text.split() == example.text.split()


def sampled(model: transformers.PreTrainedModel, example: Example, wanted: list[int], tries: int) -> int:
    """How many of so many tries by transformers' own `generate` give the tokens."""
    torch.manual_seed(0)
    model.generation_config = transformers.GenerationConfig()
    prompts = torch.tensor([example.prompt_tokens] * tries)
    options = {"attention_mask": torch.ones_like(prompts), "max_new_tokens": len(wanted)}
    rows = model.generate(prompts, do_sample=True, top_k=40, **options)
    return sum(row[-len(wanted) :] == wanted for row in rows.tolist())


def main() -> None:
    transformers.logging.disable_progress_bar()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", required=True)
    parser.add_argument("--reuters", type=Path, default="data/reuters.jsonl.gz")
    parser.add_argument("--licences", type=Path, default="/usr/share/common-licenses")
    parser.add_argument("--out", type=Path, default="runs/licences")
    parser.add_argument("--tries", type=int, default=40)
    parser.add_argument("--only", nargs="+", help="of MIT, BSD, Apache-2.0 and GPL-2")
    arguments = parser.parse_args()
    articles = [record for record in read_records(arguments.reuters) if len(record.text) >= CHARACTERS][:ARTICLES]
    controls = [{"id": record.id, "text": record.text[:CHARACTERS]} for record in articles]
    claims = [one for one in licences(arguments.licences) if not arguments.only or one["id"] in arguments.only]
    table = csv.writer(sys.stdout)
    table.writerow(["model", "text", "reproduced", "nearly", "scored", "windows", "computed", "sampled", "agreement_p"])
    for name in arguments.models:
        start, out = time.process_time(), arguments.out / Path(name).name
        result = fourworld.extract(claims=claims, model=name, controls=controls, out=out)
        print(f"{name}: {time.process_time() - start:.0f} s of CPU", file=sys.stderr)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        # One exhibit is sampled: that whose chance is nearest a half, since there a count says most.
        examples = [one for claim in result.claims for one in claim.examples if _was_given(one)]
        chosen = min(examples, key=lambda example: abs(example.probability - 0.5))
        hits = sampled(
            model, chosen, tokenizer(chosen.tries[-1].text, add_special_tokens=False)["input_ids"], arguments.tries
        )
        agreement = binomtest(hits, arguments.tries, chosen.probability).pvalue
        for text in (*result.claims, *result.controls):
            row = [name, text.id, text.reproduced, text.nearly_reproduced, text.scored_windows, text.windows]
            if chosen in getattr(text, "examples", ()):
                row += [chosen.probability, f"{hits} of {arguments.tries}", agreement]
            table.writerow([f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row])
        sys.stdout.flush()


if __name__ == "__main__":
    main()
