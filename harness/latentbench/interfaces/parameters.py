"""Declaration of plugin parameters."""

from dataclasses import field


def parameter[T](
    default: T,
    doc: str,
    *,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    lt: float | None = None,
) -> T:
    """Declare a dataclass field as a parameter of a model, dataset or metric.

    Args:
        default: Default value.
        doc: Help text, which `latentbench show` prints.
        ge: Inclusive lower bound.
        gt: Exclusive lower bound.
        le: Inclusive upper bound.
        lt: Exclusive upper bound.

    Returns:
        A `dataclasses.field` whose metadata contains the help text and the bounds.
    """
    limits = {"ge": ge, "gt": gt, "le": le, "lt": lt}
    bounds = {name: limit for name, limit in limits.items() if limit is not None}
    return field(default=default, metadata={"doc": doc, "bounds": bounds})
