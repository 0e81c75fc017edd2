"""Lists and opens the files of an export: one file, a directory or a ZIP archive.

Archive entries are streamed, and never extracted to disk.
"""

import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from connectors.forum_exports.export import build_malformed_error
from pipeline.readers.errors import MAX_FILE_BYTES, ReadErrorCause, UnreadableDocument

MAX_UNCOMPRESSED_BYTES = 8 * 2**30
MAX_COMPRESSION_RATIO = 200  # a typical export has a ratio of about 10
UNSUPPORTED_ARCHIVE_SIGNATURES = (b"7z\xbc\xaf", b"\x1f\x8b", b"Rar!", b"\xfd7zXZ", b"BZh9")


@dataclass(frozen=True)
class ExportFile:
    path: PurePosixPath  # relative to the directory or archive
    size: int
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    is_standalone: bool = False  # whether this file is the whole export

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                stream.seek(0)
                yield stream
        except zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError:
            raise build_damaged_archive_error() from None
        except OSError as error:
            raise build_read_error(error) from None

    def read_head(self, size: int = 4096) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def format_location(self, line: int) -> str:
        """Return a phrase such as "on line 7 of posts.json" for an error message."""
        return f"on line {line}" if self.is_standalone else f"on line {line} of {self.path}"


def list_export_files(source: Path | IO[bytes], name: str) -> list[ExportFile]:
    try:
        if isinstance(source, Path) and source.is_dir():
            files = list_directory_files(source)
        else:
            files = list_source_files(source, name)
    except OSError as error:
        raise build_read_error(error) from None
    return sorted(filter(is_content_file, files), key=lambda file: file.path)


def is_content_file(file: ExportFile) -> bool:
    return file.is_standalone or not any(
        part.startswith((".", "__MACOSX")) for part in file.path.parts
    )


def make_opener(path: Path) -> Callable[[], IO[bytes]]:
    return lambda: path.open("rb")


def list_directory_files(directory: Path) -> list[ExportFile]:
    return [
        ExportFile(
            PurePosixPath(path.relative_to(directory)), path.stat().st_size, make_opener(path)
        )
        for path in directory.rglob("*")
        if path.is_file()
    ]


def list_source_files(source: Path | IO[bytes], name: str) -> list[ExportFile]:
    """Return the entries of `source` if it is a ZIP archive, and otherwise `source` itself."""
    if isinstance(source, Path):
        file = ExportFile(PurePosixPath(name), source.stat().st_size, make_opener(source), True)
    else:
        file = ExportFile(
            PurePosixPath(name), source.seek(0, os.SEEK_END), lambda: nullcontext(source), True
        )
    head = file.read_head()
    if not head.strip(b"\xef\xbb\xbf \t\r\n") and file.size == len(head):
        raise build_malformed_error("is empty. Export the forum again.")
    if head.startswith(UNSUPPORTED_ARCHIVE_SIGNATURES):
        reason = "is an archive, but not a ZIP. Unpack it, and give the files or a ZIP of them."
        raise UnreadableDocument(ReadErrorCause.UNSUPPORTED, reason)
    return (
        list_archive_files(source, file.size) if head.startswith((b"PK\3\4", b"PK\5\6")) else [file]
    )


def list_archive_files(source: Path | IO[bytes], archive_size: int) -> list[ExportFile]:
    try:
        archive = zipfile.ZipFile(source)  # closed when its last ExportFile is garbage-collected
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        raise build_damaged_archive_error() from None
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if any(entry.header_offset < 0 for entry in entries):
        raise build_damaged_archive_error()
    if any(entry.flag_bits & 1 for entry in entries):
        raise UnreadableDocument(
            ReadErrorCause.PASSWORD, "needs a password. Save a copy without one."
        )
    # The declared sizes are upper bounds: zipfile stops reading an entry at its `file_size`.
    uncompressed_size = sum(entry.file_size for entry in entries)
    if uncompressed_size > min(
        MAX_UNCOMPRESSED_BYTES, max(MAX_FILE_BYTES, MAX_COMPRESSION_RATIO * archive_size)
    ):
        raise UnreadableDocument(
            ReadErrorCause.TOO_LARGE,
            f"unpacks to over {MAX_UNCOMPRESSED_BYTES // 2**30} GB, or over "
            f"{MAX_COMPRESSION_RATIO} times its size. Export a shorter period, or unpack it and "
            "give the folder.",
        )
    return [
        ExportFile(
            decode_entry_path(entry), entry.file_size, partial(open_archive_entry, archive, entry)
        )
        for entry in entries
    ]


def open_archive_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except UnicodeError:  # the copy of the file name in the local file header is not UTF-8
        raise build_damaged_archive_error() from None


def decode_entry_path(entry: zipfile.ZipInfo) -> PurePosixPath:
    """Return the path of `entry`, allowing for undeclared UTF-8 and Windows backslashes."""
    try:
        name = entry.filename.encode("cp437").decode()
    except UnicodeError:
        name = entry.filename
    return PurePosixPath(name.replace("\\", "/"))


def build_damaged_archive_error() -> UnreadableDocument:
    return build_malformed_error("is a damaged ZIP archive. Download it again.")


def build_read_error(error: OSError) -> UnreadableDocument:
    return build_malformed_error(f"cannot be read: {error.strerror or 'it is damaged'}.")
