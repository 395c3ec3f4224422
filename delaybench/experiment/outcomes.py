"""How an episode can end. A task or a rig may name further failures."""

SUCCESS = "success"
TIMEOUT = "timeout"
POLICY_ERROR = "policy_error"
DIVERGED = "diverged"
UNMARKED = "unmarked"  # a real episode that nobody judged
