"""What the ingests have had a chance to see of a training, and what that cannot settle."""

from collections import defaultdict
from itertools import pairwise

from tests.simulation.truth import points_of, trained


class Evidence:
    def __init__(self, training):
        self._training = training
        # The rows that have been seen, by their writer and launch.
        self._logged = defaultdict(list)
        self._states = []
        self.points, self.exact_points, self.trained = set(), set(), set()
        self.name = training.folder.name
        self.exemptions, self.was_several_runs = set(), False

    def look(self):
        """Called at each ingest."""
        training = self._training
        for writer in training.writers:
            for launch, row in writer.rows:
                if row not in self._logged[writer, launch]:
                    self._logged[writer, launch].append(row)
        self._states += [rows for rows in training.states.values() if rows not in self._states]
        logs = [(rows, writer.is_exact) for (writer, _), rows in self._logged.items()]
        for rows, is_exact in logs + [(rows, True) for rows in self._states]:
            self.points |= points_of(rows)
            self.exact_points |= points_of(rows) if is_exact else set()
            self.trained |= trained(rows)

    @property
    def latest(self):
        return max(self.trained, key=lambda model: (model.launch, model.step))

    @property
    def ends(self):
        """The last model of each line of history."""
        return self.trained - set(map(self._predecessor, self.trained))

    def current_points(self, end):
        # Its launch may have evaluated a later model than any whose training row was seen.
        of_launch = (point.model for point in self.points if point.model.launch == end.launch)
        lineage = set(max(of_launch, key=lambda model: model.step).lineage())
        return {point for point in self.points if point.model in lineage}

    def has_only_grown(self):
        """Whether the files still hold all that they ever did."""
        there = self._training.states.values()
        return self._training.has_only_grown and all(
            any(rows == longer[: len(rows)] for longer in there) for rows in self._states
        )

    def _predecessor(self, model):
        return next((one for one in model.parent.lineage() if one in self.trained), None)

    def logged_twice(self):
        """The models whose row a log follows at once with another launch's row of the same step.

        That is also how one launch logs a step again. So a value that both rows have may be stored
        once, and an evaluation between the two may pass for the later model's.
        """
        models = set()
        for writer in self._training.writers:
            logged = [row.model for _, row in writer.rows if row.split == "train"]
            if writer.appends:
                models |= {one for one, later in pairwise(logged) if one.step == later.step}
        return models

    def hidden_resumes(self):
        """The first model of each launch that went on from elsewhere than its step suggests.

        Only a trainer state says which checkpoint was resumed. Without one, the logs are just the
        same as if the launch had gone on from the latest row before its first.
        """
        hidden = []
        for model in self.trained:
            before = self._predecessor(model)
            if before and before.launch == model.launch:
                continue
            if self._follows_a_lost_row(model):
                hidden.append(model)
                continue
            if any({model, before or model} <= trained(rows) for rows in self._states):
                continue
            writers = [one for (one, _), rows in self._logged.items() if model in trained(rows)]
            pace = min((writer.pace for writer in writers), default=self._training.pace)
            earlier = [
                one for one in self.trained if one.launch < model.launch and one.step < model.step
            ]
            near = [one for one in earlier if one.step >= model.step - pace]
            suggested = max(near or earlier, key=lambda one: (one.launch, one.step), default=None)
            if before is not (None if model.step <= pace else suggested):
                hidden.append(model)
        return hidden

    def _follows_a_lost_row(self, first):
        """Whether its launch lost a row that no other log has, or looks as if one had been lost."""
        writers = self._training.writers
        lost = points_of(row for writer in writers for row in writer.lost_rows) - self.points
        if any(one.model.launch == first.launch for one in lost):
            return True
        is_vouched_for = any(first in trained(rows) for rows in self._states)
        return (
            not is_vouched_for
            and not self.shows_no_launch(first)
            and self.shows_no_launch(first, 2)
        )

    def opening_points(self, first):
        """What the launch of this model scored of the checkpoint that it resumed."""
        logs = (rows for (_, launch), rows in self._logged.items() if launch == first.launch)
        return {one for rows in logs for one in points_of(rows) if one.model.launch < first.launch}

    def shows_no_launch(self, first, rows_apart=1):
        """Whether each log has this model's row just where the launch before would have its next.

        So it is when a job dies at a step of which an earlier one has left a checkpoint.
        """
        for writer in self._training.writers:
            rows = [row.model for _, row in writer.rows if row.split == "train"]
            own = next((one for one in rows if one.launch == first.launch), None)
            if (writer, first.launch) in self._logged and not writer.appends:
                return False
            if own and all(row.model.launch != first.launch for row in writer.lost_rows):
                earlier = (one.step for one in reversed(rows[: rows.index(own)]))
                reached = next((step for step in earlier if step != own.step), 0)
                if not 0 < own.step - reached <= rows_apart * writer.pace:
                    return False
        return True

    def unvouched_scores(self):
        """Those of a launch that logged no training row, as if it had only evaluated again."""
        launches = {model.launch for model in self.trained}
        return {point for point in self.points if point.model.launch not in launches}

    def leaves_room_for_doubt(self):
        """Whether a row is unreadable, or no state vouches for a line that has two before it."""
        if any(writer.lost_rows for writer in self._training.writers) or self._has_unlinked_rows():
            return True
        if self.passes_for_a_sequel():
            return True
        line = self.trained.intersection(self.latest.lineage())
        launches = {model.launch for model in self.trained}
        return len(launches) > 2 and not any(line <= trained(rows) for rows in self._states)

    def _has_unlinked_rows(self):
        """Whether a log has a model after one that it lacks, and no log has both of them."""
        logs = [trained(rows) for rows in [*self._logged.values(), *self._states]]
        return any(
            not any({model, before} <= models for models in logs)
            and not any(
                before in trained(rows) for (by, _), rows in self._logged.items() if by is writer
            )
            for (writer, _), rows in self._logged.items()
            for model in trained(rows)
            if (before := self._predecessor(model))
        )

    def passes_for_a_sequel(self):
        """Whether another line's rows are all before or after the latest's, and no log has both."""
        of_writer = defaultdict(set)
        for (writer, _), rows in self._logged.items():
            of_writer[writer] |= trained(rows)
        line = self.trained.intersection(self.latest.lineage())
        for end in self.ends - {self.latest}:
            other = self.trained.intersection(end.lineage())
            ours, theirs = line - other, other - line
            first_steps = (min(one.step for one in branch) for branch in (ours, theirs))
            if max(first_steps) > min(end.step, self.latest.step) and not any(
                models & ours and models & theirs for models in of_writer.values()
            ):
                return True
        return False

    def hides_the_order(self):
        """Whether there are no file times, and no clock or appended log has a row of each line."""
        ends = self.ends
        branches = [
            set(end.lineage()).difference(*(other.lineage() for other in ends - {end}))
            for end in ends
        ]
        logged = defaultdict(set)
        for (writer, _), rows in self._logged.items():
            if writer.has_clock or writer.appends:
                logged[writer] |= trained(rows)
        return self._training.is_copied and not any(
            all(models & branch for branch in branches)
            and any(one.launch == self.latest.launch for one in models)
            for models in logged.values()
        )

    def hides_a_beginning(self):
        """Whether one launch begins in states alone, and another in a log that was added to since.

        No clock or order of rows then compares the two, and that log's time is a later launch's.
        """
        kinds = set()
        for launch in {model.launch for model in self.trained}:
            first = min(
                (one for one in self.trained if one.launch == launch), key=lambda one: one.step
            )
            writers = [by for (by, _), rows in self._logged.items() if first in trained(rows)]
            if not writers:
                kinds.add("state")
            elif all(one.appends and not one.has_clock for one in writers) and not any(
                first in trained(rows) for rows in self._states
            ):
                kinds.add("log")
        return kinds == {"state", "log"}

    def has_stray_log(self):
        """Whether a log outside the output folder has a launch that nothing ties to that folder.

        It has no row in common with the folder's logs, and either starts from scratch or lies in a
        log that does not name the folder. Another training's log would look the same.
        """
        in_folder = [rows for (writer, _), rows in self._logged.items() if writer.is_in_folder]
        known = {model for rows in in_folder + self._states for model in trained(rows)}
        for (writer, _), rows in self._logged.items():
            models = trained(rows)
            # The first step of any two trainings with one seed is the same.
            shared = {model for model in models & known if model.step > 1}
            # So may two more be, of trainings that then part, unless the log names the folder.
            has_parted = any(one.step == own.step for one in known for own in models - known)
            if writer.is_in_folder or len(shared) > (
                2 if has_parted and not writer.names_folder else 0
            ):
                continue
            first = min(models, key=lambda model: model.step, default=None)
            resumes = first and first.step > writer.pace
            if not (resumes and writer.names_folder and self._predecessor(first) in known):
                return True
        return False
