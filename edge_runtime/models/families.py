"""The registry of model families. A bundle's manifest names its family, so these names never change."""

from enum import Enum, auto
from typing import NamedTuple


class Task(Enum):
    """What a family's models answer. Families with the same task are read and run by the same code."""

    WINDOW_BETA = auto()
    """The reliability index of a site's members, from a window of samples."""
    MEMBER_BETA = auto()
    """The reliability index of members like those in a user's labelled table."""
    DAMAGE_CLASS = auto()
    STRENGTH = auto()
    """What a laboratory test or a design search would give for a member."""
    OWN_OUTPUTS = auto()
    """Whatever the user's own network gives."""
    WINDOW_OUTPUTS = auto()
    """The same, from a window of a site's samples."""


class ModelFamily(NamedTuple):
    task: Task
    command: str
    """The `spanwatch` command that makes its bundles."""
    format_version: int = 1
    """The oldest format whose readers can run it. Its bundles say this, so older devices still take them."""


RELIABILITY = "reliability"
MEMBER_TABLE = "member-table"
INFERRED_MEMBER = "inferred-member"
DAMAGE = "damage"
CFST = "cfst"
ECC = "ecc"
FRP_BEAM = "frp-beam"
RC_BEAM = "rc-beam"
STRENGTH_TABLE = "table"
CONVERTED = "converted"
SITE_NETWORK = "site-network"

FAMILIES = {
    RELIABILITY: ModelFamily(Task.WINDOW_BETA, "train reliability"),
    MEMBER_TABLE: ModelFamily(Task.MEMBER_BETA, "train reliability"),
    INFERRED_MEMBER: ModelFamily(Task.WINDOW_BETA, "train reliability", format_version=2),
    DAMAGE: ModelFamily(Task.DAMAGE_CLASS, "train damage"),
    CFST: ModelFamily(Task.STRENGTH, "train cfst"),
    ECC: ModelFamily(Task.STRENGTH, "train ecc"),
    FRP_BEAM: ModelFamily(Task.STRENGTH, "train ecc"),
    RC_BEAM: ModelFamily(Task.STRENGTH, "train rc-beam"),
    STRENGTH_TABLE: ModelFamily(Task.STRENGTH, "train table"),
    CONVERTED: ModelFamily(Task.OWN_OUTPUTS, "convert"),
    SITE_NETWORK: ModelFamily(Task.WINDOW_OUTPUTS, "convert", format_version=2),
}


def task_of(family: str) -> Task | None:
    """Gives None for a family that a user named in `export_bundle`."""
    return FAMILIES[family].task if family in FAMILIES else None


def commands_for(task: Task) -> list[str]:
    return list(dict.fromkeys(family.command for family in FAMILIES.values() if family.task is task))
