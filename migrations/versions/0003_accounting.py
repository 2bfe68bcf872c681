"""Roll-ups of the ledger, what the history is searched by, and the views for dashboards."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

TOKENS = "input_tokens, output_tokens, cache_read_input_tokens, cache_creation_input_tokens, web_search_requests"
MEASURES = f"requests, {TOKENS}, cost, unconfirmed, unpriced".split(", ")

INDEXES = [
    ("ledger_not_rolled_up", "ledger", ["tenant"], "NOT rolled_up"),
    ("run_usage_by_user", "run_usage", ["tenant", "user", "day"], '"user" IS NOT NULL'),
    ("labels_by_value", "labels", ["tenant", "key", "value", "run_id"], None),
    ("runs_by_status", "runs", ["tenant", "status", "id"], None),
    ("runs_by_model", "runs", ["tenant", "model", "id"], None),
    ("runs_by_profile", "runs", ["tenant", "profile", "id"], "profile IS NOT NULL"),
    ("audit_by_session", "audit", ["session_id", "id"], None),
    ("audit_by_tool", "audit", ["tenant", "tool", "id"], None),
    ("audit_by_user", "audit", ["tenant", "user", "id"], '"user" IS NOT NULL'),
    ("audit_by_kind", "audit", ["tenant", "kind", "id"], "kind <> 'tool'"),
    ("audit_denied", "audit", ["tenant", "id"], "decision = 'deny'"),
]

SQLITE = [
    """
    CREATE TRIGGER runs_labelled AFTER INSERT ON runs WHEN NEW.metadata <> '{}' BEGIN
        INSERT OR IGNORE INTO labels (run_id, key, tenant, value)
        SELECT NEW.id, substr(key, 1, 100), NEW.tenant,
               substr(CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(value AS TEXT) END, 1, 400)
        FROM json_each(replace(replace(NEW.metadata, '\\\\', '\\u005c'), '\\u0000', '\\ufffd')) WHERE type <> 'null';
    END
    """
]

POSTGRES = [
    # Postgres cannot read JSON that holds NUL. Escaped backslashes go first, as one may precede the letters u0000.
    r"""
    CREATE FUNCTION readable_json(text) RETURNS json LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN replace(replace($1, '\\', '\u005c'), '\u0000', '\ufffd')::json
    """,
    """
    CREATE FUNCTION label_run() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO labels (run_id, key, tenant, value)
        SELECT NEW.id, left(key, 100), NEW.tenant, left(value, 400)
        FROM json_each_text(readable_json(NEW.metadata)) WHERE value IS NOT NULL ON CONFLICT DO NOTHING;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER runs_labelled AFTER INSERT ON runs
    FOR EACH ROW WHEN (NEW.metadata <> '{}') EXECUTE FUNCTION label_run()
    """,
    # A table of its own, because an index on runs would split the prompt into words again at each change of status.
    """
    CREATE TABLE run_words (
        run_id text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        tenant text COLLATE "C" NOT NULL,
        words text[] COLLATE "C" NOT NULL
    )
    """,
    "CREATE INDEX run_words_by_age ON run_words (tenant, run_id)",
    "CREATE INDEX run_words_by_word ON run_words USING gin (words) WITH (gin_pending_list_limit = 256)",
    r"""
    CREATE FUNCTION words_of(text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$ BEGIN
        RETURN ARRAY(
            SELECT DISTINCT left(word[1], 100) COLLATE "C"
            FROM regexp_matches(lower($1), '[0-9a-z\u00c0-\u1fff\ua000-\ud7ff]+|[\u3040-\u9fff]', 'g') AS word
        );
    END $$
    """,
    """
    CREATE FUNCTION index_run() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        result json := readable_json(NEW.result);
        answer text := concat_ws(' ', result ->> 'result', result ->> 'structured_output', result -> 'errors' ->> 0);
    BEGIN
        INSERT INTO run_words VALUES (NEW.id, NEW.tenant, words_of(NEW.prompt || ' ' || left(answer, 20000)))
        ON CONFLICT (run_id) DO UPDATE SET words = excluded.words;
        RETURN NULL;
    END $$
    """,
    "CREATE TRIGGER runs_indexed AFTER INSERT OR UPDATE OF result ON runs FOR EACH ROW EXECUTE FUNCTION index_run()",
    # Every budget check reads the index of rows that are not rolled up, which nearly all rows soon leave.
    "ALTER TABLE ledger SET (autovacuum_vacuum_scale_factor = 0.01)",
]


def upgrade() -> None:
    postgres = op.get_bind().dialect.name == "postgresql"
    _create_tables()
    for name, table, columns, condition in INDEXES:
        where = sa.text(condition) if condition else None
        op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)
    for statement in [*(POSTGRES if postgres else SQLITE), *_views(postgres)]:
        op.get_bind().exec_driver_sql(statement)


def _create_tables() -> None:
    def usage() -> list[sa.Column]:
        return [
            sa.Column("tenant", Id, nullable=False),
            sa.Column("day", sa.Date, nullable=False),
            sa.Column("model", sa.Text, nullable=False),
            sa.Column("profile", sa.Text, nullable=False),
            *(sa.Column(name, sa.BigInteger, nullable=False) for name in MEASURES),
        ]

    op.add_column("ledger", sa.Column("rolled_up", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table("day_usage", *usage(), sa.PrimaryKeyConstraint("tenant", "day", "model", "profile"))
    op.create_table(
        "run_usage",
        *usage(),
        sa.Column("run_id", Id, nullable=False),
        sa.Column("user", sa.Text),
        sa.PrimaryKeyConstraint("day", "tenant", "run_id", "model"),
    )
    op.create_table(
        "shortfalls",
        sa.Column("tenant", Id, primary_key=True),
        sa.Column("user", sa.Text, primary_key=True),
        sa.Column("since", sa.Date, nullable=False),
        sa.Column("needed", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "labels",
        sa.Column("run_id", Id, primary_key=True),
        sa.Column("key", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("value", Id, nullable=False),
    )


def _views(postgres: bool) -> list[str]:
    nanos = "1000000000.0"
    day = "(at AT TIME ZONE 'UTC')::date" if postgres else "date(at)"
    error_code = "readable_json(error) ->> 'code'" if postgres else "json_extract(error, '$.code')"
    unconfirmed = "CASE WHEN state = 'unconfirmed' THEN reserved ELSE 0 END"
    return [
        f"""
        CREATE VIEW report_runs AS
        SELECT id, tenant, session_id, status, {error_code} AS error_code, "user", model, profile,
               created_at, started_at, ended_at,
               (SELECT CASE WHEN count(cost) = count(*) THEN coalesce(sum(cost), 0) / {nanos} END FROM ledger
                WHERE ledger.session_id = runs.session_id AND ledger.run_id = runs.id) AS cost_usd
        FROM runs
        """,
        "CREATE VIEW report_metadata AS SELECT run_id, tenant, key, value FROM labels",
        f"""
        CREATE VIEW report_requests AS
        SELECT id, tenant, run_id, session_id, "user", profile, model, purpose, state, at, duration_ms, {TOKENS},
               cost / {nanos} AS cost_usd, {unconfirmed} / {nanos} AS unconfirmed_usd
        FROM ledger
        """,
        f"""
        CREATE VIEW report_usage AS
        SELECT tenant, day, model, nullif(profile, '') AS profile, sum(requests) AS requests,
               {", ".join(f"sum({name}) AS {name}" for name in TOKENS.split(", "))},
               CASE WHEN sum(unpriced) = 0 THEN sum(cost) / {nanos} END AS cost_usd,
               sum(unconfirmed) / {nanos} AS unconfirmed_usd
        FROM (
            SELECT tenant, day, model, profile, {", ".join(MEASURES)} FROM day_usage
            UNION ALL
            SELECT tenant, {day}, model, coalesce(profile, ''), 1, {TOKENS}, coalesce(cost, 0), {unconfirmed},
                   CASE WHEN cost IS NULL THEN 1 ELSE 0 END
            FROM ledger WHERE NOT rolled_up AND state <> 'open'
        ) AS parts GROUP BY tenant, day, model, parts.profile
        """,
        """
        CREATE VIEW report_audit AS
        SELECT id, tenant, kind, at, run_id, session_id, "user", nullif(agent, '') AS agent, call_id AS tool_use_id,
               tool, input, decision, step, detail, outcome, duration_ms
        FROM audit
        """,
    ]
