import uuid

import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import accounts.models
import accounts.toolsets
import hermes_core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                (
                    "username",
                    models.CharField(
                        blank=True,
                        help_text="Only for someone who signs in to the web chat or the console.",
                        max_length=150,
                        null=True,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                (
                    "email",
                    models.EmailField(blank=True, max_length=254, verbose_name="email address"),
                ),
                (
                    "language",
                    models.CharField(
                        blank=True,
                        choices=[("en", "English"), ("zh-hans", "简体中文")],
                        help_text="If empty, the platform's or the browser's.",
                        max_length=10,
                        verbose_name="language",
                    ),
                ),
                (
                    "role_is_automatic",
                    models.BooleanField(
                        default=False,
                        help_text="Member while paired or allowlisted, else guest. Choosing a role ends this.",
                        verbose_name="role follows admission",
                    ),
                ),
                (
                    "is_service",
                    models.BooleanField(
                        default=False,
                        help_text="A program, which uses API keys.",
                        verbose_name="service account",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Turning this off beats every allowlist and key.",
                        verbose_name="enabled",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="created"
                    ),
                ),
            ],
            options={
                "verbose_name": "person",
                "verbose_name_plural": "people",
            },
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                ("slug", models.SlugField(primary_key=True, serialize=False, verbose_name="name")),
                ("rights", models.JSONField(blank=True, default=list, verbose_name="rights")),
                (
                    "toolsets",
                    models.JSONField(
                        blank=True,
                        default=list,
                        validators=[accounts.toolsets.validate],
                        verbose_name="toolsets",
                    ),
                ),
                (
                    "commands",
                    models.JSONField(
                        blank=True, default=accounts.toolsets.everything, verbose_name="commands"
                    ),
                ),
                ("model_names", models.JSONField(blank=True, default=list, verbose_name="models")),
                (
                    "messages_per_minute",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="For each person. 0 sets no limit.",
                        verbose_name="messages a minute",
                    ),
                ),
                (
                    "needs_second_factor",
                    models.BooleanField(
                        default=False,
                        help_text="Until they add a code app or a passkey, they can open no other page.",
                        verbose_name="require a second factor",
                    ),
                ),
            ],
            options={
                "verbose_name": "role",
                "verbose_name_plural": "roles",
                "ordering": ["slug"],
            },
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="What the key is for.", max_length=100, verbose_name="name"
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("lineage", models.UUIDField(default=uuid.uuid4, editable=False)),
                (
                    "hint",
                    models.CharField(
                        blank=True, editable=False, max_length=12, verbose_name="starts with"
                    ),
                ),
                (
                    "scopes",
                    models.JSONField(default=accounts.models.usual_scopes, verbose_name="scopes"),
                ),
                (
                    "per_minute",
                    models.PositiveIntegerField(
                        default=600, help_text="0 sets no limit.", verbose_name="requests a minute"
                    ),
                ),
                ("expires_at", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                (
                    "used_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="last used"),
                ),
                (
                    "variable",
                    models.CharField(
                        blank=True, editable=False, max_length=100, verbose_name="locked by"
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="created"
                    ),
                ),
                (
                    "revoked_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="revoked"),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="keys",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="owner",
                    ),
                ),
            ],
            options={
                "verbose_name": "API key",
                "verbose_name_plural": "API keys",
            },
        ),
        migrations.AddField(
            model_name="user",
            name="role",
            field=models.ForeignKey(
                default="member",
                on_delete=django.db.models.deletion.PROTECT,
                to="accounts.role",
                verbose_name="role",
            ),
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="time"),
                ),
                ("actor_name", models.CharField(max_length=200, verbose_name="who")),
                ("via", models.CharField(max_length=50, verbose_name="through")),
                ("action", models.CharField(max_length=50, verbose_name="action")),
                (
                    "subject_type",
                    models.CharField(blank=True, max_length=100, verbose_name="kind of subject"),
                ),
                (
                    "subject_id",
                    models.CharField(blank=True, max_length=100, verbose_name="id of subject"),
                ),
                (
                    "subject_name",
                    models.CharField(blank=True, max_length=200, verbose_name="subject"),
                ),
                ("details", models.JSONField(default=dict, verbose_name="details")),
                (
                    "actor",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit trail",
                "indexes": [
                    models.Index(fields=["at"], name="accounts_au_at_7cbe85_idx"),
                    models.Index(fields=["action", "at"], name="accounts_au_action_05454b_idx"),
                    models.Index(fields=["via", "at"], name="accounts_au_via_b6b192_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Repeat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("fingerprint", models.CharField(max_length=64)),
                ("status", models.PositiveSmallIntegerField(null=True)),
                ("body", hermes_core.fields.EncryptedJSONField(null=True)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "key"), name="one_answer_per_key")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="user",
            index=models.Index(fields=["name"], name="accounts_us_name_f6626a_idx"),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("username"),
                name="one_username_in_any_case",
                violation_error_message="Someone already has that username.",
            ),
        ),
    ]
