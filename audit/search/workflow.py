"""`search`: one pass over a disclosed training set."""

import unicodedata
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from fourworld._audit.modalities.base import MAX_CLAIMS
from fourworld._audit.runs.exhibits import TRAINING_SET, records_exhibit, with_files
from fourworld._audit.runs.folder import RunFolder, versions
from fourworld._audit.runs.frozen import Exhibit
from fourworld._audit.search.analysis import result_of
from fourworld._audit.search.manifest import SearchManifest, StoredClaim
from fourworld._audit.search.notices import wrong_count
from fourworld._audit.search.request import SearchRequest
from fourworld._audit.search.results import SearchResult
from fourworld._audit.search.workers import scan
from fourworld._families.coverage.scanning import Scanner
from fourworld._families.coverage.tally import Tally
from fourworld._families.coverage.training_set import TrainingSet, searched_files
from fourworld._families.coverage.wholeness import Damage, damaged_files, file_sizes, signs_of_cutting
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._families.memory import InMemory, on_disk
from fourworld._families.records import Fields, Record, read_records, records_sha256
from fourworld._families.records.limits import check_claim_lengths
from fourworld._families.records.memory import RecordSource, located, record_source
from fourworld._families.records.skipped import Tally as Skipped
from fourworld._families.records.skipped import noting
from fourworld._shadows.design import digest

MAX_CLAIMED_CHARACTERS = 20_000_000  # of all claims together, whose index each worker holds
MODEL_LIBRARIES = ("torch", "torchvision", "transformers", "tokenizers")


def search(request: SearchRequest) -> SearchResult:
    """Find the records of `corpus` that hold a copy, a relative or an excerpt of each claim, and write the report."""
    _check_counts(request)
    claims_source, corpus_source = record_source(request.claims, "claims"), record_source(request.corpus, "corpus")
    folder = RunFolder(Path(request.out))
    folder.check_writable("search", on_disk(claims_source, corpus_source))
    fields = Fields(request.text_field, request.id_field, encoding=request.encoding)
    text_field, id_field = request.corpus_text_field or request.text_field, request.corpus_id_field or request.id_field
    corpus_fields = Fields(text_field, id_field, encoding=request.encoding)

    with noting() as skipped:
        claimed = _read_claims(claims_source, fields)
    damaged = _check_before_reading(corpus_source, request.allow_partial)
    with folder.locked(), noting() as skipped_in_corpus:
        hashed = with_files(Exhibit(role=TRAINING_SET, name=str(corpus_source), sha256=""), corpus_source)
        training_set = TrainingSet(corpus_source, corpus_fields)
        scanner = Scanner([claim.text for claim in claimed], request.stock_records)
        tally = Tally(scanner, request.max_matches, request.max_quoted)
        for piece, scanned in scan(training_set.pieces(), scanner, request.jobs, request.ray):
            tally.add(piece, scanned)
            if request.progress:
                request.progress(training_set.records)

        if isinstance(corpus_source, str):
            _check_unchanged(hashed, Path(corpus_source))
        if not request.allow_partial:
            _refuse_partial(wrong_count(str(corpus_source), training_set.records, request.expect_records))

        claims_exhibit = records_exhibit("claims", claims_source, records_sha256(claimed), len(claimed))
        manifest = SearchManifest(
            versions=_versions(),
            exhibits=(claims_exhibit, _with_records(hashed, training_set.records)),
            warnings=(),
            observations={},
            stock_records=request.stock_records,
            max_matches=request.max_matches,
            max_quoted=request.max_quoted,
            expected_records=request.expect_records,
            reads_whole_records=True,
            asides=training_set.asides,
            damaged_files=damaged,
            unread_fields={kind: tuple(sorted(fields)) for kind, fields in training_set.unread_fields.items()},
            skipped={
                "claims": _clauses(skipped, claims_source),
                TRAINING_SET: _clauses(skipped_in_corpus, corpus_source),
            },
            claims=tuple(
                StoredClaim(id=claim.id, text=claim.text, coverage=tally.coverage(number))
                for number, claim in enumerate(claimed)
            ),
        )
        folder.write(manifest)
        return result_of(manifest.without_paths(), file_sha256(folder.manifest_path))


def _check_counts(request: SearchRequest) -> None:
    for name in ("stock_records", "max_matches", "max_quoted", "expect_records", "jobs"):
        count = getattr(request, name)
        if count is not None and (not isinstance(count, int) or count < 1):
            raise InputError(f"--{name.replace('_', '-')} is {count!r}. Give a whole number, 1 or more.")


def _read_claims(source: RecordSource, fields: Fields) -> list[Record]:
    claims = read_records(source, fields, MAX_CLAIMS)
    check_claim_lengths(claims, source)
    if sum(len(claim.text) for claim in claims) > MAX_CLAIMED_CHARACTERS:
        raise InputError(
            f"{source}: has more than the limit of {MAX_CLAIMED_CHARACTERS:,} characters. Split it, and search for "
            "each part."
        )
    return claims


def _check_before_reading(source: RecordSource, allow_partial: bool) -> dict[str, Damage]:
    """Refuses what it can before minutes of hashing. Gives the files that look cut short."""
    if isinstance(source, InMemory):
        return {}
    corpus = Path(source)
    if corpus.exists() and not (corpus.is_file() or corpus.is_dir()):
        raise InputError(f"{corpus}: is a pipe or a device, which cannot be an exhibit. Save it as a file.")
    searched_files(corpus, Skipped(corpus))
    damaged = damaged_files(corpus)
    if not allow_partial:
        _refuse_partial(signs_of_cutting(file_sizes(corpus), damaged))
    return damaged


def _refuse_partial(signs: Iterable[str]) -> None:
    """Without its end, a set would give "not found" for claims that it holds."""
    for sign in signs:
        raise InputError(
            f"{sign}, so the training set may not be whole. Copy it again, or give --allow-partial to search what is "
            "there and have the report say so."
        )


def _clauses(sentences: list[str], source: RecordSource) -> tuple[str, ...]:
    """They are part of the plan, whose hash does not depend on where the files lie."""
    opening = f"In {located(source)}, ".encode(errors="backslashreplace").decode()
    return tuple(sentence.removeprefix(opening) for sentence in sentences)


def _check_unchanged(training_set: Exhibit, corpus: Path) -> None:
    """A set that is still being copied grows between its hash and its search."""
    for file in training_set.files:
        path = corpus / file.name
        if path.is_file() and path.stat().st_size != file.size:
            raise InputError(f"{path}: changed while it was searched. Wait until it is whole, and search again.")


def _with_records(training_set: Exhibit, records: int) -> Exhibit:
    """A folder's fingerprint is that of its files' hashes."""
    fingerprint = training_set.sha256 or digest([(file.name, file.sha256) for file in training_set.files])
    return training_set.model_copy(update={"records": records, "sha256": fingerprint})


def _versions() -> dict[str, str]:
    """No model library takes part in a search, and Unicode's tables decide what a word is."""
    used = {name: value for name, value in versions().items() if name not in MODEL_LIBRARIES}
    return used | {"regex": version("regex"), "unicode": unicodedata.unidata_version}
