"""Cut a log into the histories of its launches, each with its origin."""

import msgspec

from runlake.pipelines.model.curves import Curve
from runlake.pipelines.model.histories import History, Origin, ProvisionalPoint
from runlake.pipelines.model.logs import Log
from runlake.pipelines.model.pauses import logged_pause
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.secrets.text import masked_text
from runlake.pipelines.read.settings.params import flat_params
from runlake.pipelines.read.text.lines import GLUED
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.stitch.launches import split_launches


def histories_of(
    log: Log,
    format: Format,
    file: Listed,
    tick: int,
    first: int,
    launches: list[list[Curve]] | None = None,
) -> list[History]:
    """`launches` are given where the log is only an excerpt."""
    launches = launches or split_launches(log)
    params = flat_params(log.params) if launches else {}
    log.facts.output_dir = log.facts.output_dir and masked_text(log.facts.output_dir)
    if log.facts.tags:
        masked = flat_params(log.facts.tags)
        log.facts.tags = {key: value or "" for key, value in masked.items() if key}
    described = {"first": [0], "last": [len(launches) - 1], "all": range(len(launches))}
    # How far the training got, and how it ended, is true of the last launch alone.
    earlier_facts = msgspec.structs.replace(
        log.facts, global_step=None, is_finished=False, crash=None
    )
    facts = log.facts
    if facts.crash:
        facts = msgspec.structs.replace(facts, crashed_at=facts.ended_at or file.modified or None)
    provisional = tuple(map(ProvisionalPoint.of, log.provisional))
    has_glued_rows = GLUED in (log.problem or "")
    return [
        History(
            Origin(
                format=format.name,
                path=file.path,
                fingerprint=file.fingerprint,
                modified=file.modified,
                precision=log.precision or format.precision,
                facts=facts if launch == len(launches) - 1 else earlier_facts,
                params=params if launch in described[log.params_describe] else {},
                steps_inferred=log.steps_inferred,
                repeats_history=format.repeats_history and launch == 0,
                has_glued_rows=has_glued_rows,
                follows_lost_row=has_glued_rows and _first_row(curves) in log.launch_rows,
                launch=first + launch,
                read_in=tick,
                found_in=tick,
                version=format.version,
                provisional=provisional if launch == len(launches) - 1 else (),
                pause=logged_pause(curves),
                rank=format.rank,
            ),
            curves,
        )
        for launch, curves in enumerate(launches)
    ]


def _first_row(curves: list[Curve]) -> int | None:
    return min((int(curve.row.min()) for curve in curves if curve.row is not None), default=None)
