"""Where Hermes kept commands from all but a platform's admins, the others get a narrower role."""

from collections.abc import Collection
from typing import Any

from accounts import actions
from accounts.models import Role
from gateway.models import Platform
from hermes_site.importing import ledger, people
from hermes_site.importing.people import BY
from hermes_site.importing.source import Source, listed
from pairing.models import EVERYONE, AllowlistEntry, Identity


def limit_commands(source: Source, known_before: Collection[int]) -> None:
    """`known_before` are the identities that the site had, whose roles stay."""
    for platform in source.platforms():
        if not (gates := _gates(source, platform)):
            continue
        admins = set.intersection(*(ids for ids, _commands in gates))
        commands = set.intersection(*(names for _ids, names in gates))
        for sender_id in sorted(_members(platform) - admins):
            with source.report.attempt(f"The role of {platform} {sender_id}"):
                if not ledger.is_new("role", platform.slug, sender_id):
                    continue
                identity = people.identity_of(platform, sender_id)
                if identity.pk not in known_before:
                    identity.person.role = role = _role(platform, commands)
                    actions.save_person(identity.person, by=BY)
                    source.remark(
                        f"A user of {platform}",
                        f"has the role {role}, with only the commands that Hermes allowed. "
                        "Whoever is let in later is a member, with them all.",
                    )


def _gates(source: Source, platform: Platform) -> list[tuple[set[str], set[str]]]:
    """The admins, and the others' commands: in direct chats, and in rooms."""
    keys: dict[str, Any] = {}
    for section in (*(layer.platforms for layer in source.config.layers), source.config.config):
        if isinstance(block := section.others().get(platform.kind), dict):
            keys |= (extra if isinstance(extra := block.get("extra"), dict) else {}) | block

    def words(key: str) -> list[str]:
        return list(listed(keys.get(key)))

    return [
        (
            set(map(platform.adapter_class.usual_id, admins)),
            {name.lstrip("/").lower() for name in words(f"{where}user_allowed_commands")},
        )
        for where in ("", "group_")
        if (admins := words(f"{where}allow_admin_from"))
    ]


def _members(platform: Platform) -> set[str]:
    entries = AllowlistEntry.objects.filter(platform=platform.slug)
    entries = entries.exclude(sender_id=EVERYONE).exclude(sender_id__startswith="role:")
    known = Identity.objects.filter(platform=platform.slug, person__role=Role.MEMBER)
    return {row.sender_id for rows in (entries, known) for row in rows}


def _role(platform: Platform, commands: set[str]) -> Role:
    slug = f"{platform.slug}-user"
    if stored := Role.objects.filter(slug=slug).first():
        return stored
    role = Role.objects.get(slug=Role.MEMBER)
    role.slug, role.commands, role._state.adding = slug, sorted(commands), True
    return actions.save_role(role, by=BY)
