"""The model's owner answers an auditor's queries, and keeps the model."""

import json
import shutil
from pathlib import Path

from fourworld._audit.modalities.base import QueryFile
from fourworld._audit.modalities.pairing import vocabulary_of
from fourworld._audit.modalities.text.texts import TextQueries
from fourworld._audit.observers.served import Served
from fourworld._audit.observers.supplied import write_answers
from fourworld._audit.runs.migrations.format_2.audit import upgraded_queries
from fourworld._audit.runs.outputs import check_output_file
from fourworld._audit.runs.runner import Runner
from fourworld._audit.tasks import task_named
from fourworld._families.errors import InputError
from fourworld._families.files import compression_of, read_text
from fourworld._shadows.executors import Executor, Progress
from fourworld._shadows.jobs import Stack, run_stack
from fourworld._shadows.models.source import Trust
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.parts import streams
from fourworld._shadows.store import Store


def read_query_file(path: Path) -> QueryFile:
    try:
        content = upgraded_queries(json.loads(read_text(path)))
        task = task_named(str(content.get("task", "causal_lm")), str(path))
        return task.modality.QUERY_FILE.model_validate_json(json.dumps(content))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path}: is not a query file of format 1 or 2 ({' '.join(str(error).split())[:200]}). "
            "Give the queries.json that `fourworld audit --dry-run` wrote, or upgrade fourworld if it is newer."
        ) from error


def _observe_server(
    server: Served, query_file: QueryFile, base: str, trust: Trust, out: Path, progress: Progress | None
) -> None:
    server.check_task(query_file.task)
    assert isinstance(query_file, TextQueries)
    tokenizer = Tokenizer(base, trust.code)
    if vocabulary_of(tokenizer).sha256 != query_file.vocabulary.sha256:
        raise InputError(
            f"{base}: its tokenizer is not the one of the queries. Give that of {query_file.base} as --base."
        )
    asked = QuerySet(query_file.queries).within(query_file.contexts)
    replies = out.with_name(f".{out.name}.replies")  # from which a run that is cut short resumes
    arrays, model = server.answers(asked, tokenizer, replies, progress)
    write_answers(out, asked, arrays, model.sha256, served=True)
    shutil.rmtree(replies)


def observe(
    *,
    queries: str | Path,
    model: str | Path,
    out: str | Path,
    base: str | Path | None = None,
    outputs_only: bool = False,
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
) -> None:
    """Answer an auditor's query file. `out` holds values for each query, and no weights.

    `base` is the model that it was tuned from, where the queries or an adapter name one that is not at hand. Queries
    that ask for a reading of the weights need the auditor's very base, unless `outputs_only` declines them. If `model`
    is a server's address, only the base's tokenizer is read.
    """
    check_output_file(Path(out), [queries, model, base], "observe")
    query_file = read_query_file(Path(queries))
    beside_the_model = Path(model).parent / query_file.base  # the queries do not say where the auditor kept it
    if (beside_the_model / "config.json").is_file() and not Path(query_file.base).is_dir():
        query_file = query_file.model_copy(update={"base": str(beside_the_model)})
    if compression_of(Path(out)):
        raise InputError(f"{out}: cannot hold the answers. Choose a new --out, such as observations.safetensors.")
    trust = Trust(trust_remote_code, allow_pickle)
    if server := Served.accepting(str(model), None):
        return _observe_server(server, query_file, str(base or query_file.base), trust, Path(out), progress)
    if outputs_only:
        query_file = query_file.of_outputs_only()
    job = query_file.job(str(model), str(base) if base else None, trust)
    executor = Executor.choose(job.source, device, 1)
    parts = Path(out).with_name(f".{Path(out).name}.parts")  # from which a run that is cut short resumes
    if streams(job):
        [arrays] = Runner(executor, Store(parts), progress).run([job])
    else:
        [(arrays, _)] = run_stack(Stack([job]), executor.device)
    write_answers(Path(out), job.query_set, arrays, job.source.sha256)
    shutil.rmtree(parts, ignore_errors=True)
