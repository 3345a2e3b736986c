import re
from collections.abc import Callable

from latentbench import Corpus, Download, Row
from latentbench_datasets.utils import iter_tar_files

ARCHIVE = Download(
    "20news-bydate.tar.gz",
    (
        "https://ndownloader.figshare.com/files/5975967",
        "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",
    ),
    sha256=(
        "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
        "3290995a9d73ef0ecbcbfb563f2b01bb7566e989fa7cc5df2e93e8ff17a86826",  # re-packed
    ),
)

_QUOTE = re.compile(r"^\s*[>|]|^(In article|Quoted from)|\b(writes|wrote|says|said):|writes in")
_SEPARATOR = re.compile(r"\s*[-=_*~]{2,}\s*")
_MAX_SIGNATURE_LINES = 10


class Newsgroups:
    """18,846 Usenet posts from 20 groups, split by date, with their headers.

    Collected by Ken Lang ("NewsWeeder", ICML 1995); Jason Rennie's "bydate" version.
    """

    def load(self) -> Corpus:
        return _load_posts(lambda post: post)


class CleanNewsgroups:
    """The same posts without headers, quotes and signatures, which leak the label.

    Posts that are empty after this cleaning are dropped.
    """

    def load(self) -> Corpus:
        return _load_posts(strip_metadata)


def strip_metadata(post: str) -> str:
    """Remove the headers, quoted lines and signature from `post`, using heuristics."""
    body = post.partition("\n\n")[2]
    lines = [line for line in body.rstrip().split("\n") if not _QUOTE.search(line)]
    return "\n".join(lines[: _find_signature_start(lines)]).strip()


def _find_signature_start(lines: list[str]) -> int:
    """Return the index of the signature's first line, or `len(lines)` if there is none.

    The candidates, in order, are the last `--` line, a separator line near the end, and the blank
    line before a short last paragraph.
    """
    min_index = 1 + next((i for i, line in enumerate(lines) if line.strip()), 0)
    tail = range(max(min_index, len(lines) - _MAX_SIGNATURE_LINES), len(lines))
    dashes = [i for i in range(min_index, len(lines)) if lines[i].strip() == "--"]
    separators = [i for i in tail if _SEPARATOR.fullmatch(lines[i])]
    blanks = [i for i in tail if not lines[i].strip()]
    return [*dashes[-1:], *separators[:1], *blanks[-1:], len(lines)][0]


def _load_posts(preprocess: Callable[[str], str]) -> Corpus:
    splits: dict[str, list[Row]] = {"20news-bydate-train": [], "20news-bydate-test": []}
    for (*_, split, group, _), content in iter_tar_files(ARCHIVE.path()):
        if text := preprocess(content.decode("latin-1")):
            splits[split].append(Row(text, group))
    # Not `public`: a report should not quote the posters' names and addresses.
    return Corpus(train=splits["20news-bydate-train"], test=splits["20news-bydate-test"])
