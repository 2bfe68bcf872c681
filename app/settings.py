"""All settings, from RUNYARD_* variables."""

from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.protocol.options import BudgetUsd, ParallelSubagents, SubagentDepth


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RUNYARD_", env_ignore_empty=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("runyard"))
    database_url: SecretStr | None = None
    listen_url: SecretStr | None = None
    workspace_cache_mb: PositiveInt = 20_480
    blob_url: str | None = None
    admin_key: SecretStr | None = Field(None, min_length=16)
    secret_key: SecretStr | None = Field(None, min_length=32)

    sandbox: Literal["auto", "namespaces", "landlock", "none"] = "auto"
    max_runs: PositiveInt = 64
    max_queued_runs: int = Field(25_000, ge=0)
    park_after_s: NonNegativeFloat = 30
    node_timeout_s: PositiveFloat = 15
    drain_s: NonNegativeFloat = 5
    private_hosts: Words = Field(default_factory=list)
    cors_origins: Words = Field(default_factory=list)

    models_file: Path | None = None
    model_idle_timeout_s: PositiveFloat = 300
    model_retries: int = Field(10, ge=0)

    run_timeout_s: PositiveFloat = 3600
    run_budget_usd: BudgetUsd = 25
    run_subagent_depth: SubagentDepth = 2
    run_parallel_subagents: ParallelSubagents = 8
    run_memory_mb: PositiveInt = 4096
    run_processes: PositiveInt = 512
    run_disk_mb: PositiveInt = 10_240

    keep_sessions_days: PositiveFloat | None = Field(None, le=36_500)
    collect_blobs: bool = False
    webhook_retry_s: PositiveFloat = Field(5, le=3600)

    heartbeat_s: PositiveFloat = 15
    log_level: Literal["debug", "info", "warning", "error"] = "info"
