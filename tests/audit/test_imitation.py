"""What the shadows cannot imitate stops an audit, or stands on its first page."""

import json
import shutil

import pytest

import fourworld
from fourworld import InputError
from fourworld._audit.modalities.pairing import check_imitation
from fourworld._shadows.recipe import ImageRecipe, Recipe

CAUTION = "could not wholly imitate"


def with_arguments(case, tmp_path, kind, **settings):
    """The case's model, as if TRL had saved it."""
    import torch
    import trl

    model = shutil.copytree(case.arguments["model"], tmp_path / "model")
    torch.save(getattr(trl, kind)(use_cpu=True, bf16=False, **settings), model / "training_args.bin")
    return model


def test_no_shadow_is_trained_for_a_model_of_preferences(case, again, tmp_path, trained):
    model = with_arguments(case, tmp_path, "DPOConfig")
    with pytest.raises(InputError, match=r"DPOConfig.*--shadows 0"):
        fourworld.audit(**again | {"model": model})
    fourworld.recipe(checkpoint=model, out=tmp_path / "recipe.toml")
    with pytest.raises(InputError, match=r"DPOConfig.*--shadows 0"):  # as when only the owner has the model's files
        fourworld.plan_audit(**again | {"model": None, "recipe": tmp_path / "recipe.toml"})
    assert not trained


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("training_args.yaml", "stage: kto"),
        ("README.md", "See axolotl config\n```yaml\nrl: orpo\n```"),
        ("README.md", "---\ntags: [trl, grpo]\n---"),
        ("trainer_state.json", json.dumps({"log_history": [{"rewards/chosen": 0.1}]})),
    ],
)
def test_each_trainers_sign_of_another_objective(tmp_path, file, content):
    (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=f"not supervised: .*{file}"):
        check_imitation(str(tmp_path), [Recipe()])


def test_an_image_classifiers_files_count_too(tmp_path):
    (tmp_path / "training_args.yaml").write_text("label_smoothing_factor: 0.1")
    [notice] = check_imitation(str(tmp_path), [ImageRecipe()])
    assert "label_smoothing_factor = 0.1" in notice.message


def test_a_setting_that_a_hand_written_recipe_omits_reaches_the_first_page(case, again, tmp_path, trained):
    assert CAUTION not in (again["out"] / "report.html").read_text(encoding="utf-8")
    model = with_arguments(case, tmp_path, "SFTConfig", neftune_noise_alpha=5)
    recipe = case.recipe.model_dump(exclude_unset=True) | {"not_imitated": {"mixup": "Records were blended."}}
    result = fourworld.audit(**again | {"model": model, "recipe": recipe})
    blended, noise = (warning.message for warning in result.warnings if warning.kind == "recipe-not-imitated")
    assert "blended" in blended and "neftune_noise_alpha = 5" in noise
    assert CAUTION in (again["out"] / "report.html").read_text(encoding="utf-8")
    assert not trained and fourworld.verify(folder=again["out"]).files
