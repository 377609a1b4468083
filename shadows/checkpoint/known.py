"""The trainers' settings that need no word. Any other that is set counts as a departure from the recipe."""

from fnmatch import fnmatchcase
from typing import Any

# They say how records became rows. Each is honoured for its own trainer, and named for any other.
TRL_ROWS = {
    *("max_length", "max_seq_length", "packing", "packing_strategy"),
    *("completion_only_loss", "assistant_only_loss"),
}
AXOLOTL_ROWS = {"sequence_len", "max_seq_length", "sample_packing", "excess_length_strategy", "train_on_inputs"}
LLAMA_FACTORY_ROWS = {"cutoff_len", "packing", "neat_packing", "train_on_prompt", "template"}
ROW_SETTINGS = TRL_ROWS | AXOLOTL_ROWS | LLAMA_FACTORY_ROWS

# A recipe's other keys follow from these.
_HONOURED = {
    "transformers": """
        per_device_train_batch_size gradient_accumulation_steps auto_find_batch_size distributed_state _n_gpu world_size
        accelerator_config.split_batches parallelism_config dataloader_drop_last num_train_epochs max_steps
        load_best_model_at_end learning_rate lr_scheduler_type lr_scheduler_kwargs warmup_steps warmup_ratio optim
        adafactor weight_decay adam_beta1 adam_beta2 adam_epsilon max_grad_norm bf16
    """,
    "peft": """
        peft_type base_model_name_or_path revision r lora_alpha lora_dropout target_modules use_rslora use_dora
        modules_to_save exclude_modules layers_to_transform layers_pattern rank_pattern alpha_pattern bias
        init_lora_weights ensure_weight_tying target_parameters
    """,
    "axolotl": """
        base_model micro_batch_size num_epochs lr_scheduler optimizer chat_template_jinja datasets.type lora_r
        lora_target_modules lora_target_linear lora_modules_to_save peft_use_rslora peft_use_dora
        peft_layers_to_transform
    """,
    "LLaMA-Factory": "model_name_or_path stage lora_rank lora_target additional_target",
}

# Whatever their value, the same model is trained, but for rounding and for chance.
_HARMLESS = {
    "what is logged": """
        logging_* log_level log_level_replica log_on_each_node disable_tqdm report_to run_name project debug plot_loss
        include_* skip_memory_metrics trackio_* wandb_* mlflow_* comet_* swanlab_* use_wandb use_mlflow use_comet
        use_swanlab use_tensorboard loss_watchdog_* strict total_train_batch_size
    """,
    "what is saved": """
        output_dir overwrite_output_dir save_* saves_per_epoch enable_jit_checkpoint push_to_hub* hub_* *_hub_token
        hf_use_auth_token resume_from_checkpoint auto_resume_from_checkpoints restore_callback_states_from_checkpoint
        peft_version auto_mapping inference_mode task_type unsloth_fixed
    """,
    "evaluation; the state shows where it stopped a run": """
        do_train do_eval do_predict eval_* evals_per_epoch evaluation_strategy *_eval_batch_size bf16_full_eval
        fp16_full_eval jit_mode_eval prediction_loss_only batch_eval_metrics use_legacy_prediction_loop past_index
        metric_for_best_model greater_is_better early_stopping_patience predict_with_generate generation_* bench_*
        do_bench_eval do_causal_lm_eval max_bench_samples val_set_size val_size test_datasets
    """,
    "chance": "seed data_seed full_determinism shuffle_dataset accelerator_config.use_seedable_sampler",
    "where it ran": """
        use_cpu no_cuda use_mps_device use_ipex xpu_backend tpu_* local_rank _setup_devices __cached__setup_devices
        _frozen ddp_* fsdp* sharded_ddp deepspeed deepspeed_plugin hf_deepspeed_config tp_size mp_parameters ray_*
        use_ray resources_per_worker placement_strategy master_addr master_port distributed_type dispatch_batches
        accelerator_config.dispatch_batches accelerator_config.even_batches accelerator_config.non_blocking
        accelerator_config.use_configured_state model_init_kwargs.device_map megatron_core
    """,
    "speed and memory": """
        gradient_checkpointing* disable_gradient_checkpointing activation_checkpointing* activation_offloading
        torch_compile* torchdynamo torch_empty_cache_steps tf32 use_cache use_liger use_liger_kernel liger_*
        enable_liger_kernel cut_cross_entropy use_unsloth use_unsloth_gc flash_attn flash_attention sdp_attention
        xformers_attention attn_implementation lora_*_kernel padding_free pad_to_multiple_of pad_to_sequence_len
        model_init_kwargs.attn_implementation model_init_kwargs.use_cache model_init_kwargs.low_cpu_mem_usage
        dataloader_num_workers dataloader_pin_memory dataloader_persistent_workers dataloader_prefetch_factor
        dataloader_multiprocessing_context dataloader_in_order dataset_num_proc dataset_processes dataset_batch_size
        preprocessing_num_workers preprocessing_batch_size num_of_sequences chars_per_token multipack_real_batches
        sample_packing_efficiency sample_packing_bin_size sample_packing_group_size sample_packing_mp_start_method
    """,
    "how the model was loaded; its tokenizer is saved with it": """
        trust_remote_code model_init_kwargs.trust_remote_code model_init_kwargs.revision model_init_kwargs.token
        model_revision revision_of_model base_model_config model_type tokenizer_type tokenizer_use_fast
        use_fast_tokenizer is_*_derived_model cache_dir pad_token special_tokens tokens resize_vocab fan_in_fan_out
        lora_fan_in_fan_out create_new_adapter
    """,
    "where the records lay; the state shows how many there were": """
        dataset dataset_dir dataset_text_field dataset_prepared_path tokenized_path overwrite_cache max_samples
        remove_unused_columns label_names length_column_name datasets.path datasets.name datasets.split
        datasets.data_files datasets.ds_type datasets.revision datasets.shards datasets.shards_idx
        datasets.trust_remote_code datasets.field datasets.field_messages datasets.message_field_role
        datasets.message_field_content datasets.message_property_mappings datasets.roles
    """,
    "details of another setting, which is named if it is on": """
        fp16_opt_level fp16_backend half_precision_backend qalora_group_size quantization_method double_quantization
        loraplus_lr_embedding relora_prune_ratio
    """,
    "images": "freeze_vision_tower freeze_multi_modal_projector image_m??_pixels video_m??_pixels",
}
_PATTERNS = [pattern for names in (*_HONOURED.values(), *_HARMLESS.values()) for pattern in names.split()]

# With these values, a trainer does what the shadows do.
USUAL_VALUES: dict[str, tuple[Any, ...]] = {
    "train_sampling_strategy": ("random",),
    "loss_type": ("nll", "chunked_nll"),
    "truncation_mode": ("keep_start",),
    "mixed_precision": ("no", "bf16"),
    "average_tokens_across_devices": (True,),
    "router_aux_loss_coef": (),  # 0 turns off a loss that the model's configuration may ask for
    "model_init_kwargs.dtype": ("float32", "torch.float32"),
    "model_init_kwargs.torch_dtype": ("float32", "torch.float32"),
    "dataset_kwargs.add_special_tokens": (True,),
    "dataset_kwargs.append_concat_token": (True,),
    "adapter": ("lora", "qlora"),
    "chat_template": ("tokenizer_default", "jinja"),
    "shuffle_merged_datasets": (True,),
    "datasets.chat_template": ("tokenizer_default",),
    "datasets.roles_to_train": (["assistant"],),
    "datasets.train_on_eos": ("turn",),
    "finetuning_type": ("full", "lora"),
    "enable_thinking": (True,),
    "ignore_pad_token_for_loss": (True,),
}


def needs_no_word(name: str, value: Any) -> bool:
    if name in ROW_SETTINGS or value in USUAL_VALUES.get(name, ()):
        return True
    return any(fnmatchcase(name, pattern) for pattern in _PATTERNS)
