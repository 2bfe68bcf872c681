"""Frontend dialects: thin translations of the one log.

Out: the narrator turns a run's entries and deltas into beats, and a dialect turns beats into its events.
In: a dialect's route picks the new messages or answers out of a request, and hands them to the thread.
"""

from app.api.frontends import ag_ui, ai_sdk

ROUTERS = [ag_ui.routes, ai_sdk.routes]
