"""A result with the conditions of its measurement, and the file from which a run resumes."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness.workload import Measurement, Result, Target


@dataclasses.dataclass(frozen=True)
class Record:
    result: Result
    device: str
    hardware: str
    versions: list[str]
    date: str
    jobs: int  # This many processes were preparing workloads.


def append(path: Path, record: Record) -> None:
    """Add a record to the file, as one line of JSON."""
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(dataclasses.asdict(record)), file=file)


def read(path: Path, device: str) -> dict[str, Record]:
    """Return the device's records in which shoal has a time, by the names of their workloads."""
    records = map(_parse, path.read_text(encoding="utf-8").splitlines())
    return {r.result.name: r for r in records if r.device == device and not r.result.failures}


def _parse(line: str) -> Record:
    fields = json.loads(line)
    result = fields.pop("result")
    result["target"] = Target(*result["target"])
    result["peers"] = {name: Measurement(*peer) for name, peer in result["peers"].items()}
    for name in ("shoal", "shoal_in_jax"):
        result[name] = result[name] and Measurement(*result[name])
    return Record(Result(**result), **fields)


def conditions(records: Sequence[Record]) -> dict[str, str]:
    """Describe how the records were measured. A resumed run may span machines and days."""
    facts = {
        "Hardware": ". Also ".join(dict.fromkeys(record.hardware for record in records)),
        "Versions": ", ".join(dict.fromkeys(each for r in records for each in r.versions)),
        "Date": ", ".join(sorted({record.date for record in records})),
    }
    if (jobs := max(record.jobs for record in records)) > 1:
        facts["Jobs"] = f"up to {jobs} workloads were prepared at once, and each was timed alone"
    return facts
