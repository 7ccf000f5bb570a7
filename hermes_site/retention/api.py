from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.rest import Guarded, Rows, parse
from accounts.rights import Right
from hermes_core.rows import assign
from hermes_site.retention.actions import save_retention
from hermes_site.retention.models import VARIABLES, Retention


class RetentionShape(Rows):
    class Meta:
        model = Retention
        fields = list(VARIABLES)


class RetentionSettings(Guarded):
    right = Right.MANAGE_PEOPLE
    serializer_class = RetentionShape

    @action(detail=False, methods=["get", "patch"], url_path="settings", pagination_class=None)
    @extend_schema(request=RetentionShape)
    def set_up(self, request: Request) -> Response:
        """Null keeps everything."""
        retention = Retention.current()
        if request.method == "PATCH":
            assign(retention, parse(RetentionShape, request))
            save_retention(retention, by=self.by)
        return Response(RetentionShape(retention).data)
