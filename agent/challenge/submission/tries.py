"""Check that nobody chose among outputs: all items had the same settings, and none that finished was made again."""

from collections import defaultdict
from dataclasses import dataclass, field

from agent.challenge.submission.findings import Findings
from agent.challenge.submission.items import CheckedItems
from agent.runs import journal, provenance
from agent.runs.folder import RunFolder
from agent.runs.journal import Command, Try
from agent.runs.record import RunMeta
from tools.errors import InputError
from tools.storage import derive_seed

AFRESH = "Make the run again in a new --output-dir"


@dataclass
class Story:
    """This is how the run came about, as its history tells it."""

    commands: list[Command] = field(default_factory=list)
    retried: dict[str, int] = field(default_factory=dict)  # how many tries each item took, where that is over one
    hardware: list[str] = field(default_factory=list)


def check(folder: RunFolder, run: RunMeta, work: CheckedItems, findings: Findings) -> Story:
    for item_id, began in work.began.items():
        if began.seed != derive_seed(run.seed, began.id):
            findings.refuse(f"made with another seed than the run's. {AFRESH}", item_id)
    _check_software(work, findings)
    try:
        entries = journal.read(folder.root)
    except InputError as error:
        findings.refuse(str(error))
        return Story()
    if not entries and not any(result.made_with for result in work.results):
        findings.warn("an earlier release made this run and kept no history, so items may have been redone")
        return Story()
    story, tries, named = Story(), defaultdict[str, list[Try]](list), set[str]()
    for entry in entries:
        if isinstance(entry, Command):
            story.commands.append(entry)
            named |= {item_id for item_id in entry.named if tries[item_id]}
        else:
            tries[entry.id].append(entry)
    for item_id, exported in work.exported.items():
        _check_item(item_id, tries[item_id], exported, item_id in named, run, findings)
    last = [own[-1] for item_id in work.exported if (own := tries[item_id])]
    story.retried = {each.id: len(tries[each.id]) for each in last if len(tries[each.id]) > 1}
    story.hardware = sorted({each.hardware for each in last})
    for entry in story.commands:  # This finds a result that an earlier release made, which has no try here.
        if unlisted := [each for each in entry.replaces if not any(own.time < entry.time for own in tries[each])]:
            findings.refuse(f"redone after it had finished. {AFRESH}", *unlisted)
    if story.retried:
        findings.warn("tried again after a failure or a crash, which is allowed", *story.retried)
    return story


def _check_item(
    item_id: str, tries: list[Try], exported: str | None, was_named: bool, run: RunMeta, findings: Findings
) -> None:
    if not tries or tries[-1].exported != exported:
        findings.refuse(f"its result is not the last one that {journal.NAME} records", item_id)
        return
    *earlier, last = tries
    if last.settings != run.settings:
        findings.refuse(f"made with other settings than the run's latest. {AFRESH}", item_id)
    # Resuming makes a lost output again. If that gave the same samples, nothing was chosen.
    if any(each.finished and (was_named or each.exported != exported) for each in earlier):
        findings.refuse(f"redone after it had finished. {AFRESH}", item_id)


def _check_software(work: CheckedItems, findings: Findings) -> None:
    seen: dict[str, str] = {}
    for result in work.results:
        seen = result.made_with | seen
    for result in work.results:
        for name in provenance.differences(result.made_with, seen):
            findings.refuse(f"made with other {name} than the run's first item. {AFRESH}", result.id)
