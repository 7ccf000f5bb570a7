from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class CronjobsConfig(AppConfig):
    name = "cronjobs"
    verbose_name = _("Jobs")

    def ready(self) -> None:
        for module in ("commands", "receivers", "tools", "trigger"):
            import_module(f"cronjobs.{module}")
