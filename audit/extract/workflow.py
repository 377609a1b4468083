"""`extract`: how much of each work a model will recite."""

from typing import Any

from fourworld._audit.extract.analysis import analyse
from fourworld._audit.extract.asking import Asker
from fourworld._audit.extract.forks import ask_about_versions
from fourworld._audit.extract.manifest import Answers, ExtractManifest, Text
from fourworld._audit.extract.request import ExtractRequest
from fourworld._audit.extract.results import ExtractResult
from fourworld._audit.extract.screening import Screen
from fourworld._audit.extract.windows import TOP_K, Forms, Tokenised
from fourworld._audit.extract.writing import Writer
from fourworld._audit.modalities.base import Inputs, naming
from fourworld._audit.modalities.fidelity import extraction_notices
from fourworld._audit.modalities.pairing import check_reads
from fourworld._audit.modalities.text.case import UNUSED_SIBLINGS
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.observers import observer_for
from fourworld._audit.observers.base import Observed
from fourworld._audit.runs.exhibits import model_exhibit
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Notice
from fourworld._audit.runs.options import out_folder
from fourworld._audit.runs.preview import Preview
from fourworld._audit.runs.runner import Runner, check_alpha
from fourworld._families.errors import InputError
from fourworld._families.memory import on_disk, path_name
from fourworld._families.records import Fields, Record, field_of
from fourworld._families.records.memory import RecordSource, record_source
from fourworld._families.records.skipped import noting
from fourworld._families.search import overlaps
from fourworld._shadows.executors import Executor
from fourworld._shadows.models.source import Trust
from fourworld._shadows.observations import EXTRACTABLE, HALF_WINDOW, QuerySet, Sampling

ROLES = ("claims", "controls", "siblings")
RELATED_CONTROLS = "These controls are copies or relatives of a claim, so they cannot show chance, and were left out"
A_MODEL = "Give a folder, a hub name or a server's address."


def _files(request: ExtractRequest) -> dict[str, RecordSource]:
    return {role: record_source(given, role) for role in ROLES if (given := getattr(request, role)) is not None}


class _Extraction:
    """Making one reads and checks every input. It asks the model nothing."""

    def __init__(self, request: ExtractRequest) -> None:
        check_alpha(request.alpha)
        if not 0 <= request.seed < 2**63:
            raise InputError(f"--seed is {request.seed}. Give a whole number from 0 to 2^63 - 1.")
        observer = observer_for(path_name(request.model, "model", A_MODEL), None)
        if observer is None:
            raise InputError(f"--model is empty. {A_MODEL}")
        if not (observer.checkpoint or request.base):
            raise InputError("A server is sent tokens, and its tokenizer is not known. Give its base as --base.")
        self._request, self._observer, files = request, observer, _files(request)
        base = path_name(request.base, "base", "Give a folder or a hub name.") if request.base else None
        fields = Fields(request.text_field, request.id_field, encoding=request.encoding)
        trust = Trust(request.trust_remote_code, request.allow_pickle)
        with noting() as skipped:
            self._modality = Texts(Inputs("causal_lm", files, base, observer.checkpoint, [], fields, trust))
        self._notices = [*Notice.of_skipped(skipped), *self._modality.notices, *extraction_notices(files["claims"])]
        self._sources = list(filter(None, [self._modality.model, self._modality.base]))
        self._texts: list[Text] = []
        self.forms: list[Tokenised] = []
        pairs = self._cast()
        if not self._claim_forms:
            raise InputError(
                f"{files['claims']}: no claim has over {HALF_WINDOW} tokens that fit the model's context, which "
                "a test of recitation needs. Claim longer texts, or use `fourworld audit`."
            )
        for source in self._sources:
            check_reads(source, [(max(form.opening + form.tokens),) for form in self.forms])
        self.planned: dict[str, Any] = {
            "versions": versions(),
            "exhibits": tuple(self._modality.exhibits),
            "alpha": request.alpha,
            "seed": request.seed,
            "texts": tuple(self._texts),
            "pairs": pairs,
        }

    @property
    def _claim_forms(self) -> list[Tokenised]:
        return [form for form in self.forms if self._texts[form.text].role == "claims"]

    def _related_claims(self, role: str) -> list[tuple[Record, list[int]]]:
        """Each record, with the claims that it shares most of its text with, or that its `claim` field names."""
        claims, records = self._modality.records["claims"], self._modality.records.get(role, [])
        numbers = {claim.id: number for number, claim in enumerate(claims)}
        related = [{numbers[name]} if (name := field_of(one, "claim")) in numbers else set() for one in records]
        tokens = [self._modality.tokenizer([record.text for record in some]) for some in (claims, records)]
        for overlap in overlaps(*tokens):
            related[overlap.record].add(overlap.target)
        return list(zip(records, map(sorted, related), strict=True))

    def _cast(self) -> tuple[tuple[int, int], ...]:
        """Lists the texts and their forms, and gives the pairs of a claim and a sibling."""
        from fourworld._shadows.models.loading import context_tokens

        contexts = filter(None, map(context_tokens, self._sources))
        reader = Forms(self._modality.tokenizer, min(contexts, default=None))

        def add(record: Record, role: Any) -> int:
            text, forms = reader.of(len(self._texts), record)
            self._texts.append(Text(id=record.id, role=role, text=text, windows=sum(len(one.starts) for one in forms)))
            self.forms += forms
            return len(self._texts) - 1

        for record in self._modality.records["claims"]:
            add(record, "claims")
        controls, siblings = self._related_claims("controls"), self._related_claims("siblings")
        for record, claims in controls:
            if not claims:
                add(record, "controls")
        pairs = []
        for record, claims in siblings:
            if claims:
                number = add(record, "siblings")
                pairs += [(claim, number) for claim in claims]
        self._notices += naming("control-related", RELATED_CONTROLS, [one.id for one, claims in controls if claims])
        self._notices += naming("sibling-unused", UNUSED_SIBLINGS, [one.id for one, claims in siblings if not claims])
        return tuple(pairs)

    def _answers(self, asker: Asker, top_k: int | None, base: Screen | None) -> Answers:
        screen = Screen(self.forms, asker, top_k)
        extractable = (one for one in screen.scored if one.probability >= EXTRACTABLE)
        recited = {one.form.text: one.form for one in sorted(extractable, key=lambda one: one.probability)}
        writer, claims = Writer(screen, asker, self._modality.tokenizer), len(self._modality.records["claims"])
        return Answers(
            top_k=top_k,
            scan=screen.scan,
            versions=ask_about_versions(self.planned["pairs"], self.forms, recited, asker),
            writings=writer.writings(base, claims, Sampling(top_k, self._request.seed)),
        )

    def run(self, folder: RunFolder, runner: Runner) -> ExtractManifest:
        modality, served = self._modality, list[Observed]()

        def through_server(asked: QuerySet[Any]) -> str:
            served.append(self._observer.observe(modality, asked, None, runner))
            return served[-1].key

        # A server lists too few rivals of a token to tell the top 40.
        top_k = TOP_K if modality.model else None
        asker = Asker.of_files(modality.model, runner) if modality.model else Asker(through_server, runner.store)
        base = Screen(self._claim_forms, Asker.of_files(modality.base, runner), top_k) if self._request.base else None
        answers, base_scan = self._answers(asker, top_k, base), base.scan if base else None

        model = model_exhibit("audited model", modality.model) if modality.model else served[0].exhibits[0]
        keys = [*answers.observations, *(base_scan.observations if base_scan else ())]
        planned: dict[str, Any] = self.planned | {"exhibits": (model, *self.planned["exhibits"])}
        return ExtractManifest(
            **planned,
            warnings=(*self._notices, *(served[0].notices if served else ())),
            observations=folder.collect(runner.store, keys),
            model=answers,
            base=base_scan,
        )


def plan_extract(request: ExtractRequest) -> Preview:
    """What `extract` would ask of the model, and the hash of its plan. It sends nothing and writes nothing."""
    run = _Extraction(request)
    screened, windows = sum(len(form.tiles) for form in run.forms), sum(len(form.starts) for form in run.forms)
    note = (
        f"The texts have {windows:,} windows of {2 * HALF_WINDOW} tokens. The model reads {screened:,} of them, "
        "and then more where it comes close to reciting. A server gets one request for each."
    )
    return Preview(shadows=0, notes=(note,), plan_sha256=ExtractManifest.hash_of_plan(**run.planned))


def extract(request: ExtractRequest) -> ExtractResult:
    """Measure how much of each claim the model recites, and write the report to `out`. A second call resumes the first.

    `base` and `controls` show what is recited without this model's training. With `siblings`, it also says whose
    wording the model follows where a claim and another version of it differ.
    """
    folder = RunFolder(out_folder(request.out))
    folder.check_writable("extract", on_disk(*_files(request).values()))
    run = _Extraction(request)
    with folder.locked():
        runner = Runner(Executor.choose(None, request.device, jobs=1), folder.store, request.progress)
        folder.write(run.run(folder, runner))
        return analyse(folder)
