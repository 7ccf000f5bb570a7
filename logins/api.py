from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.rest import Editable, Removable, Rows, parse
from accounts.rights import Right
from hermes_core.rows import assign
from logins import actions
from logins.models import IdentityProvider, Invitation, MailServer
from logins.views import whole_link


class InvitationShape(Rows):
    link = serializers.CharField(read_only=True, default=None, allow_null=True)

    class Meta:
        model = Invitation
        fields = ["id", "link", "name", "email", "role", "person", "invited_by", "expires_at"]


class Invitations(Removable):
    right = Right.MANAGE_PEOPLE
    queryset = Invitation.objects.all()
    serializer_class = InvitationShape
    remove = staticmethod(actions.withdraw)

    def create(self, request: Request) -> Response:
        """The link is in this answer alone, for you to pass on."""
        invitation = Invitation(**parse(InvitationShape, request))
        link = whole_link(request, actions.invite(invitation, by=self.by))
        return Response(InvitationShape(invitation).data | {"link": link}, status=201)


class WithOneSecret(Editable, Removable):
    right = Right.MANAGE_PEOPLE
    secret: str

    def store(self, row: Any, data: dict[str, Any]) -> None:
        secret = data.pop(self.secret, "")
        assign(row, data)
        self.save(row, secret, by=self.by)


class IdentityProviderShape(Rows):
    class Meta:
        model = IdentityProvider
        fields = "__all__"
        extra_kwargs = {"client_secret": {"write_only": True}}


class IdentityProviders(WithOneSecret):
    queryset = IdentityProvider.objects.all()
    serializer_class = IdentityProviderShape
    secret = "client_secret"  # noqa: S105
    save = staticmethod(actions.save_provider)
    remove = staticmethod(actions.remove_provider)


class MailServerShape(Rows):
    class Meta:
        model = MailServer
        fields = "__all__"
        extra_kwargs = {"password": {"write_only": True}}


class MailServers(WithOneSecret):
    queryset = MailServer.objects.all()
    serializer_class = MailServerShape
    secret = "password"  # noqa: S105
    save = staticmethod(actions.save_mail_server)
    remove = staticmethod(actions.remove_mail_server)
