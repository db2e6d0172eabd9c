"""Model-based test of random sequences of changes, undos and crashes."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from avision_ros.errors import UserError
from avision_ros.recognition import Recogniser, RecogniserSettings, store

LABELS = st.sampled_from(["mug", "egg", "чашка"])
INDICES = st.integers(0, 99)
SETTINGS = RecogniserSettings(augmentation="none", decoys=False)


class LibraryMachine(RuleBasedStateMachine):
    """`states` is the undo stack of {view id: label}; `files` has every view not yet purged."""

    def __init__(self, features, create_views):
        super().__init__()
        self.features, self.create_views = features, create_views
        self.directory = Path(tempfile.mkdtemp())
        self.path = self.directory / "objects.db"
        self.library = Recogniser.open(self.path, features, SETTINGS)
        self.states, self.files, self.sessions = [{}], {}, []
        self.max_view_id = 0

    def teardown(self):
        self.library.close()
        shutil.rmtree(self.directory)

    def push_state(self, state):
        if state != self.states[-1]:
            self.states.append(state)

    def select_label(self, index):
        labels = sorted(set(self.states[-1].values()))
        return labels[index % len(labels)]

    def list_live_sessions(self):
        return [(t, images) for t, images in self.sessions if t.views[0] in self.states[-1]]

    @rule(label=LABELS, view_count=st.integers(1, 2))
    def teach_object(self, label, view_count):
        images = self.create_views(len(self.sessions), view_count)
        result = self.library.teach(label, images)
        assert min(result.views) > self.max_view_id
        assert all(result.session > earlier.session for earlier, _ in self.sessions)
        self.max_view_id = max(result.views)
        self.sessions.append((result, images))
        self.files |= {v.id: v.file for v in self.library.list_views(label) if v.id in result.views}
        self.push_state(self.states[-1] | dict.fromkeys(result.views, label))

    @precondition(list_live_sessions)
    @rule(index=INDICES, label=LABELS, is_session_known=st.booleans())
    def correct_object(self, index, label, is_session_known):
        sessions_and_images, state = self.list_live_sessions(), self.states[-1]
        result, images = sessions_and_images[index % len(sessions_and_images)]
        if state[result.views[0]] != label:
            sessions = [result.session] if is_session_known else []
            self.library.correct(label, images[0], sessions=sessions)
            self.push_state(state | {i: label for i in result.views if i in state})

    @precondition(lambda self: self.states[-1])
    @rule(index=INDICES, new_label=LABELS)
    def rename_object(self, index, new_label):
        label, state = self.select_label(index), self.states[-1]
        if new_label != label and new_label in state.values():
            with pytest.raises(UserError, match="already taught"):
                self.library.rename(label, new_label)
            return
        self.library.rename(label, new_label)
        self.push_state({i: new_label if old == label else old for i, old in state.items()})

    @precondition(lambda self: self.states[-1])
    @rule(index=INDICES)
    def forget_object(self, index):
        label = self.select_label(index)
        self.library.forget(label)
        self.push_state({i: old for i, old in self.states[-1].items() if old != label})

    @precondition(lambda self: self.states[-1])
    @rule(index=INDICES)
    def remove_view(self, index):
        state = dict(self.states[-1])
        view_id = sorted(state)[index % len(state)]
        self.library.remove_views([view_id])
        del state[view_id]
        self.push_state(state)

    @precondition(lambda self: len(self.states) > 1)
    @rule()
    def undo_change(self):
        self.library.undo()
        self.states.pop()

    @precondition(lambda self: len(self.states) > 4)
    @rule()
    def purge_history(self):
        self.library.purge()
        self.states = self.states[-1:]
        self.files = {view_id: self.files[view_id] for view_id in self.states[0]}

    @precondition(lambda self: len(self.states) > 1)
    @rule(is_undo=st.booleans())
    def simulate_crash(self, is_undo):
        """Restart from the files as SIGKILL leaves them between a write and its commit."""
        snapshot, write_history = Path(tempfile.mkdtemp()), store._write_history

        def copy_files(database, contents):
            write_history(database, contents)
            shutil.copytree(self.directory, snapshot, dirs_exist_ok=True)

        def spill_pages(database, _):
            database.execute("PRAGMA cache_size = 1")  # Uncommitted pages reach the file.

        with patch.multiple(store, _write_history=copy_files, _write_metadata=spill_pages):
            self.library.undo() if is_undo else self.library.teach("mug", self.create_views(999, 2))
        assert (snapshot / "objects.db-journal").exists()
        self.teardown()
        self.directory, self.path = snapshot, snapshot / "objects.db"
        self.library = Recogniser.open(self.path, self.features, SETTINGS)

    @invariant()
    def check_views(self):
        expected = {i: (label, self.files[i]) for i, label in self.states[-1].items()}
        for source in (self.library, store.read_store(self.path)):
            views = {s.id: (k, s.file) for k, samples in source.objects.items() for s in samples}
            assert views == expected
            assert len(source.history) == len(self.states) - 1
        with closing(sqlite3.connect(self.path)) as database:
            assert dict(database.execute("SELECT id, crop FROM samples")) == self.files


def test_no_sequence_of_changes_and_kills_loses_a_view(tiny, views):
    run_state_machine_as_test(
        lambda: LibraryMachine(tiny, views),
        settings=settings(max_examples=12, stateful_step_count=25, derandomize=True, deadline=None),
    )
