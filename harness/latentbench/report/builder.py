"""The sections of a report and the order of their blocks."""

from collections.abc import Iterable, Iterator, Sequence

from latentbench.report import notes
from latentbench.report.conclusions import build_conclusions, list_chance_alerts
from latentbench.report.document import Block, CollapsibleBlock, Document, Section, Table, TextBlock
from latentbench.report.figures.builder import FigureBuilder
from latentbench.report.formatting import format_sentence_case
from latentbench.report.leaderboard import Leaderboard
from latentbench.report.results import ExperimentResult, RunResults
from latentbench.report.tables import examples, published, recommendations, scores
from latentbench.utils.formatting import format_count

_CLAIMS_INTRODUCTION = (
    "A claim holds, or is reversed, if its own paired test is significant at the 5% level. "
    "Otherwise it is not shown, which does not make it false."
)


def build_document(results: RunResults, leaderboards: Sequence[Leaderboard]) -> Document:
    manifest = results.manifest
    by_dataset = {leaderboard.dataset: leaderboard for leaderboard in leaderboards}
    models = list(dict.fromkeys(experiment.model for experiment in results.experiments))
    figures = FigureBuilder(models, list(by_dataset))
    conclusions = [*_iter_conclusion_blocks(leaderboards), *figures.build_overview(leaderboards)]
    conclusions.append(TextBlock("Earlier runs", notes.describe_omitted(results)))
    papers: list[Block] = [*published.build_claim_blocks(manifest.claims, by_dataset)]
    papers += published.build_published_tables(manifest.published_scores, by_dataset)
    parameters = [TextBlock(name, [*_describe_configs(lb)]) for name, lb in by_dataset.items()]
    provenance: list[Block] = [
        TextBlock("Command", manifest.command.splitlines(), is_code=True),
        TextBlock("Environment", list(dict.fromkeys(_describe_environment(results.experiments)))),
        CollapsibleBlock("Data and parameters", parameters),
    ]
    sections = [
        Section("Conclusions", "", _drop_empty(conclusions)),
        Section("Published results", _CLAIMS_INTRODUCTION if manifest.claims else "", papers),
        *(_build_dataset_section(leaderboard, figures) for leaderboard in leaderboards),
    ]
    legend = notes.list_legend([*_iter_tables(b for section in sections for b in section.blocks)])
    sections += [
        Section("Legend", "", _drop_empty([TextBlock("", legend)])),
        Section("Reproducing the run", "", _drop_empty(provenance)),
    ]
    sections = [section for section in sections if section.blocks]
    return Document(results.title, notes.list_warnings(results), sections, models)


def _iter_conclusion_blocks(leaderboards: Sequence[Leaderboard]) -> Iterator[Block]:
    yield TextBlock("", [alert for lb in leaderboards for alert in list_chance_alerts(lb)])
    if has_several := len(leaderboards) > 1:
        yield recommendations.build_dataset_matrix(leaderboards)
    for leaderboard in leaderboards:
        title = leaderboard.dataset if has_several else ""
        yield (table := recommendations.build_recommendation_table(leaderboard, title))
        yield TextBlock(title if table.is_empty else "", build_conclusions(leaderboard))


def _iter_tables(blocks: Iterable[Block]) -> Iterator[Table]:
    for block in blocks:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, CollapsibleBlock):
            yield from _iter_tables(block.blocks)


def _build_dataset_section(leaderboard: Leaderboard, figures: FigureBuilder) -> Section:
    searched = [experiment for experiment in leaderboard.experiments if experiment.entry.search]
    blocks: list[Block] = [
        scores.build_summary_table(leaderboard),
        TextBlock("Failed trials", notes.list_failures(leaderboard)),
        *scores.build_score_tables(leaderboard, "samples"),
        *scores.build_label_blocks(leaderboard, "samples"),
        *figures.build_generator_figures(leaderboard),
        *scores.build_score_tables(leaderboard, "vectors"),
        *figures.build_encoder_figures(leaderboard),
        *scores.build_confusion_blocks(leaderboard),
        scores.build_cost_table(leaderboard),
        *figures.build_training_figures(leaderboard),
        *(scores.build_search_table(e.entry, leaderboard.get_search_title(e)) for e in searched),
        *scores.build_label_blocks(leaderboard, "vectors"),
        *examples.build_example_blocks(leaderboard),
    ]
    if reading_notes := leaderboard.data.notes[: leaderboard.data.reading_note_count]:
        blocks.append(CollapsibleBlock("How the data was read", [TextBlock("", reading_notes)]))
    introduction = f"{format_sentence_case(notes.describe_dataset(leaderboard))}."
    return Section(leaderboard.dataset, introduction, _drop_empty(blocks))


def _drop_empty(blocks: Iterable[Block]) -> list[Block]:
    blocks = (block for block in blocks if not (isinstance(block, Table) and block.is_empty))
    return [block for block in blocks if not isinstance(block, TextBlock) or block.lines]


def _describe_configs(leaderboard: Leaderboard) -> Iterator[str]:
    yield f"Data: SHA-256 {leaderboard.data.checksum}"
    for experiment in leaderboard.experiments:
        config = experiment.config
        seeds = ", ".join(str(record.config.seed) for record in experiment.records)
        parameters = ", ".join(f"{key}={value}" for key, value in config.parameters.items())
        yield (
            f"{experiment.model}: {config.model}{f'[{parameters}]' if parameters else ''}; "
            f"{'deterministic' if config.deterministic else f'seeds {seeds}'}; "
            f"source {config.source_fingerprint[:12]}"
            f"{f'; revision {config.revision}' if config.revision else ''}"
        )


def _describe_environment(experiments: Sequence[ExperimentResult]) -> Iterator[str]:
    machines = [training.machine for experiment in experiments for training in experiment.trainings]
    for machine in machines:
        yield (
            f"{machine.processor}, {format_count(machine.cores, 'core')}, {machine.memory_gb:g} "
            f"GB, {machine.system}; {format_count(machine.threads, 'thread')} per trial"
        )
        yield f"Python {machine.python}, latentbench {machine.latentbench}"
        if machine.accelerator:
            yield machine.accelerator
    if libraries := {item for e in experiments for item in e.config.libraries.items()}:
        yield ", ".join(f"{name} {version}" for name, version in sorted(libraries))
    if dates := sorted({machine.timestamp[:10] for machine in machines}):
        yield f"Trained on {dates[0]}" if len(dates) == 1 else f"Trained {dates[0]} to {dates[-1]}"
