from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from accounts.console import (
    FOLDED,
    Button,
    Page,
    actor,
    names_field,
    secret_field,
    switch,
    toolsets_field,
)
from accounts.rights import Right
from agent import actions
from agent.models import Profile, Provider
from hermes_core.errors import Refused

ANSWERED = _("The model answered: %s")


class ProviderForm(forms.ModelForm):
    key = secret_field(_("API key"))
    test_first = switch(_("Test before saving"))


@admin.register(Provider)
class ProvidersPage(Page):
    right = Right.MANAGE_PROVIDERS
    about = _("The models that the agent asks. If one fails, the next stands in.")
    search_fields = ["name", "model"]
    list_filter = ["purpose"]
    save = staticmethod(actions.save_provider)
    remove = staticmethod(actions.remove_provider)
    form = ProviderForm
    list_display = ["name", "model", "purpose", "address", "priority", "variable"]
    buttons = [
        Button("test", _("Test"), actions.try_provider, ANSWERED, actions.can_be_tried),
        Button("sign_in", _("Sign in"), shown_if=lambda provider: provider.service.login),
    ]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        prices = ["input_price", "cached_price", "output_price", "call_price"]
        if self.is_locked(obj):
            shown = ["name", "preset", "base_url", "model", "context_tokens", "variable"]
            return [(None, {"fields": shown + prices})]
        more = ["purpose", "priority", "context_tokens", "most_output_tokens", "voice", "login_url"]
        more += ["starts_in_thought", "is_reserved"]
        return [
            (None, {"fields": ["name", "preset", "base_url", "key", "model", "test_first"]}),
            (_("Purpose and limits"), {"fields": more, **FOLDED}),
            (_("Prices"), {"fields": prices, **FOLDED}),
        ]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        actions.set_key(obj, "api_key", form.cleaned_data["key"] or None, field="key")
        wants_test = form.cleaned_data["test_first"]
        if obj.service.login and not obj.api_key:
            messages.info(request, _("Now press Sign in on its row."))
        elif wants_test and actions.can_be_tried(obj) and not obj.service.login:
            messages.success(request, ANSWERED % actions.try_provider(obj, by=actor(request)))
        super().save_model(request, obj, form, change)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:pk>/press/sign_in/", self.sign_in), *super().get_urls()]

    def sign_in(self, request: HttpRequest, pk: int) -> HttpResponse:
        """The page posts itself again until the code has been entered."""
        provider = get_object_or_404(Provider, pk=pk)
        step = actions.continue_sign_in if "waiting" in request.POST else actions.start_sign_in
        try:
            if request.method == "POST" and (pending := step(provider, by=actor(request))):
                shown = {name: pending[name] for name in ("url", "user_code", "interval")}
                return self.render(request, "console/sign_in.html", _("Sign in"), **shown)
            if request.method == "POST":
                messages.success(request, _("Signed in."))
        except Refused as refusal:
            messages.error(request, str(refusal))
        return redirect(self.url("changelist"))


class ProfileForm(forms.ModelForm):
    toolsets = toolsets_field()
    skills = names_field(_("Team skills"), _("Names. If empty, it has them all."))


@admin.register(Profile)
class ProfilesPage(Page):
    right = Right.MANAGE_AGENT
    about = _(
        "A named agent, with its persona, model, tools and skills. A platform or a chat picks one."
    )
    search_fields = ["slug"]
    list_select_related = ["provider"]
    save = staticmethod(actions.save_profile)
    remove = staticmethod(actions.remove_profile)
    set_once = ["slug"]
    form = ProfileForm
    fields = ["slug", "persona", "notes", "provider", "toolsets", "skills"]
    list_display = ["slug", "provider"]
