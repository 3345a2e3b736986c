"""Resolving and loading the datasets of a suite."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from latentbench.data.download import collect_missing_files
from latentbench.data.label_checks import check_supplied_labels
from latentbench.data.languages import detect_language, resolve_language
from latentbench.data.readers.file_dataset import FileDataset, LoadedTexts
from latentbench.data.readers.nested_values import is_dataframe
from latentbench.data.readers.options import ReaderOptions
from latentbench.data.splits import InsufficientDataError
from latentbench.interfaces.dataset import Corpus, Dataset, DataSummary, DefaultLanguage
from latentbench.interfaces.errors import UsageError, make_unknown_name_error
from latentbench.interfaces.hooks import PROJECT
from latentbench.planning.config import PluginConfig
from latentbench.registry.discovery import Registration, get_registrations, resolve_import_spec
from latentbench.registry.import_spec import ImportSpec
from latentbench.registry.parameters import get_field_names, instantiate_plugin
from latentbench.registry.plugin_errors import wrap_plugin_errors
from latentbench.registry.secrets import redact_parameters
from latentbench.storage.schema import DatasetSource
from latentbench.tasks import get_task
from latentbench.tasks.base import Task
from latentbench.utils.formatting import format_labels
from latentbench.utils.hashing import hash_json

_COMMON_OPTIONS = ("unlabelled", "language")
"""Options of every dataset that does not define them itself."""


_DEFAULT_FOLD_COUNT = 5
_MAX_SIZE_FOR_DEFAULT_FOLDS = 1999
_MIN_RELIABLE_TEST_SIZE = 50


@dataclass(frozen=True)
class LoadedDataset:
    name: str
    plugin: str
    folds: Sequence[Corpus]
    """A split corpus for each cross-validation fold. Without cross-validation, there is one."""
    summary: DataSummary
    source: DatasetSource | None = None

    @property
    def corpus(self) -> Corpus:
        return self.folds[0]

    @property
    def task(self) -> Task[Any]:
        return get_task(self.corpus)

    def to_validation_only(self) -> LoadedDataset:
        """Replace the test split with the validation split, for a parameter search."""
        corpus = replace(self.corpus, test=self.corpus.validation, reserve=())
        return replace(self, folds=[corpus], summary=self.task.summarize_corpus(corpus))


@dataclass(frozen=True)
class DatasetLoader:
    """A dataset whose name and options are validated, and which has not been read yet."""

    config: PluginConfig
    dataset: Dataset | Corpus
    unlabelled: DatasetLoader | None = None
    """Another dataset, whose training and unlabelled texts are added as unlabelled texts."""
    language: str | None = None

    @classmethod
    def from_config(cls, config: PluginConfig) -> DatasetLoader:
        dataset, common = _instantiate_dataset(config)
        extra, language = common.get("unlabelled"), common.get("language")
        unlabelled = None
        if isinstance(extra, str) and extra:
            unlabelled = cls.from_config(PluginConfig.from_spec(extra, config.base_directory))
        elif not isinstance(extra, str | None):
            unlabelled = cls.from_config(PluginConfig("unlabelled", "", instance=extra))
        language = None if language is None else resolve_language(str(language))
        return cls(config, dataset, unlabelled, language)

    @property
    def is_builtin(self) -> bool:
        """Whether the dataset ships with the harness, so that its splits and language are fixed."""
        location = f"{type(self.dataset).__module__}:{type(self.dataset).__qualname__}"
        return Registration(location, PROJECT) in get_registrations("dataset").values()

    def read_corpus(self) -> Corpus:
        """Return the corpus as its plugin or files give it, with its language, before splitting."""
        corpus = self._read_merged_corpus()
        if self.language or self.is_builtin or not isinstance(corpus.language, DefaultLanguage):
            return replace(corpus, language=self.language or resolve_language(corpus.language))
        texts = chain.from_iterable(map(get_task(corpus).get_texts, corpus.train or corpus.test))
        language, note = detect_language(chain(texts, corpus.documents))
        return replace(corpus, language=language, notes=[*corpus.notes, note])

    def load(self, fold_count: int | None = 1, has_search: bool = False) -> LoadedDataset:
        return self.split_corpus(self.read_corpus(), fold_count, has_search)

    def split_corpus(
        self, corpus: Corpus, fold_count: int | None = 1, has_search: bool = False
    ) -> LoadedDataset:
        """Split the result of `read_corpus`.

        Args:
            corpus: The unsplit corpus.
            fold_count: Number of cross-validation folds, where 1 means a single split. None selects
                5 for a small file that has no splits of its own, if it can fill them.
            has_search: Whether a parameter search will select on the validation split.
        """
        task, folds = get_task(corpus), []
        check_supplied_labels(corpus, task.get_labels)
        reading_notes = _merge_file_notes(corpus.notes)
        corpus = replace(corpus, notes=reading_notes)
        if not self.is_builtin:
            corpus = task.group_duplicates(corpus)
        if fold_count is None:
            is_unsplit_file = isinstance(self.dataset, FileDataset) and not (
                corpus.test or corpus.validation
            )
            if is_unsplit_file and len(corpus.train) <= _MAX_SIZE_FOR_DEFAULT_FOLDS:
                with suppress(InsufficientDataError):
                    folds = task.create_folds(corpus, _DEFAULT_FOLD_COUNT, has_search)
        elif fold_count > 1:
            folds = task.create_folds(corpus, fold_count, has_search)
        folds = folds or [task.split_corpus(corpus)]
        summary = _summarize_folds(corpus, folds, has_search)
        summary = replace(summary, reading_note_count=len(reading_notes))
        return LoadedDataset(
            self.config.name, self.config.plugin, folds, summary, self._describe_source()
        )

    def _describe_source(self) -> DatasetSource | None:
        config = self.config
        is_in_memory = config.instance is not None or (
            self.unlabelled and not self.unlabelled._describe_source()
        )
        if is_in_memory:
            return None
        return DatasetSource(
            config.plugin, redact_parameters(config.parameters), config.base_directory.absolute()
        )

    def _read_merged_corpus(self) -> Corpus:
        if self.unlabelled is None:
            return self._read_base_corpus()
        steps = [self._read_base_corpus, self.unlabelled._read_as_unlabelled]
        corpus, extra = collect_missing_files(steps)
        return replace(
            corpus,
            unlabelled=[*corpus.unlabelled, *extra.unlabelled],
            public=corpus.public and extra.public,
            notes=[*corpus.notes, *extra.notes],
        )

    def _read_base_corpus(self) -> Corpus:
        name = type(self.dataset).__name__
        with wrap_plugin_errors(f"The dataset {name} could not be read"):
            corpus = self.dataset if isinstance(self.dataset, Corpus) else self.dataset.load()
        if not isinstance(corpus, Corpus):
            raise UsageError(f"{name}.load must return a Corpus, not a {type(corpus).__name__}.")
        return get_task(corpus).parse_corpus(corpus)

    def _read_as_unlabelled(self) -> Corpus:
        if isinstance(self.dataset, FileDataset):
            texts = list(filter(None, self.dataset.read_texts()[0]))
            note = f"Unlabelled texts read from {self.dataset.name}: {len(texts):,}."
            return Corpus((), unlabelled=texts, notes=[note])
        corpus = self._read_merged_corpus()
        texts = [text for example in corpus.train for text in get_task(corpus).get_texts(example)]
        return Corpus(
            (), unlabelled=[*texts, *corpus.documents, *corpus.unlabelled], public=corpus.public
        )


def _merge_file_notes(notes: Sequence[str]) -> list[str]:
    """Merge the notes of the form `FILE: MESSAGE` that have the same message."""
    files_by_message: dict[str, list[str]] = {}
    for note in notes:
        if match := re.fullmatch(r"(\S+): (.+)", note):
            files_by_message.setdefault(match[2], []).append(match[1])
        else:
            files_by_message.setdefault(note, [])
    return [
        f"{', '.join(files)}: {message}" if files else message
        for message, files in files_by_message.items()
    ]


def _summarize_folds(corpus: Corpus, folds: Sequence[Corpus], has_search: bool) -> DataSummary:
    task = get_task(corpus)
    first, *others = map(task.summarize_corpus, folds)
    test_size, notes = sum(len(fold.test) for fold in folds), first.notes
    if others:
        size = len(corpus.train) + len(corpus.validation) + len(corpus.test)
        notes = [
            *corpus.notes,
            f"Encoders are scored by {len(folds)}-fold cross-validation, which tests {test_size:,} "
            f"of the {size:,} {first.unit} once each. Costs, figures and stored models are the "
            "first fold's.",
            *["The dataset's own splits were pooled."] * bool(corpus.test or corpus.validation),
            *["No fold tests the validation split of the parameter search."] * has_search,
        ]
        tested = task.count_labels(example for fold in folds for example in fold.test)
        if untested := task.count_labels(folds[0].train).keys() - tested:
            notes.append(
                f"Labels that no fold tests ({len(untested):,}): {format_labels(untested)}."
            )
        checksum = hash_json([summary.checksum for summary in (first, *others)])
        pooled = replace(folds[0], test=[example for fold in folds for example in fold.test])
        levels = get_task(corpus).summarize_corpus(pooled).chance_levels
        first = replace(first, checksum=checksum, fold_count=len(folds), chance_levels=levels)
    if test_size < _MIN_RELIABLE_TEST_SIZE:
        notes.append(f"Only {test_size} {first.unit} are tested, so every score has high variance.")
    return replace(first, notes=notes)


def find_data_path(config: PluginConfig) -> Path | None:
    """Return the file or directory that `config` names. A registered name takes precedence."""
    name = config.plugin
    is_plugin_file = name.endswith(".py") or ImportSpec.from_string(name).is_file
    if not name or is_plugin_file or name in get_registrations("dataset"):
        return None
    path = config.base_directory / os.path.expanduser(name)  # noqa: PTH111 (Path's may raise)
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a long string)
        return Path(os.path.abspath(path))  # noqa: PTH100 (a symbolic link keeps its name)
    if path.suffix or os.sep in name:
        raise UsageError(f"The file or directory {path} does not exist.")
    return None


def iter_text_batches(spec: str, text_column: str | None = None) -> Iterator[LoadedTexts]:
    """Read the texts of `PATH[options]` as input for a trained model."""
    config = PluginConfig.from_spec(spec)
    if common := config.parameters.keys() & _COMMON_OPTIONS:
        raise UsageError(f"The option {min(common)} is fixed at training time. Remove it.")
    if not (path := Path(config.plugin).expanduser()).exists():
        raise UsageError(f"The file or directory {path} does not exist.")
    return _create_file_dataset(path.absolute(), config.parameters).iter_text_batches(text_column)


def _instantiate_dataset(config: PluginConfig) -> tuple[Dataset | Corpus, dict[str, object]]:
    """Return the dataset, and the common options that it does not define."""
    source: Any = find_data_path(config) if config.instance is None else config.instance
    plugin: Any = ReaderOptions
    if source is None:
        with wrap_plugin_errors(f"The dataset {config.plugin} could not be loaded"):
            plugin = resolve_import_spec("dataset", config.plugin, config.base_directory).load()
        if not hasattr(plugin, "load"):
            raise UsageError(f"{config.plugin} is not a dataset: it has no `load`.")
    options = dict(config.parameters)
    keys = (options.keys() & _COMMON_OPTIONS) - set(get_field_names(plugin))
    common = {key: options.pop(key) for key in keys}
    if source is None:
        return instantiate_plugin(plugin, options, config.plugin, config.base_directory), common
    if isinstance(source, Path) or is_dataframe(source):
        return _create_file_dataset(source, options), common
    type_name = type(source).__name__
    if not (isinstance(source, Corpus) or hasattr(source, "load")):
        raise UsageError(
            "data must be a name, a path, a DataFrame, a Corpus or an object with `load`, "
            f"got a {type_name}."
        )
    if options:
        raise make_unknown_name_error(f"parameter of {type_name}:", min(options), _COMMON_OPTIONS)
    return source, common


def _create_file_dataset(source: Any, options: Mapping[str, object]) -> FileDataset:
    name, keys = FileDataset(source, ReaderOptions()).name, get_field_names(ReaderOptions)
    if unknown := options.keys() - keys:
        raise make_unknown_name_error(f"option of {name}:", min(unknown), [*keys, *_COMMON_OPTIONS])
    return FileDataset(source, instantiate_plugin(ReaderOptions, options, name))
