"""Make the n-th write to a warehouse fail."""

import errno
import itertools
import os
import shutil
from contextlib import contextmanager, suppress

import pytest

from runlake.pipelines.locations import Location
from runlake.pipelines.store import local, s3
from tests.support import IS_SOAK


class Fault:
    """Either the write and all after it fail, or it alone `lands` and still reports failure."""

    def __init__(self, at, lands=False):
        self.writes = []
        self._at = at
        self._lands = lands
        self._numbers = itertools.count()

    def stops(self, warehouse):
        """The numbers of the writes to stop at: all in a soak.

        Otherwise, the first and the last of a row of writes that no reader sees stand for all.
        Those stage a file, or clear a temporary folder outside the warehouse.
        """
        root = Location.of(warehouse).path
        unseen = [one.endswith(".staged") or not one.startswith(root) for one in self.writes]
        padded = [False, *unseen, False]
        return [at for at in range(len(unseen)) if IS_SOAK or not all(padded[at : at + 3])]

    def around(self, write, target_of):
        def faulty(*arguments, **options):
            target, number = str(target_of(*arguments)), next(self._numbers)
            self.writes.append(target)
            if self._at is None or number < self._at or (self._lands and number > self._at):
                return write(*arguments, **options)
            if self._lands:
                # The probe's writes are meant to be refused, and that answer is lost too.
                with suppress(OSError):
                    write(*arguments, **options)
            raise OSError(errno.EIO, "injected")

        return faulty


@contextmanager
def failing_write(warehouse, at=None, lands=False):
    fault = Fault(at, lands)
    with pytest.MonkeyPatch.context() as patch:
        if Location.of(warehouse).is_local:
            seal = local.LocalStorage.seal
            patch.setattr(local.LocalStorage, "seal", fault.around(seal, lambda *all: all[-1]))
            patch.setattr(os, "replace", fault.around(os.replace, lambda _, target: target))
            patch.setattr(shutil, "rmtree", fault.around(shutil.rmtree, lambda folder: folder))
        else:
            delete = s3.S3Storage.delete
            patch.setattr(s3, "put_object", fault.around(s3.put_object, lambda _, path: path))
            patch.setattr(s3.S3Storage, "delete", fault.around(delete, lambda _, folder: folder))
        yield fault


@contextmanager
def stopping_before_publishing(after_files=0):
    """Leaves a commit pending, as a writer does that dies just after it."""

    def stopping(publish):
        def partly(storage, staged, is_due):
            publish(storage, dict(list(staged.items())[:after_files]), is_due)
            raise KeyboardInterrupt

        return partly

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for storage in (local.LocalStorage, s3.S3Storage):
            patch.setattr(storage, "publish", stopping(storage.publish))
        yield
