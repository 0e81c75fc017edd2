"""Helpers that build small forum exports and read them from a stream, as for an upload."""

import io
import json
import zipfile

from connectors.forum_exports.reader import read_forum_export

SITE_URL = "https://forum.example.com"


def build_json_lines(*records):
    return "\n".join(map(json.dumps, records))


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return buffer.getvalue()


def read_threads(content, site_url=""):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    export = read_forum_export(stream, "help-forum", site_url)
    threads = list(export.threads)
    assert not stream.closed
    return threads, export


def list_post_texts(thread):
    return [post.text for post in (thread.opening, *thread.replies)]
