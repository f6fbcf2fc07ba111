"""Serves `fake://PATH` from the disk, and counts the calls that would each be a round trip."""

import contextlib
import io
import os
import time
from collections import Counter

from tf1_restore.storage.fs import files

SCHEME = "fake://bucket"


class _Handle(io.FileIO):
    def readinto(self, buffer):
        self.system.call("read")
        self.system.offsets.setdefault(self.name, []).append(self.tell())
        count = super().readinto(buffer)
        self.system.counts["bytes"] += count
        return count

    def read(self, size=-1):
        buffer = bytearray(os.fstat(self.fileno()).st_size if size < 0 else size)
        return bytes(buffer[: self.readinto(buffer)])


class FakeUrls(files.FileSystem):
    def __init__(self, latency):
        self.counts, self.offsets, self._latency = Counter(), {}, latency

    def call(self, kind):
        self.counts[kind] += 1
        time.sleep(self._latency)

    def open(self, path, mode):
        self.call("open")
        handle = _Handle(path[len(SCHEME) :], mode)
        handle.system = self
        return handle

    def describe(self, path, handle):
        self.call("stat")
        with open(path[len(SCHEME) :], "rb") as current:  # a URL has no handle to ask
            return super().describe(path, current)

    def is_file(self, path):
        self.call("stat")
        return super().is_file(path[len(SCHEME) :])

    def is_dir(self, path):
        self.call("stat")
        return super().is_dir(path[len(SCHEME) :])

    def list_dir(self, path):
        self.call("list")
        return super().list_dir(path[len(SCHEME) :])


@contextlib.contextmanager
def fake_urls(latency=0):
    system, before = FakeUrls(latency), files._url_file_system
    files.serve_urls_with(lambda: system)
    try:
        yield system
    finally:
        files.serve_urls_with(before)
