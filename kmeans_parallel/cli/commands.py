"""The commands: what each is for, the options that it takes, and where its code lives."""

from dataclasses import dataclass

from kmeans_parallel.options.declaration import SWITCH, TEXT, Options, option
from kmeans_parallel.options.fitting import FitOptions
from kmeans_parallel.options.jobs import (
    PATH,
    CheckOptions,
    EvaluateOptions,
    ExportOptions,
    GenerateOptions,
    InputOptions,
    ModelOptions,
    PredictOptions,
    PruneOptions,
    PublishOptions,
    ReportOptions,
    RollbackOptions,
    RowOptions,
    SegmentOptions,
    StoreOptions,
)
from kmeans_parallel.options.sweep import SweepOptions


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    config: str | None = option(None, PATH, "A TOML file of these options. Flags override it.")
    master: str | None = option(
        None, TEXT, "Spark master. Default: all local cores. Under spark-submit, its own."
    )
    json: bool = option(False, SWITCH, "Print the result as one JSON object.")
    outcome_file: str | None = option(
        None, PATH, "Also write that object here, whether the run succeeds or not."
    )
    quiet: bool = option(False, SWITCH, "Print only warnings, errors and --json.")
    verbose: bool = option(False, SWITCH, "Show Spark's warnings, and tracebacks.")


@dataclass(frozen=True)
class Command:
    about: str
    example: str
    job: str  # imported only when it runs, so that --help does not wait for Spark
    groups: dict[str, type[Options]]  # by heading, in the order of the job's arguments
    writes: tuple[str, ...] = ()  # the options that name what it writes
    needs_spark: bool = True  # else its first argument is a filesystem


COMMANDS = {
    "generate": Command(
        "Write a synthetic lake of Gaussian clusters.",
        "--output lake/ --rows 1000000 --dims 16 --k 50",
        "kmeans_parallel.jobs.generate:generate",
        {"the lake": GenerateOptions},
        writes=("output",),
    ),
    "fit": Command(
        "Cluster a lake's rows, and publish the model as a new version.",
        "--input lake/ --features 'x*' --k 50 --model models/segments",
        "kmeans_parallel.jobs.fit:fit",
        {
            "input": InputOptions,
            "fitting": FitOptions,
            "publishing": PublishOptions,
            "report": ReportOptions,
        },
        writes=("report", "model"),
    ),
    "sweep": Command(
        "Fit a range of k, recommend one, and publish that model.",
        "--input lake/ --features 'x*' --k 2..40 --model models/segments",
        "kmeans_parallel.jobs.sweep:sweep",
        {
            "input": InputOptions,
            "fitting": SweepOptions,
            "publishing": PublishOptions,
            "report": ReportOptions,
        },
        writes=("report", "model"),
    ),
    "evaluate": Command(
        "Measure a model on any rows, and say whether its clusters are real.",
        "--input lake/ --model models/segments",
        "kmeans_parallel.jobs.evaluate:evaluate",
        {
            "input": InputOptions,
            "model": ModelOptions,
            "rows": RowOptions,
            "evaluation": EvaluateOptions,
            "segments": SegmentOptions,
            "checks": CheckOptions,
            "report": ReportOptions,
        },
        writes=("report", "segments"),
    ),
    "predict": Command(
        "Write a lake's rows again, each with its cluster and distance.",
        "--input lake/ --model models/segments --output labelled/",
        "kmeans_parallel.jobs.predict:predict",
        {
            "input": InputOptions,
            "model": ModelOptions,
            "rows": RowOptions,
            "output": PredictOptions,
            "checks": CheckOptions,
        },
        writes=("output", "output_table"),
    ),
    "versions": Command(
        "List a model's versions.",
        "--model models/segments",
        "kmeans_parallel.jobs.versions:versions",
        {"model": StoreOptions},
        needs_spark=False,
    ),
    "rollback": Command(
        "Make another version of a model the current one.",
        "--model models/segments",
        "kmeans_parallel.jobs.versions:rollback",
        {"model": RollbackOptions},
        writes=("model",),
        needs_spark=False,
    ),
    "prune": Command(
        "Remove a model's old versions.",
        "--model models/segments --keep-last 10",
        "kmeans_parallel.jobs.versions:prune",
        {"model": PruneOptions},
        writes=("model",),
        needs_spark=False,
    ),
    "export": Command(
        "Write a model's centers for NumPy, faiss or SQL.",
        "--model models/segments --output centers.npy",
        "kmeans_parallel.jobs.export:export",
        {"model": ModelOptions, "output": ExportOptions},
        writes=("output",),
        needs_spark=False,
    ),
}
