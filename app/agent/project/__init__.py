"""What a team's `.claude` folders and plugins add to a run."""

from app.agent.project.loading import Project, load
from app.agent.project.skills import Skill, find_skill

__all__ = ["Project", "Skill", "find_skill", "load"]
