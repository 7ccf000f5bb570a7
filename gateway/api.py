from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import exceptions, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.rest import Changeable, Editable, Guarded, Removable, Rows, Strict, parse
from accounts.rights import Right
from gateway import actions, adapters, settings_forms, status
from gateway.models import (
    Chat,
    CustomCommand,
    Delivery,
    HomeChannel,
    InboxItem,
    Platform,
    ResetPolicy,
)
from hermes_core.rows import assign


class PlatformShape(Rows):
    settings = serializers.DictField(required=False, write_only=True)

    class Meta:
        model = Platform
        fields = ["slug", "kind", "is_enabled", "strangers", "profile", "toolsets", "settings"]
        fields += Platform.names()

    def validate_kind(self, kind: str) -> str:
        if isinstance(self.instance, Platform) and kind != self.instance.kind:
            raise exceptions.ValidationError(_("This cannot be changed."))
        return kind

    def to_representation(self, instance: Platform) -> dict[str, Any]:
        now = status.of(instance)
        return super().to_representation(instance) | {
            "settings": settings_forms.visible(instance),
            "locked": {name: value["variable"] for name, value in instance.overrides.items()}
            | instance.locks,
            "state": now.state,
            "state_detail": now.detail,
        }


class LoginShape(serializers.Serializer):
    code = serializers.CharField(read_only=True)
    question = serializers.CharField(read_only=True)
    answer = serializers.CharField(write_only=True)


class Platforms(Editable, Removable):
    right = Right.MANAGE_PLATFORMS
    queryset = Platform.objects.all()
    serializer_class = PlatformShape
    remove = staticmethod(actions.remove_platform)

    def get_queryset(self) -> QuerySet[Platform]:
        return status.platforms()

    def store(self, row: Platform, data: dict[str, Any]) -> None:
        changes = data.pop("settings", {})
        usual = adapters.load(data["kind"]).manners if row._state.adding else {}
        assign(row, {**usual, **data})
        settings_forms.change(row, changes)
        actions.save_platform(row, by=self.by)

    @extend_schema(responses=inline_serializer("Account", {"account": serializers.CharField()}))
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        return Response({"account": actions.verify_platform(self.get_object(), by=self.by)})

    @extend_schema(request=LoginShape, responses=LoginShape)
    @action(detail=True, methods=["get", "post"])
    def login(self, request: Request, pk: str) -> Response:
        """For admins: the code to show as a QR code, or a question that takes an answer."""
        if request.method == "POST":
            actions.answer_login(
                self.get_object(), parse(LoginShape, request)["answer"], by=self.by
            )
        platform = self.get_object()
        question = platform.state_detail if platform.asks_admin else ""
        return Response({"code": actions.login_code(platform, by=self.by), "question": question})


class HomeShape(Rows):
    class Meta:
        model = HomeChannel
        fields = ["id", "platform", "chat_id", "thread_id", "name", "variable"]


class Homes(Editable, Removable):
    right = Right.MANAGE_PLATFORMS
    queryset = HomeChannel.objects.all()
    serializer_class = HomeShape
    save = staticmethod(actions.save_home)
    remove = staticmethod(actions.remove_home)


class DeliveryShape(Rows):
    platform = serializers.CharField(source="chat.platform_id")
    chat_id = serializers.CharField(source="chat.remote_id")

    class Meta:
        model = Delivery
        fields = ["id", "platform", "chat_id", "thread_id", "turn", "state", "tries", "may_repeat"]
        fields += ["is_given_up", "error", "queued_at", "not_before", "finished_at"]


class Deliveries(Removable):
    right = Right.MANAGE_PLATFORMS
    queryset = Delivery.objects.select_related("chat")
    serializer_class = DeliveryShape
    filterset_fields = ["state", "is_given_up"]
    remove = staticmethod(actions.discard_delivery)

    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        actions.retry_delivery(delivery := self.get_object(), by=self.by)
        return self.show(delivery)


class EventShape(Rows):
    class Meta:
        model = InboxItem
        fields = ["id", "source", "key", "outcome", "turn", "error", "received_at"]


class Inbox(Removable):
    right = Right.MANAGE_PLATFORMS
    queryset = InboxItem.objects.all()
    serializer_class = EventShape
    filterset_fields = ["source", "outcome"]
    remove = staticmethod(actions.discard_event)

    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        return self.show(actions.retry_event(self.get_object(), by=self.by))


class ChatShape(Rows):
    class Meta:
        model = Chat
        read_only_fields = ["platform", "remote_id", "name", "is_room"]
        fields = ["id", *read_only_fields, "profile", "provider", "instructions", "variable"]


class Chats(Changeable):
    right = Right.MANAGE_PLATFORMS
    queryset = Chat.objects.all()
    serializer_class = ChatShape
    filterset_fields = ["platform", "is_room"]
    save = staticmethod(actions.save_chat)


class PolicyShape(Rows):
    class Meta:
        model = ResetPolicy
        fields = ["id", "platform", "chat_type", "mode", "idle_minutes", "at_hour", "notifies"]


class ResetPolicies(Editable, Removable):
    right = Right.MANAGE_PLATFORMS
    queryset = ResetPolicy.objects.all()
    serializer_class = PolicyShape
    save = staticmethod(actions.save_policy)
    remove = staticmethod(actions.remove_policy)


class CommandShape(Rows):
    class Meta:
        model = CustomCommand
        fields = ["name", "aliases", "summary", "kind", "text", "roles"]


class Commands(Editable, Removable):
    right = Right.MANAGE_AGENT
    queryset = CustomCommand.objects.all()
    serializer_class = CommandShape
    save = staticmethod(actions.save_command)
    remove = staticmethod(actions.remove_command)


class OutgoingShape(Strict):
    target = serializers.CharField(max_length=1000)
    text = serializers.CharField(write_only=True)


class Messages(Guarded):
    right = None
    serializer_class = OutgoingShape

    @extend_schema(responses={202: OutgoingShape})
    def create(self, request: Request) -> Response:
        """Send Markdown to chats. Needs the toolset `messaging`."""
        asked = parse(OutgoingShape, request)
        addresses = actions.send_to(asked["target"], asked["text"], by=self.by)
        return Response({"target": ",".join(map(str, addresses))}, status=202)
