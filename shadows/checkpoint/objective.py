"""Whether a model was trained on something other than the tokens of its records, such as preferences or rewards."""

from fourworld._shadows.checkpoint.draft import brief
from fourworld._shadows.checkpoint.files import ARGUMENTS_YAML, AXOLOTL, CARD, Checkpoint

_METHODS = ("dpo", "online-dpo", "kto", "orpo", "cpo", "bco", "xpo", "ppo", "grpo", "rloo", "gkd", "reward-trainer")
# The arguments of those methods have one of these, whatever a script has called their class.
_TELLING_ARGUMENTS = ("beta", "kl_coef", "num_generations", "center_rewards_coefficient", "teacher_model_name_or_path")
_AXOLOTL_SWITCHES = ("rl", "reward_model", "process_reward_model", "kd_trainer")


def _logs_rewards(checkpoint: Checkpoint) -> bool:
    history = checkpoint.state.get("log_history")
    entries = [entry for entry in history if isinstance(entry, dict)] if isinstance(history, list) else []
    return any(name.startswith("rewards/") for entry in entries for name in entry)


def other_objective(checkpoint: Checkpoint) -> str | None:
    """What shows it, in a few words. None for supervised training."""
    kind = checkpoint.arguments_class
    is_other_of_trl = kind.startswith("trl.") and not kind.endswith("SFTConfig")
    if is_other_of_trl or any(name in checkpoint.arguments for name in _TELLING_ARGUMENTS):
        return f"{checkpoint.arguments_file} holds a {brief(kind.rpartition('.')[2])}"
    if (stage := checkpoint.llama_factory.get("stage", "sft")) not in ("sft", "pt"):
        return f"{ARGUMENTS_YAML} has stage = {brief(stage)}"
    for name in _AXOLOTL_SWITCHES:
        if value := checkpoint.card.axolotl.get(name):
            return f"{AXOLOTL} have {name} = {brief(value)}"
    if _logs_rewards(checkpoint):
        return f"{checkpoint.state_file} logs rewards"
    tags = checkpoint.card.metadata.get("tags")
    if not checkpoint.arguments and isinstance(tags, list) and "trl" in tags:  # a merged model keeps only its card
        return next((f"{CARD} has the tag {tag}" for tag in _METHODS if tag in tags), None)
    return None
