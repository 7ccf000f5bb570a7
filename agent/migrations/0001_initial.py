from decimal import Decimal

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import accounts.toolsets
import agent.models.work
import agent.providers.presets
import hermes_core.fields
import hermes_core.validators


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("chat_sessions", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Context",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="chat_sessions.session",
                    ),
                ),
                ("system_prompt", models.TextField(blank=True)),
                ("todos", models.JSONField(default=list)),
                ("summary", models.TextField(blank=True)),
                ("cut_turn", models.BigIntegerField(default=0)),
                ("cut_message", models.BigIntegerField(default=0)),
                ("browser_worker", models.CharField(blank=True, max_length=100)),
                ("may_delegate", models.BooleanField(default=False)),
                ("reports_later", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Errand",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("worker", models.CharField(max_length=100)),
                ("handler", models.CharField(max_length=50)),
                ("payload", hermes_core.fields.EncryptedJSONField()),
                ("is_taken", models.BooleanField(default=False)),
                ("result", hermes_core.fields.EncryptedJSONField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Provider",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                (
                    "preset",
                    models.CharField(
                        choices=agent.providers.presets.choices,
                        default="custom",
                        max_length=30,
                        verbose_name="service",
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="Empty for the service's own. Or such as http://127.0.0.1:11434/v1.",
                        max_length=500,
                        validators=[hermes_core.validators.validate_base_url],
                        verbose_name="address",
                    ),
                ),
                (
                    "api_key",
                    hermes_core.fields.EncryptedTextField(
                        blank=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[!-~]*\\Z",
                                "A key or token has only ASCII characters, and no spaces.",
                            )
                        ],
                        verbose_name="API key",
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="As the server names it.", max_length=200, verbose_name="model"
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("chat", "Chat"),
                            ("vision", "Looking at images"),
                            ("compression", "Summarising long conversations"),
                            ("titles", "Naming conversations"),
                            ("images", "Making images"),
                            ("speech", "Text to speech"),
                            ("transcription", "Speech to text"),
                        ],
                        default="chat",
                        max_length=20,
                        verbose_name="purpose",
                    ),
                ),
                (
                    "priority",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="The lowest number is asked first. The others stand in when it fails.",
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="priority",
                    ),
                ),
                (
                    "is_reserved",
                    models.BooleanField(
                        default=False, verbose_name="only for chats and profiles that name it"
                    ),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(
                        default=128000,
                        validators=[django.core.validators.MinValueValidator(2000)],
                        verbose_name="context length",
                    ),
                ),
                (
                    "most_output_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens. If empty, 8192 wherever a budget or the API needs a number.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(256)],
                        verbose_name="longest reply",
                    ),
                ),
                (
                    "starts_in_thought",
                    models.BooleanField(
                        default=False,
                        help_text="Some servers send only the closing tag. Nothing is then shown before it.",
                        verbose_name="its replies start inside a think block",
                    ),
                ),
                (
                    "voice",
                    models.CharField(
                        blank=True, help_text="For speech.", max_length=100, verbose_name="voice"
                    ),
                ),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="Per million tokens, in your budgets' currency.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="price of input",
                    ),
                ),
                (
                    "cached_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="price of cached input",
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="price of output",
                    ),
                ),
                (
                    "call_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="For images and speech.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="price of a call",
                    ),
                ),
                (
                    "login_url",
                    models.CharField(
                        blank=True,
                        help_text="For a service with a sign-in, if it is not at its usual address.",
                        max_length=500,
                        validators=[hermes_core.validators.validate_base_url],
                        verbose_name="sign-in address",
                    ),
                ),
                (
                    "variable",
                    models.CharField(
                        blank=True, editable=False, max_length=100, verbose_name="locked by"
                    ),
                ),
            ],
            options={
                "verbose_name": "model provider",
                "verbose_name_plural": "model providers",
                "ordering": [
                    "is_reserved",
                    models.OrderBy(
                        django.db.models.functions.text.Lower("variable"), descending=True
                    ),
                    "priority",
                    "id",
                ],
            },
        ),
        migrations.CreateModel(
            name="McpServer",
            fields=[
                (
                    "name",
                    models.SlugField(
                        max_length=30, primary_key=True, serialize=False, verbose_name="name"
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        blank=True,
                        help_text="For streamable HTTP.",
                        max_length=500,
                        validators=[hermes_core.validators.validate_base_url],
                        verbose_name="address",
                    ),
                ),
                (
                    "command",
                    models.CharField(
                        blank=True,
                        help_text="For stdio. It runs on the worker, outside the sandbox, so only admins set it.",
                        max_length=1000,
                        verbose_name="command",
                    ),
                ),
                ("credentials", hermes_core.fields.EncryptedJSONField(blank=True, default=dict)),
                (
                    "is_personal",
                    models.BooleanField(
                        default=False,
                        help_text="Its tools are then offered only to those who do, and never in a room.",
                        verbose_name="each person has their own credentials",
                    ),
                ),
                ("include", models.JSONField(blank=True, default=list)),
                ("exclude", models.JSONField(blank=True, default=list)),
                (
                    "seconds",
                    models.PositiveIntegerField(
                        default=300,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1200),
                        ],
                        verbose_name="seconds for a call",
                    ),
                ),
                ("is_enabled", models.BooleanField(default=True, verbose_name="enabled")),
                ("tools", models.JSONField(blank=True, default=list, editable=False)),
                (
                    "trouble",
                    models.TextField(blank=True, editable=False, verbose_name="last trouble"),
                ),
                (
                    "variable",
                    models.CharField(
                        blank=True, editable=False, max_length=100, verbose_name="locked by"
                    ),
                ),
            ],
            options={
                "verbose_name": "MCP server",
                "verbose_name_plural": "MCP servers",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False),
                ),
                ("by_name", models.CharField(max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="Remnant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scope_id", models.UUIDField()),
                (
                    "store",
                    models.CharField(
                        choices=[("ssh", "the SSH host"), ("honcho", "Honcho")], max_length=20
                    ),
                ),
                ("trouble", models.CharField(blank=True, max_length=300)),
            ],
        ),
        migrations.CreateModel(
            name="Toolbox",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(
                        default=1, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "sandbox",
                    models.CharField(
                        choices=[
                            ("bubblewrap", "bubblewrap, on the worker's machine"),
                            ("ssh", "bubblewrap, on another machine, over SSH"),
                            ("docker", "Docker"),
                            ("podman", "Podman"),
                            (
                                "host",
                                "No sandbox: commands can read the site's secrets and everyone's data",
                            ),
                        ],
                        default="bubblewrap",
                        max_length=20,
                        verbose_name="sandbox",
                    ),
                ),
                (
                    "image",
                    models.CharField(
                        default="python:3.13",
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.:/@-]*\\Z", "Give one word, with no spaces."
                            )
                        ],
                        verbose_name="container image",
                    ),
                ),
                (
                    "ssh_host",
                    models.CharField(
                        blank=True,
                        max_length=255,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.:/@-]*\\Z", "Give one word, with no spaces."
                            )
                        ],
                        verbose_name="SSH host",
                    ),
                ),
                (
                    "ssh_user",
                    models.CharField(
                        blank=True,
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.:/@-]*\\Z", "Give one word, with no spaces."
                            )
                        ],
                        verbose_name="SSH user",
                    ),
                ),
                (
                    "ssh_port",
                    models.PositiveIntegerField(
                        default=22,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(65535),
                        ],
                        verbose_name="SSH port",
                    ),
                ),
                (
                    "ssh_key",
                    models.CharField(
                        blank=True, max_length=500, verbose_name="path of the SSH key"
                    ),
                ),
                (
                    "command_seconds",
                    models.PositiveIntegerField(
                        default=180,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1200),
                        ],
                        verbose_name="seconds for a command",
                    ),
                ),
                (
                    "memory_mb",
                    models.PositiveIntegerField(
                        default=2048,
                        validators=[
                            django.core.validators.MinValueValidator(64),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="memory, MB",
                    ),
                ),
                (
                    "processes",
                    models.PositiveIntegerField(
                        default=256,
                        validators=[
                            django.core.validators.MinValueValidator(16),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="processes",
                    ),
                ),
                (
                    "file_mb",
                    models.PositiveIntegerField(
                        default=1024,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="largest file, MB",
                    ),
                ),
                (
                    "asks_first",
                    models.BooleanField(default=True, verbose_name="ask before dangerous commands"),
                ),
                (
                    "answer_seconds",
                    models.PositiveIntegerField(
                        default=3600,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(604800),
                        ],
                        verbose_name="seconds to wait for an approval or an answer",
                    ),
                ),
                (
                    "denied_commands",
                    models.TextField(
                        blank=True,
                        help_text="One a line, with * for anything.",
                        verbose_name="commands that never run",
                    ),
                ),
                (
                    "search",
                    models.CharField(
                        blank=True,
                        choices=[("searxng", "SearXNG"), ("brave", "Brave"), ("tavily", "Tavily")],
                        max_length=20,
                        verbose_name="search service",
                    ),
                ),
                (
                    "search_url",
                    models.CharField(
                        blank=True,
                        help_text="SearXNG needs one, with JSON switched on.",
                        max_length=500,
                        validators=[hermes_core.validators.validate_base_url],
                        verbose_name="search address",
                    ),
                ),
                (
                    "search_key",
                    hermes_core.fields.EncryptedTextField(
                        blank=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[!-~]*\\Z",
                                "A key or token has only ASCII characters, and no spaces.",
                            )
                        ],
                        verbose_name="search key",
                    ),
                ),
                (
                    "honcho_url",
                    models.CharField(
                        blank=True,
                        help_text="With this or a key, conversations go to Honcho.",
                        max_length=500,
                        validators=[hermes_core.validators.validate_base_url],
                        verbose_name="Honcho address",
                    ),
                ),
                (
                    "honcho_key",
                    hermes_core.fields.EncryptedTextField(
                        blank=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[!-~]*\\Z",
                                "A key or token has only ASCII characters, and no spaces.",
                            )
                        ],
                        verbose_name="Honcho key",
                    ),
                ),
                (
                    "instructions",
                    models.TextField(
                        blank=True,
                        help_text="Added to the prompt of every turn.",
                        verbose_name="instructions",
                    ),
                ),
                (
                    "notes_characters",
                    models.PositiveIntegerField(
                        default=2200,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="characters of notes for an audience",
                    ),
                ),
                (
                    "person_characters",
                    models.PositiveIntegerField(
                        default=1375,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="characters of notes about a person",
                    ),
                ),
                (
                    "summary_percent",
                    models.PositiveIntegerField(
                        default=60,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="summarise at this percentage of the context",
                    ),
                ),
                (
                    "kept_messages",
                    models.PositiveIntegerField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(10000),
                        ],
                        verbose_name="latest messages that a summary spares",
                    ),
                ),
                (
                    "skill_sources",
                    models.TextField(
                        blank=True,
                        help_text="Git or archive addresses, one a line.",
                        verbose_name="sources of skills",
                    ),
                ),
                ("locks", models.JSONField(blank=True, default=dict, editable=False)),
            ],
            options={
                "verbose_name": "tools",
                "verbose_name_plural": "tools",
            },
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                (
                    "scope",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="chat_sessions.scope",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "is_pooled",
                    models.BooleanField(
                        default=False,
                        help_text="Otherwise each person gets this much.",
                        verbose_name="the role shares it",
                    ),
                ),
                (
                    "job",
                    models.CharField(
                        blank=True,
                        help_text="With no person, role or job, the budget is the whole team's.",
                        max_length=50,
                        verbose_name="job",
                    ),
                ),
                (
                    "period",
                    models.CharField(
                        choices=[("day", "a day"), ("month", "a month")],
                        default="day",
                        max_length=10,
                        verbose_name="period",
                    ),
                ),
                (
                    "tokens",
                    models.PositiveBigIntegerField(blank=True, null=True, verbose_name="tokens"),
                ),
                (
                    "money",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        help_text="Counted by the prices on each model provider.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                        verbose_name="money",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        blank=True,
                        help_text="It replaces what their role gives each person for the same period.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="person",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.role",
                        verbose_name="role",
                    ),
                ),
            ],
            options={
                "verbose_name": "budget",
                "verbose_name_plural": "budgets",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fingerprint", models.CharField(max_length=64)),
                ("file", models.FileField(upload_to=agent.models.work._place_of)),
                (
                    "taken_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="taken"),
                ),
                (
                    "scope",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.scope",
                        verbose_name="workspace",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat_sessions.turn",
                    ),
                ),
            ],
            options={
                "verbose_name": "checkpoint",
                "verbose_name_plural": "checkpoints",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Login",
            fields=[
                (
                    "provider",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="agent.provider",
                    ),
                ),
                ("tokens", hermes_core.fields.EncryptedJSONField(default=dict)),
                ("pending", hermes_core.fields.EncryptedJSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "target",
                    models.CharField(
                        choices=[("memory", "The agent's notes"), ("user", "About the person")],
                        default="memory",
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("text", models.TextField(verbose_name="text")),
                (
                    "scope",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.scope",
                        verbose_name="scope",
                    ),
                ),
            ],
            options={
                "verbose_name": "note",
                "verbose_name_plural": "memory",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Profile",
            fields=[
                (
                    "slug",
                    models.SlugField(
                        help_text='The one named "default" serves where none is set.',
                        primary_key=True,
                        serialize=False,
                        verbose_name="name",
                    ),
                ),
                (
                    "persona",
                    models.TextField(
                        blank=True,
                        help_text="If empty, SOUL.md in the home, or the stock one.",
                        verbose_name="persona",
                    ),
                ),
                (
                    "notes",
                    models.TextField(
                        blank=True,
                        help_text="Read on the platforms and in the chats that have this profile.",
                        validators=[django.core.validators.MaxLengthValidator(10000)],
                        verbose_name="notes",
                    ),
                ),
                (
                    "toolsets",
                    models.JSONField(
                        blank=True,
                        default=accounts.toolsets.everything,
                        validators=[accounts.toolsets.validate],
                        verbose_name="toolsets",
                    ),
                ),
                ("skills", models.JSONField(blank=True, default=list, verbose_name="team skills")),
                (
                    "variable",
                    models.CharField(
                        blank=True, editable=False, max_length=100, verbose_name="locked by"
                    ),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        blank=True,
                        limit_choices_to={"purpose": "chat"},
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="agent.provider",
                        verbose_name="model to ask first",
                    ),
                ),
            ],
            options={
                "verbose_name": "profile",
                "verbose_name_plural": "profiles",
                "ordering": ["slug"],
            },
        ),
        migrations.CreateModel(
            name="Skill",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("content", models.TextField(verbose_name="SKILL.md")),
                ("category", models.CharField(blank=True, max_length=64, verbose_name="category")),
                ("name", models.CharField(editable=False, max_length=64, verbose_name="name")),
                ("description", models.TextField(editable=False, verbose_name="description")),
                ("conditions", models.JSONField(blank=True, default=dict, editable=False)),
                (
                    "is_proposal",
                    models.BooleanField(
                        default=False, editable=False, verbose_name="waits for approval"
                    ),
                ),
                (
                    "changed_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="changed"
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="author",
                    ),
                ),
                (
                    "scope",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.scope",
                        verbose_name="scope",
                    ),
                ),
            ],
            options={
                "verbose_name": "skill",
                "verbose_name_plural": "skills",
                "ordering": ["category", "name"],
            },
        ),
        migrations.CreateModel(
            name="SkillFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.CharField(max_length=255)),
                ("data", models.BinaryField()),
                (
                    "skill",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="files",
                        to="agent.skill",
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.CreateModel(
            name="StandingApproval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rule", models.CharField(max_length=100, verbose_name="rule")),
                (
                    "given_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="given"),
                ),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="person",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.session",
                    ),
                ),
            ],
            options={
                "verbose_name": "standing approval",
                "verbose_name_plural": "standing approvals",
            },
        ),
        migrations.CreateModel(
            name="UsageRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("role", models.CharField(max_length=50, verbose_name="role")),
                ("job", models.CharField(blank=True, max_length=50, verbose_name="job")),
                ("source", models.CharField(blank=True, max_length=50, verbose_name="platform")),
                ("provider", models.CharField(max_length=100, verbose_name="provider")),
                ("model", models.CharField(max_length=200, verbose_name="model")),
                ("purpose", models.CharField(max_length=20, verbose_name="purpose")),
                ("input_tokens", models.PositiveIntegerField(verbose_name="tokens in")),
                (
                    "cached_tokens",
                    models.PositiveIntegerField(default=0, verbose_name="of which cached"),
                ),
                ("output_tokens", models.PositiveIntegerField(verbose_name="tokens out")),
                ("micros", models.PositiveBigIntegerField(default=0)),
                ("milliseconds", models.PositiveIntegerField(default=0)),
                (
                    "is_estimate",
                    models.BooleanField(
                        default=False,
                        help_text="The provider gave no count.",
                        verbose_name="estimated",
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="time"
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="person",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="usage",
                        to="chat_sessions.turn",
                    ),
                ),
            ],
            options={
                "verbose_name": "model call",
                "verbose_name_plural": "usage",
            },
        ),
        migrations.CreateModel(
            name="McpCredential",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("credentials", hermes_core.fields.EncryptedJSONField(default=dict)),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="person",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        to="agent.mcpserver",
                        verbose_name="server",
                    ),
                ),
            ],
            options={
                "verbose_name": "personal MCP credential",
                "verbose_name_plural": "personal MCP credentials",
                "constraints": [
                    models.UniqueConstraint(fields=("server", "person"), name="one_credential")
                ],
            },
        ),
        migrations.CreateModel(
            name="Meter",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("holder", models.BigIntegerField()),
                ("starts", models.DateField()),
                ("tokens", models.BigIntegerField()),
                ("micros", models.BigIntegerField()),
                ("held_tokens", models.BigIntegerField(default=0)),
                ("held_micros", models.BigIntegerField(default=0)),
                ("held_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("has_warned", models.BooleanField(default=False)),
                (
                    "budget",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="meters",
                        to="agent.budget",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("budget", "holder", "starts"), name="one_meter")
                ],
            },
        ),
        migrations.CreateModel(
            name="Process",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("worker", models.CharField(max_length=100, verbose_name="worker")),
                ("command", models.TextField()),
                ("wakes_agent", models.BooleanField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("exited", "Ended"),
                            ("killed", "Killed"),
                            ("lost", "Lost with its worker"),
                        ],
                        default="running",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                ("exit_code", models.IntegerField(null=True, verbose_name="exit code")),
                ("output", models.TextField(blank=True)),
                (
                    "started_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="started"),
                ),
                (
                    "scope",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.scope",
                        verbose_name="workspace",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.turn",
                    ),
                ),
            ],
            options={
                "verbose_name": "background command",
                "verbose_name_plural": "background commands",
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "running")), fields=["worker"], name="running"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Question",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("call_id", models.CharField(max_length=100)),
                ("text", models.TextField(verbose_name="command")),
                ("rules", models.JSONField(default=list, verbose_name="why")),
                ("choices", models.JSONField(default=list)),
                (
                    "verdict",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("once", "Allow once"),
                            ("session", "Allow in this session"),
                            ("always", "Always allow"),
                            ("deny", "Deny"),
                        ],
                        max_length=10,
                        verbose_name="verdict",
                    ),
                ),
                ("answer", models.TextField(blank=True)),
                (
                    "asked_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="asked"),
                ),
                ("expires_at", models.DateTimeField()),
                ("closed_at", models.DateTimeField(null=True, verbose_name="closed")),
                (
                    "answered_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="answered by",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="chat_sessions.session",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="questions",
                        to="chat_sessions.turn",
                    ),
                ),
            ],
            options={
                "verbose_name": "approval",
                "verbose_name_plural": "approvals",
                "indexes": [
                    models.Index(
                        condition=models.Q(("closed_at", None)),
                        fields=["id"],
                        name="open_questions",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("turn", "call_id"), name="one_question")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="skill",
            constraint=models.UniqueConstraint(
                fields=("scope", "name", "is_proposal"),
                name="one_skill_per_name",
                violation_error_message="There is already a skill of that name.",
            ),
        ),
        migrations.AddConstraint(
            model_name="skillfile",
            constraint=models.UniqueConstraint(fields=("skill", "path"), name="one_file_per_path"),
        ),
        migrations.AddIndex(
            model_name="usagerecord",
            index=models.Index(fields=["person", "at"], name="agent_usage_person__0c5404_idx"),
        ),
    ]
