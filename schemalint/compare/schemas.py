"""The schemas of a grid. The first names the labels, and the others answer to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from schemalint.compare.asking import as_first as as_first
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant


@dataclass(frozen=True)
class ComparedSchema:
    """`names` maps each labelled field of the first schema to this one's field for it."""

    title: str
    target: Target
    variant: Variant
    names: dict[str, str]


def first_labels(targets: Sequence[Target], labels: Mapping[str, str]) -> dict[str, str]:
    """The `--label` options that are not meant for one of the other schemas alone."""
    first, *others = (set(target.schema.root.names) for target in targets)
    elsewhere = set().union(*others) - first
    return {field: column for field, column in labels.items() if field not in elsewhere}


def match_schemas(
    targets: Sequence[Target],
    labelled: list[str],
    labels: Mapping[str, str],
    notices: list[str],
) -> list[ComparedSchema]:
    schemas = []
    for title, target in zip(_titles(targets), targets, strict=True):
        variant = target.variant()
        names = _match(variant, labelled, labels)
        if not names:
            raise SchemalintError(
                f"{title} has no field for the label {labelled[0]!r}: "
                f"name one with --label FIELD={labels.get(labelled[0], labelled[0])}"
            )
        for name in labelled:
            if name not in names:
                notices.append(f"{title} has no field for {name}, and is scored without it")
            elif names[name] != name:
                notices.append(f"{title}.{names[name]} is scored against the labels of {name}")
        schemas.append(ComparedSchema(title, target, variant, names))
    return schemas


def _match(variant: Variant, labelled: list[str], labels: Mapping[str, str]) -> dict[str, str]:
    fields = variant.schema.root.names
    names = {name: name for name in labelled if name in fields}
    by_column = {fold(labels.get(name, name)): name for name in labelled}
    for field in (field for field in fields if field not in names.values()):
        column = fold(labels.get(field, variant.wire_name(variant.name, field)))
        if column in by_column:
            names.setdefault(by_column[column], field)
        elif field in labels:
            raise SchemalintError(
                f"--label {field}={labels[field]}: every schema is scored on the same labels, "
                "and the first does not use that column"
            )
    missing = [name for name in labelled if name not in names]
    taken = {*names.values(), *_reasoning_fields(variant)}
    spare = [field for field in fields if field not in taken]
    if len(missing) == len(spare) == 1:
        names[missing[0]] = spare[0]
    return names


def _reasoning_fields(variant: Variant) -> list[str]:
    return [field.name for field in variant.schema.root.fields if field.is_reasoning]


def _titles(targets: Sequence[Target]) -> Iterable[str]:
    """Class names, told apart by file where they clash, and failing that by position."""
    names = [target.name for target in targets]
    by_file = [f"{s.path.name}:{s.name}" if s.path else s.name for s in targets]
    for position, (name, with_file) in enumerate(zip(names, by_file, strict=True), 1):
        if names.count(name) == 1:
            yield name
        else:
            yield with_file if by_file.count(with_file) == 1 else f"{name} ({position})"
