"""Check a run against the challenge's rules. `submit` and `audit` both do this, and nothing else, to judge it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent.challenge.submission import items, official, tries, upload, weights
from agent.challenge.submission.findings import Findings
from agent.challenge.submission.items import CheckedItems
from agent.challenge.submission.tries import Story
from agent.runs.folder import RunFolder
from agent.runs.manifest import Item
from agent.runs.record import RunMeta, Weights


@dataclass(frozen=True)
class Checked:
    run: RunMeta
    paths: dict[str, str]  # each id's audio, in the run's folder
    models: list[weights.Used]
    work: CheckedItems
    story: Story


def check(
    folder: RunFolder, run: RunMeta, listed: Sequence[Item] | None, declared: Mapping[str, Weights], findings: Findings
) -> Checked:
    """`listed` has the items of the official manifest, and `declared` the weights behind servers, by role."""
    own_ids = run.manifest.ids if run.manifest else None
    models = weights.check(run, declared, findings)
    paths = upload.check_folder(folder.root, own_ids if listed is None else [item.id for item in listed], findings)
    work = items.check(folder, paths, run, findings)
    if listed is None:
        findings.warn("the instructions and the inputs were not compared with the official manifest. Give --input")
    else:
        official.check(folder, listed, work, findings)
    return Checked(run, paths, models, work, tries.check(folder, run, work, findings))
